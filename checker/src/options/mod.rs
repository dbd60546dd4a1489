//! What a check is asked: the model, the level of consistency, how to read the history, and the limits.

mod builtin;
mod consistency;
mod levels;
mod limits;
mod memory;
mod settings;

pub use builtin::Builtin;
pub(crate) use builtin::Family;
pub use consistency::Consistency;
pub(crate) use consistency::{Cycles, Timing};
pub use levels::Levels;
pub(crate) use limits::{Budget, Exhausted, bytes_of, push_counting};
pub use limits::{Limits, Progress};
pub use memory::MemoryUse;
pub use settings::{NilReads, Options};
