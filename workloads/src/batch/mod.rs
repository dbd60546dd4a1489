//! Many runs, each in a process of its own, so that nothing one does can spoil the next.

pub mod bugs;
mod job;
pub mod matrix;
mod queue;
mod repeat;
pub mod shrink;
mod summary;

pub use repeat::{Repetition, repeat};
