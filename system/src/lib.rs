//! A sharded, Raft-replicated key/value store over QUIC, and its client.
//!
//! Start a cluster with `shardkv local`, then:
//!
//! ```no_run
//! # async fn example() -> Result<(), system::Error> {
//! let mut client = system::Client::open("cluster")?;
//! client.put("greeting", "hello").await?;
//! client.append("greeting", ", world").await?;
//! assert_eq!(client.get("greeting").await?.unwrap(), "hello, world");
//!
//! match client.cas("lock", None, "mine").await {
//!     Ok(won) => println!("took the lock: {won}"),
//!     Err(system::Error::Unknown(_)) => println!("it may be ours: read the key to find out"),
//!     Err(certainly_not_done) => return Err(certainly_not_done),
//! }
//! # Ok(()) }
//! ```

#![warn(missing_docs)]

// Each module imports only those above it.
mod ids;
mod limits;
pub mod process;
mod shard_state;
mod timing;

pub mod instruments;

mod duplicates;
mod storage;

mod controller;

mod group;
mod rpc;

mod protocol;

mod raft;
mod router;

mod cluster;

mod client;
mod node;

pub mod mapreduce;

mod cli;

pub use bytes::Bytes;
pub use cli::shardkv;
pub use client::{Client, Watch, WatchError};
pub use cluster::{Cluster, Shape};
pub use controller::{Config, Member};
pub use group::{Event, KeyWrite};
pub use ids::{ConfigNum, GroupId, NodeId, ShardId};
pub use node::{NodeArgs, UnderTest, run_node};
pub use protocol::{NodeStatus, Progress, Role, ShardStatus};
pub use router::{Attempts, Error};
pub use shard_state::ShardState;
pub use timing::Timing;
