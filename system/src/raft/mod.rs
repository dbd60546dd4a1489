//! Replication, shared by the controller and the groups. Only this and `protocol::raft` name openraft.

mod compaction;
mod heartbeats;
mod instruments;
mod log;
mod machine;
mod membership;
mod network;
mod pacing;
mod proposal;
mod provenance;
mod reads;
mod receiving;
mod recovery;
mod replica;
mod state_store;
#[cfg(test)]
mod tests;
mod writes;

pub(crate) use machine::Machine;
pub(crate) use provenance::check_group;
pub(crate) use replica::{Replica, Settings, provision};
