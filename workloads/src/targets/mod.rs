//! The systems that Shardquake knows how to run.

mod address;
#[cfg(feature = "clients")]
pub mod clients;
mod connect;
#[cfg(target_os = "linux")]
mod file;
pub mod maelstrom;
mod options;
#[cfg(any(target_os = "linux", feature = "clients"))]
mod protocol;
#[cfg(feature = "store")]
pub mod store;
mod text;
mod together;

pub use connect::connect;
#[cfg(target_os = "linux")]
pub use file::{compose, serve_http};
pub use options::{TargetOptions, Variables, default_name};
pub use together::together;

use crate::api::{Session, Target};
use address::Address;
use anyhow::Result;
use std::sync::Arc;

/// Sessions that share a connection, as those in the harness's own process do.
pub fn sessions_at(address: serde_json::Value, count: usize) -> Result<Vec<Box<dyn Session>>> {
    match &serde_json::from_value::<Address>(address)? {
        #[cfg(feature = "store")]
        Address::Store { folder, shards } => {
            let client = system::Client::open(folder)?;
            Ok((0..count).map(|_| Box::new(store::StoreSession::plain(client.fork(), *shards)) as _).collect())
        }
        #[cfg(feature = "etcd")]
        Address::Etcd { args, node } => {
            let args =
                anyhow::Context::context(clients::InProcess::standing_in_for(args), "this is not the etcd client")?;
            let session = clients::InProcess::new(&args, node)?;
            Ok((0..count).map(|_| Box::new(session.clone()) as _).collect())
        }
        #[cfg(not(all(feature = "store", feature = "etcd")))]
        _ => anyhow::bail!("this build cannot open {count} such sessions"),
    }
}

/// What `--target` takes, apart from files.
pub fn names(added: &[Arc<dyn Target>]) -> Vec<&str> {
    let mut names: Vec<&str> = added.iter().map(|target| target.name()).collect();
    #[cfg(feature = "store")]
    names.push(store::NAME);
    #[cfg(target_os = "linux")]
    names.extend(file::presets::names().map(|name| name as &str));
    names.push(maelstrom::NAME);
    names
}
