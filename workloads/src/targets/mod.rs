//! The systems that Shardquake knows how to run.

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

use crate::api::{Endpoint, Hosts, Session, Target};
use anyhow::Result;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Sessions that share a connection, as those in the harness's own process do.
pub fn sessions_at(endpoint: &Endpoint, count: usize) -> Result<Vec<Box<dyn Session>>> {
    match endpoint {
        #[cfg(feature = "store")]
        Endpoint::Store { folder, shards } => {
            let client = system::Client::open(folder)?;
            Ok((0..count).map(|_| Box::new(store::Ordinary::plain(client.fork(), *shards)) as _).collect())
        }
        #[cfg(feature = "etcd")]
        Endpoint::Etcd { args, node } => {
            let args =
                anyhow::Context::context(clients::InProcess::standing_in_for(args), "this is not the etcd client")?;
            let session = clients::InProcess::new(&args, node)?;
            Ok((0..count).map(|_| Box::new(session.clone()) as _).collect())
        }
        _ => anyhow::bail!("this build cannot open {count} such sessions"),
    }
}

/// A preset or a TOML file. `others` are the names that it could have been too.
#[cfg(target_os = "linux")]
fn described(
    name: &str,
    variables: &BTreeMap<String, String>,
    others: &[&str],
    hosts: &Hosts,
) -> Result<Arc<dyn Target>> {
    Ok(Arc::new(file::TargetFile::load(name, variables, others, hosts)?))
}

#[cfg(not(target_os = "linux"))]
fn described(name: &str, _: &BTreeMap<String, String>, others: &[&str], _: &Hosts) -> Result<Arc<dyn Target>> {
    anyhow::bail!("{name} is not one of {}, and presets and target files need Linux", others.join(", "))
}
