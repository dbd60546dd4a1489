//! A replica group's state machine: its shards, and the steps that move them. Nothing here does
//! I/O or reads a clock; `node::migrator` drives it.

mod audit;
mod changes;
mod held;
mod shard;
mod shard_state;
#[cfg(test)]
mod simulation;
mod state;

pub(crate) use shard::{Changes, Chunk, Key, Write, WriteResult};
pub use shard_state::ShardState;
pub(crate) use state::{Chore, GroupState, Handover, NotServing, Step};
