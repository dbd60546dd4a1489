//! Replication, shared by the controller and the groups. No other module names openraft.

mod addresses;
mod compaction;
mod heartbeats;
mod log;
mod machine;
mod membership;
mod messages;
mod network;
mod pacing;
mod promising;
mod proposal;
mod provenance;
mod reads;
mod receiving;
mod recovery;
mod rehearsal;
mod replica;
mod state_store;
#[cfg(test)]
mod tests;
mod witnesses;
mod writes;

pub(crate) use machine::{Applied, Command, Machine};
pub(crate) use messages::{RaftAnswer, RaftMessage};
pub(crate) use provenance::check_group;
pub(crate) use replica::{Replica, Settings, provision};

openraft::declare_raft_types!(
    pub(crate) Types: D = Command, R = Applied
);

type Raft = openraft::Raft<Types, state_store::StateStore>;
type Entry = openraft::type_config::alias::EntryOf<Types>;
type LogId = openraft::type_config::alias::LogIdOf<Types>;
type Vote = openraft::type_config::alias::VoteOf<Types>;
type Membership = openraft::type_config::alias::StoredMembershipOf<Types>;
type SnapshotMeta = openraft::type_config::alias::SnapshotMetaOf<Types>;
type Snapshot = openraft::type_config::alias::SnapshotOf<Types, crate::storage::SnapshotFile>;
