//! The presets' clients. They speak the same protocol as a user's own client, each to one endpoint
//! and with no retries.

#![cfg_attr(
    not(all(feature = "etcd", feature = "mongodb", feature = "nats", feature = "postgres", feature = "redis")),
    allow(dead_code, reason = "each client uses only some of what they share")
)]

mod args;
#[cfg(feature = "mongodb")]
mod bson;
mod connection;
mod consumer;
mod database;
#[cfg(feature = "etcd")]
mod etcd;
#[cfg(feature = "etcd")]
mod etcd_messages;
#[cfg(feature = "etcd")]
mod etcd_watch;
#[cfg(feature = "etcd")]
mod in_process;
mod lock;
#[cfg(feature = "mariadb")]
mod mariadb;
#[cfg(feature = "mongodb")]
mod mongodb;
#[cfg(feature = "mongodb")]
mod mongodb_admin;
#[cfg(feature = "mongodb")]
mod mongodb_wire;
mod moves;
#[cfg(feature = "nats")]
mod nats;
mod optimistic;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "redis")]
mod redis;
#[cfg(feature = "redis")]
mod redis_cluster;
#[cfg(feature = "redis")]
mod redis_replica;
#[cfg(feature = "redis")]
mod redis_slots;
#[cfg(feature = "redis")]
mod redis_streams;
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
        System::Etcd => runtime.block_on(serve::serve::<etcd::Etcd>(args)),
        #[cfg(feature = "mariadb")]
        System::Mariadb => runtime.block_on(serve::serve::<mariadb::MariaDb>(args)),
        #[cfg(feature = "mongodb")]
        System::Mongodb => match &args.run[..] {
            [database, command, json] => runtime.block_on(mongodb_admin::run(&args, database, command, json)),
            _ if let Some(set) = &args.initiate => runtime.block_on(mongodb_admin::initiate(&args, set)),
            _ if args.moves => runtime.block_on(mongodb_admin::move_chunks(&args)),
            _ => runtime.block_on(serve::serve::<mongodb::MongoDb>(args)),
        },
        #[cfg(feature = "nats")]
        System::Nats if args.create_stream => runtime.block_on(nats::create_stream(&args)),
        #[cfg(feature = "nats")]
        System::Nats => runtime.block_on(serve::serve::<nats::Nats>(args)),
        #[cfg(feature = "postgres")]
        System::Postgres => runtime.block_on(serve::serve::<postgres::Postgres>(args)),
        #[cfg(feature = "redis")]
        System::Redis | System::RedisAlone => runtime.block_on(serve::serve::<redis::Redis>(args)),
        #[cfg(feature = "redis")]
        System::RedisCluster if args.moves => runtime.block_on(redis_slots::move_slots(&args)),
        #[cfg(feature = "redis")]
        System::RedisCluster => runtime.block_on(serve::serve::<redis_cluster::RedisCluster>(args)),
        #[cfg(feature = "redis")]
        System::RedisReplica => runtime.block_on(serve::serve::<redis_replica::RedisReplica>(args)),
        #[cfg(feature = "redis")]
        System::RedisStreams => runtime.block_on(serve::serve::<redis_streams::RedisStreams>(args)),
        #[cfg(feature = "zookeeper")]
        System::Zookeeper => runtime.block_on(serve::serve::<zookeeper::ZooKeeper>(args)),
    }
}
