//! What a target lets faults do, and what a fault needs.

use crate::machine::clock::Clock;
use crate::machine::drive::Drive;

/// What a target lets faults do. A target lists its abilities once, and a run gives its machines what the planned
/// faults need of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ability {
    /// Its packets obey the run's [`Links`](crate::Links).
    Network,
    /// Those links can do more than be cut. It comes with `Network`, but takes more rights on real hosts.
    Packets,
    /// Its nodes are among the run's [`Processes`](crate::Processes), each on a [`Machine`](crate::Machine).
    Processes,
    /// It promises to survive the loss of what its nodes have not synced.
    Power,
    /// Its nodes' disks may stall, fail and fill up.
    DiskErrors,
    /// The files in its nodes' folders may be damaged.
    DataFiles,
    /// Its nodes' clocks may be set wrong.
    Clocks,
    /// It can be told to [take a snapshot](crate::System::compact).
    Snapshots,
    /// It has [`Shards`](crate::Shards), and group 0 is their controller.
    Shards,
    /// Its [`Members`](crate::Members) can be added to and removed.
    Members,
    /// One of its [`Members`](crate::Members) can be removed, and rejoin with an empty disk.
    Rejoin,
    /// It has [`Failpoints`](crate::Failpoints).
    Failpoints,
}

impl Ability {
    /// Whether the machines can provide it. A real host answers for its own kernel when it is set up.
    pub fn is_supported(self, is_on_real_hosts: bool) -> bool {
        match self {
            Ability::Power | Ability::DiskErrors => is_on_real_hosts || Drive::is_supported(),
            Ability::Clocks => Clock::is_supported(),
            _ => true,
        }
    }

    /// Why a target that lists `abilities` cannot take a fault with these `needs`. `None` if it can.
    pub fn refusal(needs: &[Ability], abilities: &[Ability]) -> Option<&'static str> {
        let listed_as = |need: Ability| if need == Ability::Packets { Ability::Network } else { need };
        Some(match needs.iter().find(|&&need| !abilities.contains(&listed_as(need)))? {
            Ability::Network | Ability::Packets => "its packets do not pass through the run's network",
            Ability::Processes => "its nodes are not started by the run",
            Ability::Power | Ability::DiskErrors if !Drive::is_supported() => {
                "a disk that can fail needs Linux 5.5 or later, on x86-64 or 64-bit Arm"
            }
            Ability::Power => "it makes no promise about what outlives a power cut",
            Ability::DiskErrors => "it makes no promise about disks that fail",
            Ability::DataFiles => "it makes no promise about damaged files",
            Ability::Clocks if !Clock::is_supported() => "a clock of a node's own needs Linux 5.9 or later, on x86-64",
            Ability::Clocks => "it makes no promise about clocks that are wrong",
            Ability::Snapshots => "it cannot be told to take a snapshot",
            Ability::Shards => "it has no shards",
            Ability::Members | Ability::Rejoin => "it does not say how to change its members",
            Ability::Failpoints => "it has no failpoints that the run can reach",
        })
    }
}
