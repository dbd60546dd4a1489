//! Runs processes on a network that can be made to fail, and injects faults into both from a
//! seeded plan. It knows nothing of keys or Raft: what it needs from the system under test it asks
//! through [`System`].
//!
//! Everything but the network's own thread runs on the caller's, inside a `tokio::task::LocalSet`.
//!
//! ```
//! use nemesis::{Planning, Schedule};
//! use std::time::Duration;
//!
//! let mut planning = Planning::default();
//! planning.seed = 7;
//! planning.faults = nemesis::builtin_faults();
//! planning.limit = Duration::from_secs(30);
//! planning.interval = Duration::from_secs(2);
//! assert_eq!(Schedule::draw(&planning), Schedule::draw(&planning));
//! assert!(Schedule::draw(&planning).steps.iter().any(|step| step.fault == "kill"));
//! ```

#![warn(missing_docs)]

mod faults;
mod machine;
mod plan;

pub use faults::{OwnFault, RECONFIGURATION, builtin_faults, fault_names, member_by_roster, reconfiguration_faults};
pub use machine::clock::Clock;
#[cfg(target_os = "linux")]
pub use machine::drive::{Drive, Filesystem};
pub use machine::network::links::{Effect, Links, Rule};
#[cfg(target_os = "linux")]
pub use machine::network::namespaces::{Host, Namespaces, enter_sandbox, is_in_sandbox};
pub use machine::network::relay::Relay;
pub use machine::process::child::{Body, Down, HARNESS_FAILED, Program, Supervise};
pub use machine::process::own_program::own_program;
pub use machine::process::processes::{Crash, Excuse, HarnessFailure, Hold, Processes};
pub use machine::process::tree::{CannotRun, Listeners, ProcessTree, die_with_us};
#[cfg(target_os = "linux")]
pub use machine::supervision::supervise;
pub use plan::act::{Act, Group, Scene};
pub use plan::failover::{Failovers, Miss};
pub use plan::fault::{Ability, Fault, Variant};
pub use plan::pace::Pace;
pub use plan::planner::Planning;
pub use plan::schedule::Schedule;
pub use plan::step::{Progress, ScheduledStep};
pub use plan::stop::Stop;
pub use plan::system::{
    Ailment, Arming, Clocks, Disks, Failpoints, FaultyDisks, Loss, Members, Node, Reconfiguration, Roster, ShardMap,
    Shards, System,
};
