//! What the folders of a run, a batch and a benchmark hold.

pub mod batch;
pub mod bench;
pub mod comparison;
mod first_release;
pub mod info;
pub mod measurement;
pub mod messages;
pub mod results;
pub mod run;
