//! The built-in faults. They use only what a fault of your own can.

mod builtin;
mod clock;
mod corrupt;
mod cuts;
mod disk;
mod failpoint;
mod member;
mod migration;
mod outlast;
mod own;
mod packet;
mod partition;
mod process;
mod provocations;
mod reconfig;
mod repair;
mod roster;
mod snapshot;

pub use builtin::{RECONFIGURATION, builtin_faults, fault_names, reconfiguration_faults};
pub use own::OwnFault;
pub use roster::member_by_roster;
