//! Machines and a network for unmodified TCP and UDP programs, made without root. `docs/nodes.md` says what
//! a program sees of them.
//!
//! Each host is a set of namespaces, with a veth pair to a hub that has no link to the machine's own network.
//! A switch in the hub forwards packets by their destination address.

pub(crate) mod addresses;
mod builder;
mod files;
mod frame;
mod helper;
pub(crate) mod low_ports;
mod netlink;
mod network;
mod sandbox;
mod switch;
pub(crate) mod temporary;

pub use network::{Host, Namespaces};
pub use sandbox::{enter_sandbox, is_in_sandbox};
