//! A network for unmodified TCP and UDP programs, made without root.
//!
//! Each host is a network namespace with a veth pair to a hub, which has no link to the machine's
//! own network. A switch in the hub forwards packets by their destination address.

mod builder;
mod helper;
mod netlink;
mod network;
mod sandbox;
mod switch;

pub use network::{Host, Namespaces};
pub use sandbox::{enter_sandbox, is_in_sandbox};
