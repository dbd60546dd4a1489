//! The presets' clients. They speak the same protocol as a user's own client, each to one endpoint
//! and with no retries.

#![cfg_attr(
    not(all(feature = "etcd", feature = "postgres")),
    allow(dead_code, reason = "each client uses only some of what they share")
)]

mod args;
mod connection;
mod database;
#[cfg(feature = "etcd")]
mod etcd;
#[cfg(feature = "etcd")]
mod etcd_messages;
#[cfg(feature = "etcd")]
mod in_process;
#[cfg(feature = "mariadb")]
mod mariadb;
mod optimistic;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "redis")]
mod redis;
mod serve;
mod sql;
mod store;
#[cfg(feature = "zookeeper")]
mod zookeeper;

pub use args::Args;
#[cfg(feature = "etcd")]
pub use in_process::InProcess;

use args::System;

pub fn main(args: Args) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    match args.system {
        #[cfg(feature = "etcd")]
        System::Etcd if args.add.is_some() || args.remove.is_some() => runtime.block_on(etcd::change_members(&args)),
        #[cfg(feature = "etcd")]
        System::Etcd => runtime.block_on(serve::serve::<etcd::Etcd>(&args)),
        #[cfg(feature = "mariadb")]
        System::Mariadb => runtime.block_on(serve::serve::<mariadb::MariaDb>(&args)),
        #[cfg(feature = "postgres")]
        System::Postgres => runtime.block_on(serve::serve::<postgres::Postgres>(&args)),
        #[cfg(feature = "redis")]
        System::Redis | System::RedisAlone => runtime.block_on(serve::serve::<redis::Redis>(&args)),
        #[cfg(feature = "zookeeper")]
        System::Zookeeper => runtime.block_on(serve::serve::<zookeeper::ZooKeeper>(&args)),
    }
}
