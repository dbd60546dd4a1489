//! A cluster to try things on. `shardquake up` runs it, and `shardquake cluster` acts on it from another terminal.
//!
//! The two meet in a private `folder`, and talk in a `protocol`. On one side `server` starts the cluster, has `requests`
//! answer, keeps `faults` in force and prints the `news`. On the other, `client` asks, and lends a shell a `pty`.

mod client;
mod faults;
mod folder;
mod news;
mod protocol;
mod pty;
mod requests;
mod server;

pub use client::{ClusterArgs, control};
pub use server::{Args, main};
