//! MapReduce: a coordinator hands tasks to workers that ask for them, and keeps the tasks' states
//! in the store, so that it can be killed and started again in mid-job.

mod coordinator;
mod functions;
mod input;
mod job;
mod messages;
mod shuffle;
mod task_store;
mod tasks;
mod worker;

pub use coordinator::Coordinator;
pub use job::{Job, JobArgs};
pub use worker::Worker;
