//! What the folders of a run, a batch and a benchmark hold.

pub mod batch;
pub mod bench;
pub mod digest;
pub mod files;
pub mod info;
pub mod logs;
pub mod measurement;
pub mod messages;
pub mod older;
pub mod results;
pub mod run;
pub mod samples;
pub mod setup;
