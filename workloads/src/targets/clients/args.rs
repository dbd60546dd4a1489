//! The arguments of `shardquake client`.

use std::net::SocketAddr;

#[derive(clap::Parser)]
pub struct Args {
    pub(super) system: System,
    pub(super) address: SocketAddr,
    /// Read from the node's own copy
    #[arg(long)]
    pub(super) local_reads: bool,
    /// Where writes go, if not to the node itself
    #[arg(long)]
    pub(super) primary: Option<SocketAddr>,
    /// The level that a database's transactions ask for
    #[arg(long, default_value = "serializable", value_parser = crate::recipe::ISOLATIONS)]
    pub(super) isolation: String,
    /// Answer with the exit code, and take no requests
    #[arg(long)]
    pub(super) is: Option<Question>,
    /// How many nodes there are
    #[arg(long, default_value_t = 3)]
    pub(super) nodes: usize,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum System {
    #[cfg(feature = "etcd")]
    Etcd,
    #[cfg(feature = "mariadb")]
    Mariadb,
    #[cfg(feature = "postgres")]
    Postgres,
    #[cfg(feature = "redis")]
    Redis,
    #[cfg(feature = "zookeeper")]
    Zookeeper,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Question {
    Ready,
    Leader,
}
