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

mod bug;
mod cli;
mod client;
mod cluster;
mod controller;
mod duplicates;
mod group;
#[doc(hidden)]
pub mod harness;
mod ids;
mod instruments;
mod limits;
mod local;
mod mapreduce;
mod node;
mod process;
mod protocol;
mod raft;
mod router;
mod rpc;
mod status;
mod storage;
mod timing;

pub use bytes::Bytes;
pub use client::{Client, Error};
pub use controller::{Config, Member};
pub use group::ShardState;
pub use ids::{ConfigNum, GroupId, NodeId, ShardId};
pub use status::{NodeStatus, Progress, Role, ShardStatus};
