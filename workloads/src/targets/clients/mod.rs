//! The presets' clients. They speak the same protocol as a user's own client, each to one endpoint
//! and with no retries.

mod args;
#[cfg(feature = "etcd")]
mod etcd;
#[cfg(feature = "etcd")]
mod in_process;
#[cfg(feature = "redis")]
mod redis;
mod serve;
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
        System::Etcd => runtime.block_on(serve::serve::<etcd::Etcd>(&args)),
        #[cfg(feature = "redis")]
        System::Redis => runtime.block_on(serve::serve::<redis::Redis>(&args)),
        #[cfg(feature = "zookeeper")]
        System::Zookeeper => runtime.block_on(serve::serve::<zookeeper::ZooKeeper>(&args)),
    }
}
