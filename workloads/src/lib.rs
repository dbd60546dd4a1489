//! Runs a distributed system under faults, and judges what its clients saw.
//!
//! A [`Test`] is a value, which runs from any `#[test]`, beside other tests:
//!
//! ```no_run
//! # fn main() -> shardquake::Result<()> {
//! let results = shardquake::Test::new("tests/cluster.toml")
//!     .workload("register")
//!     .faults(["partition", "kill"])
//!     .time_limit(std::time::Duration::from_secs(20))
//!     .run()?;
//! results.assert_valid();
//! # Ok(()) }
//! ```
//!
//! It is made of four kinds of part, each of which you can write: a [`Target`], a [`Workload`] with
//! its [`Checker`], and [`Fault`]s. A [`Suite`] is the whole command line with your parts added.

#![warn(missing_docs)]

// Each module imports only those above it.
mod support;

mod verdict;

mod api;

mod workloads;

mod targets;

mod describe;

mod run;

mod batch;
mod bench;
mod up;

mod cli;

pub use anyhow::{Error, Result};
pub use api::{Abilities, Answer, Cluster, Knob, PlantedBug, Seat, Session, Site, Target};
pub use api::{Client, Driver, Generator, Load, Run, Setup, Workload};
pub use api::{Instruments, Locks, Reconfiguration, Sharding, Timing};
pub use async_trait::async_trait;
pub use checker::events::{self, Doubt, DoubtKind, Outcome, Request};
pub use checker::{self, Anomaly, Checker, History, Report, Value, Verdict};
pub use cli::UnknownWhenFull;
pub use describe::Suite;
pub use nemesis::{self, Ability, Act, Fault, Node, System};
pub use reports::{Results, Settings};
pub use run::{Part, Test};
