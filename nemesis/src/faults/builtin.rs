//! The list of built-in faults.

use super::{
    clock, corrupt, disk, failpoint, member, migration, packet, partition, process, reconfig, snapshot, upgrade,
};
use crate::Fault;
use std::sync::Arc;

/// What a plan calls plain joins, leaves and moves, and moves with a fault aimed at them. They run
/// beside whichever faults are asked for.
pub const RECONFIGURATION: [&str; 2] = ["reconfig", "migration"];

/// The faults that can be asked for by name.
pub fn builtin_faults() -> Vec<Arc<dyn Fault>> {
    vec![
        Arc::new(partition::Partition),
        Arc::new(packet::Packet),
        Arc::new(process::Signal::Kill),
        Arc::new(process::Signal::Pause),
        Arc::new(process::Power),
        Arc::new(snapshot::Snapshot),
        Arc::new(member::Member),
        Arc::new(failpoint::Failpoint),
        Arc::new(disk::Disk),
        Arc::new(corrupt::Corrupt),
        Arc::new(clock::Clock { is_part_of_all: true }),
        Arc::new(upgrade::Upgrade),
    ]
}

/// The faults that [`RECONFIGURATION`] names, in its order.
pub fn reconfiguration_faults() -> [Arc<dyn Fault>; 2] {
    [Arc::new(reconfig::Reconfig), Arc::new(migration::Migration)]
}
