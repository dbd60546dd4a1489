//! The built-in faults. Each has its `VARIANTS` and a function that runs one step, and `builtin` lists them.

mod builtin;
mod clock;
mod corrupt;
mod cuts;
mod disk;
mod failover;
mod failpoint;
mod focus;
mod member;
mod migration;
mod own;
mod packet;
mod partition;
mod process;
mod provocations;
mod reconfig;
mod repair;
mod snapshot;
mod upgrade;

pub use builtin::{RECONFIGURATION, builtin_faults, clock_by_name_only, reconfiguration_faults};
pub use member::Rejoin;
pub use own::OwnFault;
