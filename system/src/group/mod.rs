//! A replica group's state machine: its shards, and the steps that move them. Nothing here does
//! I/O or reads a clock; `node::migrator` drives it.

mod changes;
mod events;
mod held;
mod instruments;
mod shard;
#[cfg(test)]
mod simulation;
mod state;
mod watches;

pub use events::Event;
pub(crate) use events::Watched;
pub use shard::KeyWrite;
pub(crate) use shard::{Changes, Chunk, Write, WriteResult};
pub(crate) use state::{GroupState, Handover, MigrationStep, MigrationTask, NotServing};
