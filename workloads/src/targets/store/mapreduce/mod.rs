//! Word counts, one job after another, while faults hit the workers, the coordinator and the store.

mod jobs;
mod journal;
mod process;
mod rules;
mod workload;

pub use process::{Args, main};
pub use workload::MapReduce;
