//! A target file's nodes on real hosts. `ssh` copies this program to each and runs it there as an agent,
//! which obeys while it hears from us, and then undoes all that it did.

mod agent;
mod cluster;
mod firewall;
mod link;
mod protocol;
mod setup;
mod ssh;
mod tenant;

pub use agent::serve_as_agent;
pub use cluster::{LACKS, OnHosts};
pub use setup::check;
