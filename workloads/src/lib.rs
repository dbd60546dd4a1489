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

mod batch;
mod bench;
mod blame;
mod cli;
mod cluster;
mod entrance;
mod exit;
mod flags;
mod helpers;
mod hosts;
mod knobs;
mod machine;
mod node_list;
mod out_of_memory;
mod own_program;
mod prepared;
mod recipe;
mod recorder;
mod run;
mod session;
mod site;
mod suite;
mod target;
mod targets;
mod terminal;
mod test;
mod throttling;
mod units;
mod verdict;
mod workload;
mod workloads;

pub use anyhow::{Error, Result};
pub use async_trait::async_trait;
pub use checker::{self, Anomaly, Checker, History, Report, Value, Verdict};
pub use cluster::Cluster;
pub use knobs::Knob;
pub use nemesis::{self, Ability, Act, Fault, Node, System};
pub use out_of_memory::UnknownWhenFull;
pub use reports::events::{self, Outcome, Request};
pub use reports::{Doubt, DoubtKind, Results, Settings};
pub use session::{Answer, Seat, Session};
pub use site::Site;
pub use suite::Suite;
pub use target::{Abilities, PlantedBug, Target};
pub use test::{Part, Test};
pub use workload::{Client, Driver, Generator, Load, Run, Setup, Workload};
