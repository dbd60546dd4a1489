//! `shardquake bench`: throughput, latency and time without service.

mod args;
mod load;
mod outages;
mod rounds;
mod turn;
mod usage;

pub use args::Args;
pub use rounds::main;
