//! Many runs, each in a process of its own, so that nothing one does can spoil the next.

pub mod bugs;
mod grid;
mod job;
mod manifest;
pub mod matrix;
pub mod merge;
mod part;
mod queue;
mod redraw;
mod repeat;
mod scores;
pub mod shrink;
mod summary;

pub use manifest::FILE as MANIFEST;
pub use redraw::redraw;
pub use repeat::Repetition;
