//! Runs each node on a [`Machine`], here or over SSH, and injects [`Fault`]s into the machines and their network from a
//! seeded plan. It knows nothing of keys or Raft: what it needs from the system under test it asks through [`System`].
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

// A module imports only those above it.
mod machine;

#[cfg(target_os = "linux")]
mod image;

mod plan;

mod faults;

pub use faults::{OwnFault, RECONFIGURATION, Rejoin, builtin_faults, clock_by_name_only, reconfiguration_faults};
#[cfg(target_os = "linux")]
pub use image::{Image, Reference};
pub use machine::calls::Equipment;
pub use machine::clock::Clock;
pub use machine::disk::{Damage, DataFile, DiskError, DriveReport, Filesystem, Keeps, Loss};
#[cfg(target_os = "linux")]
pub use machine::drive::Drive;
pub use machine::handle::Machine;
pub use machine::local::files_in;
#[cfg(target_os = "linux")]
pub use machine::local::supervise;
pub use machine::network::links::{Effect, Links, Rule};
pub use machine::network::namespaces::Host;
#[cfg(target_os = "linux")]
pub use machine::network::namespaces::{Namespaces, enter_sandbox, is_in_sandbox};
pub use machine::network::relay::Relay;
pub use machine::probe::probe;
pub use machine::process::attached::Streams;
pub use machine::process::command::{ProcessGroup, is_installed, run_and_keep};
pub use machine::process::follower::LogReader;
pub use machine::process::node::HARNESS_FAILED;
pub use machine::process::program::{Program, own_program};
pub use machine::process::stderr_tail::StderrTail;
pub use machine::process::tree::{ProcessTree, die_with_us};
pub use machine::processes::{AllowedExits, Crash, Hold, Processes, RestartPolicy};
pub use machine::requirement::{Requirement, Unmet};
pub use machine::root::container::Container;
pub use machine::site::Moment;
pub use machine::ssh::{NetworkFaults, Remote, SshHost};
pub use plan::ability::Ability;
pub use plan::act::{Act, Group, Scene};
pub use plan::client_pauses::ClientPauses;
pub use plan::failover::{Failovers, Miss};
pub use plan::fault::{Fault, Variant};
pub use plan::pace::Pace;
pub use plan::planner::Planning;
pub use plan::role::Role;
pub use plan::schedule::Schedule;
pub use plan::sites::{FAILPOINT_PREFIX, Sites};
pub use plan::step::{Progress, ScheduledStep};
pub use plan::stop::Stop;
pub use plan::system::{
    Arming, Downgrade, Failpoints, Load, Members, Node, NodeVersion, Reconfiguration, ShardMap, Shards, System,
    Versions,
};
pub use plan::when::When;
