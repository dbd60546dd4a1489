//! The traits that targets and workloads implement, and what a run hands to them.

mod cluster;
mod hosts;
pub mod knobs;
mod log_watch;
mod recorder;
mod session;
mod site;
mod target;
mod workload;

pub use cluster::{Cluster, Endpoint};
pub use hosts::Hosts;
pub use knobs::Knob;
pub(crate) use log_watch::LogPatterns;
pub use recorder::Recorder;
pub use session::{Answer, Seat, Session};
pub(crate) use site::Purpose;
pub use site::Site;
pub use target::{Abilities, ISOLATION, ISOLATIONS, Instruments, PlantedBug, Reconfiguration, Target, Timing};
pub use workload::{Client, Driver, Generator, Load, Locks, Run, Setup, Sharding, Workload};
