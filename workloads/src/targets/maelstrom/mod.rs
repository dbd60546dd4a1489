//! Programs that were written for Maelstrom: nodes that speak JSON on standard input and output.

mod client;
mod cluster;
mod complaints;
mod errors;
mod init;
mod journal;
mod json;
mod link;
mod message;
mod meter;
mod options;
mod partition;
mod pipes;
mod protocol;
mod router;
mod services;
mod session;
mod target;
mod topology;
mod workloads;

pub use options::Options;
pub use target::{Maelstrom, NAME};
