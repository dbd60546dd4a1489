//! The rules of Maelstrom's workloads that fit no other family of models, and the folders that it saves.

pub(crate) mod echo;
mod levels;
pub(crate) mod refusals;
mod saved;

pub use levels::{AtLevels, Level};
pub use saved::MaelstromTest;
