//! Programs that were written for Maelstrom: nodes that speak JSON on standard input and output.

mod cluster;
mod complaints;
mod errors;
mod faults;
mod init;
mod journal;
mod json;
mod link;
mod message;
mod meter;
mod options;
mod pipes;
mod router;
mod services;
mod session;
mod target;
mod topology;
mod workloads;

pub use options::Options;
pub use target::{Maelstrom, NAME, abilities};
pub use workloads::WORKLOADS;
