//! `cluster.toml` and `node.toml`.

use crate::storage::replace_file;
use crate::timing::Timing;
use crate::{Member, NodeId, limits};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::net::SocketAddr;
use std::path::Path;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ClusterFile {
    pub shards: usize,
    /// For nodes yet to be made.
    pub snapshot_after_bytes: u64,
    /// For clients, and for nodes yet to be made.
    #[serde(default, rename = "round_trip_ms", skip_serializing_if = "Timing::is_usual")]
    pub timing: Timing,
    /// Names that must not be used again.
    pub removed: Vec<NodeId>,
    /// Where clients look first. They learn of later changes from any of these that is running.
    pub nodes: Vec<Member>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NodeFile {
    pub id: NodeId,
    pub listen: SocketAddr,
    pub shards: usize,
    pub snapshot_after_bytes: u64,
    #[serde(default, rename = "round_trip_ms", skip_serializing_if = "Timing::is_usual")]
    pub timing: Timing,
    /// The nodes that there were when this one was made.
    pub peers: Vec<Member>,
}

fn load<T: DeserializeOwned>(path: &Path, shards: fn(&T) -> usize) -> Result<T> {
    let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    let file = toml::from_str(&text).with_context(|| format!("cannot use {}", path.display()))?;
    ensure!(
        (1..=limits::SHARDS).contains(&shards(&file)),
        "{}: shards must be from 1 to {}",
        path.display(),
        limits::SHARDS
    );
    Ok(file)
}

impl ClusterFile {
    pub fn load(folder: &Path) -> Result<Self> {
        let path = folder.join("cluster.toml");
        ensure!(
            path.exists(),
            "there is no cluster in the folder \"{}\": name one with --cluster, or make one with `shardkv local`",
            folder.display()
        );
        load(&path, |file: &Self| file.shards)
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        replace_file(&folder.join("cluster.toml"), toml::to_string(self)?.as_bytes())
    }
}

impl NodeFile {
    pub fn load(folder: &Path) -> Result<Self> {
        load(&folder.join("node.toml"), |file: &Self| file.shards)
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        replace_file(&folder.join("node.toml"), toml::to_string(self)?.as_bytes())
    }
}
