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

mod act;
mod child;
mod clock;
#[cfg(target_os = "linux")]
mod drive;
mod failover;
mod fault;
mod faults;
mod links;
mod logs;
#[cfg(target_os = "linux")]
mod namespaces;
mod own_program;
mod pace;
mod planner;
mod processes;
mod relay;
mod schedule;
#[cfg(target_os = "linux")]
mod seccomp;
mod stamps;
mod step;
mod stop;
#[cfg(target_os = "linux")]
mod supervision;
mod system;
mod tree;

pub use act::{Act, Group, Scene};
pub use child::{Body, Down, HARNESS_FAILED, Program, Supervise};
pub use clock::Clock;
#[cfg(target_os = "linux")]
pub use drive::{Drive, Filesystem};
pub use failover::{Failovers, Miss};
pub use fault::{Ability, Fault, Variant};
pub use faults::{OwnFault, RECONFIGURATION, builtin_faults, fault_names, member_by_roster, reconfiguration_faults};
pub use links::{Effect, Links, Rule};
#[cfg(target_os = "linux")]
pub use namespaces::{Host, Namespaces, enter_sandbox, is_in_sandbox};
pub use own_program::own_program;
pub use pace::Pace;
pub use planner::Planning;
pub use processes::{Crash, Excuse, HarnessFailure, Hold, Processes};
pub use relay::Relay;
pub use schedule::Schedule;
pub use step::{Progress, ScheduledStep};
pub use stop::Stop;
#[cfg(target_os = "linux")]
pub use supervision::supervise;
pub use system::{
    Ailment, Arming, Clocks, Disks, Failpoints, FaultyDisks, Loss, Members, Node, Reconfiguration, Roster, ShardMap,
    Shards, System,
};
pub use tree::{CannotRun, Listeners, ProcessTree, die_with_us};
