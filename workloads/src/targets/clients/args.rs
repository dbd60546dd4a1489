//! The arguments of `shardquake client`.

use std::net::SocketAddr;
use std::time::Duration;

#[derive(clap::Parser)]
pub struct Args {
    pub(super) system: System,
    pub(super) address: SocketAddr,
    /// Read from the node's own copy
    #[arg(long)]
    pub(super) local_reads: bool,
    /// Precede a read from ZooKeeper with `sync`, in place of a write
    #[arg(long, num_args = 1, default_value_t = false, action = clap::ArgAction::Set)]
    pub(super) sync_reads: bool,
    /// Where writes go, if not to the node itself
    #[arg(long)]
    pub(super) primary: Option<SocketAddr>,
    /// The level that a database's transactions ask for
    #[arg(long, default_value = "serializable", value_parser = crate::api::ISOLATIONS)]
    pub(super) isolation: String,
    /// Answer with the exit code, and take no requests
    #[arg(long)]
    pub(super) is: Option<Question>,
    /// Take the member with this peer URL out of an etcd cluster, and take no requests
    #[arg(long, value_name = "URL")]
    pub(super) remove: Option<String>,
    /// Or put it in
    #[arg(long, value_name = "URL")]
    pub(super) add: Option<String>,
    /// Have an etcd watcher ask for a progress notice in each operation
    #[arg(long, num_args = 1, default_value_t = false, action = clap::ArgAction::Set)]
    pub(super) request_progress: bool,
    /// Have Redis confirm each write with WAITAOF
    #[arg(long, num_args = 1, default_value_t = false, action = clap::ArgAction::Set)]
    pub(super) wait_aof: bool,
    /// How many nodes there are
    #[arg(long, default_value_t = 3)]
    pub(super) nodes: usize,
    /// Move some slots or chunks that are under load to other shards, and take no requests
    #[arg(long = "move")]
    pub(super) moves: bool,
    /// Make a MongoDB replica set, and take no requests
    #[arg(long, value_name = "NAME=HOST,HOST")]
    pub(super) initiate: Option<String>,
    /// Make a JetStream stream with a replica on each node, and take no requests
    #[arg(long)]
    pub(super) create_stream: bool,
    /// Run a MongoDB command, and take no requests
    #[arg(long, num_args = 3, value_names = ["DATABASE", "COMMAND", "JSON"])]
    pub(super) run: Vec<String>,
    /// MongoDB's read concern, outside transactions
    #[arg(long, default_value = "linearizable")]
    pub(super) read_concern: String,
    /// MongoDB's `w`
    #[arg(long, default_value = "majority")]
    pub(super) write_concern: String,
    /// How long the current request may take, for a driver that blocks.
    #[arg(skip)]
    pub(super) timeout: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum System {
    #[cfg(feature = "etcd")]
    Etcd,
    #[cfg(feature = "mariadb")]
    Mariadb,
    #[cfg(feature = "mongodb")]
    Mongodb,
    #[cfg(feature = "nats")]
    Nats,
    #[cfg(feature = "postgres")]
    Postgres,
    #[cfg(feature = "redis")]
    Redis,
    #[cfg(feature = "redis")]
    RedisAlone,
    #[cfg(feature = "redis")]
    RedisCluster,
    #[cfg(feature = "redis")]
    RedisReplica,
    #[cfg(feature = "redis")]
    RedisStreams,
    #[cfg(feature = "zookeeper")]
    Zookeeper,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Question {
    Ready,
    Leader,
}
