//! The built-in faults. They use only what a fault of your own can.

mod builtin;
mod clock;
mod corrupt;
mod cuts;
mod disk;
mod failover;
mod failpoint;
mod member;
mod migration;
mod own;
mod packet;
mod partition;
mod process;
mod provocations;
mod reconfig;
mod rejoin;
mod repair;
mod snapshot;
mod upgrade;

pub use builtin::{RECONFIGURATION, builtin_faults, reconfiguration_faults};
pub use clock::clock_by_name_only;
pub use own::OwnFault;
pub use rejoin::Rejoin;
