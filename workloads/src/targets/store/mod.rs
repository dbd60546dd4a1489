//! The built-in store, on the relay network, with the workloads that only it can run.

mod abilities;
mod audit;
mod cluster;
mod config;
mod flood;
mod health;
mod invariants;
mod knobs;
mod liveness;
pub mod mapreduce;
mod monitor;
mod reads;
mod recovery;
mod running;
mod session;
mod target;
mod versions;

pub use session::StoreSession;
pub use target::{NAME, Store};
