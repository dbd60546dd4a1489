//! `cluster.toml` and `node.toml`.

use crate::storage::{read_toml, replace_file};
use crate::timing::Timing;
use crate::{Member, NodeId, limits};
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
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

fn check_shards(shards: usize, path: &Path) -> Result<()> {
    ensure!((1..=limits::SHARDS).contains(&shards), "{}: shards must be from 1 to {}", path.display(), limits::SHARDS);
    Ok(())
}

impl ClusterFile {
    pub fn load(folder: &Path) -> Result<Self> {
        let path = folder.join("cluster.toml");
        let advice = "name one with --cluster, or make one with `shardkv local`";
        ensure!(path.exists(), "there is no cluster in the folder \"{}\": {advice}", folder.display());
        read_toml(&path).and_then(|file: Self| check_shards(file.shards, &path).map(|()| file))
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        replace_file(&folder.join("cluster.toml"), toml::to_string(self)?.as_bytes())
    }
}

impl NodeFile {
    pub fn load(folder: &Path) -> Result<Self> {
        let path = folder.join("node.toml");
        read_toml(&path).and_then(|file: Self| check_shards(file.shards, &path).map(|()| file))
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        replace_file(&folder.join("node.toml"), toml::to_string(self)?.as_bytes())
    }
}
