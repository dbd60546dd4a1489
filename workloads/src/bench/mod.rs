//! `shardquake bench`: throughput, latency and time without service.

mod args;
mod baseline;
mod load;
mod outages;
mod processes;
mod rounds;
mod turn;
mod usage;

pub use args::Args;
pub use processes::serve_as_clients;
pub use rounds::{main, redraw};
