//! Runs processes on a network that can be made to fail, and injects faults into both from a
//! seeded plan. It knows nothing of keys or Raft: what it needs from the system under test it asks
//! through [`System`].
//!
//! Everything but the network's own thread runs on the caller's, inside a `tokio::task::LocalSet`.
//!
//! ```
//! use nemesis::Plan;
//! use std::time::Duration;
//!
//! let plan = |seed| Plan::new(seed, &["partition", "kill"], false, Duration::from_secs(30), Duration::from_secs(2));
//! assert_eq!(plan(7), plan(7));
//! assert!(plan(7).steps.iter().any(|step| step.fault == "kill"));
//! ```

#![warn(missing_docs)]

mod act;
mod faults;
mod links;
#[cfg(target_os = "linux")]
mod namespaces;
mod plan;
mod processes;
mod relay;
mod stamps;
mod system;

pub use act::{Stage, Stop};
pub use faults::{RECONFIGURATION, fault_names};
pub use links::{Effect, Links, Rule};
#[cfg(target_os = "linux")]
pub use namespaces::{Host, Namespaces, enter_sandbox};
pub use plan::{Plan, Step};
pub use processes::{Crash, Hold, Processes, Program, die_with_us};
pub use relay::Relay;
pub use system::{Disks, Members, Node, Reconfiguration, ShardMap, Shards, System};
