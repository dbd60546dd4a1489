//! Many runs, each in a process of its own, so that nothing one does can spoil the next.

pub mod bugs;
mod grid;
mod job;
mod manifest;
pub mod matrix;
pub mod merge;
mod part;
mod queue;
mod repeat;
mod scores;
pub mod shrink;
mod summary;

pub use repeat::Repetition;
