//! Which node a data folder belongs to. A node that ran on another's data would answer with that one's keys and votes.

use super::{DataFolder, replace_file};
use crate::NodeId;
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::io::ErrorKind;

const FILE: &str = "owner.toml";

#[derive(Serialize, Deserialize)]
pub(crate) struct Owner {
    pub node: NodeId,
    /// The fingerprint of the cluster's CA.
    pub cluster: String,
}

impl Owner {
    pub fn mark(&self, folder: &DataFolder) -> Result<()> {
        replace_file(&folder.path.join(FILE), toml::to_string(self)?.as_bytes())
    }

    /// Refuses a folder with another's mark. Returns whether there is a mark: the first release made none.
    pub fn check(&self, folder: &DataFolder) -> Result<bool> {
        let path = folder.path.join(FILE);
        let text = match std::fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
            text => text.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let marked: Owner = toml::from_str(&text).with_context(|| format!("cannot use {}", path.display()))?;
        let shown = folder.path.display();
        ensure!(
            marked.cluster == self.cluster,
            "{shown} belongs to {} of another cluster than the certificates beside it do",
            marked.node
        );
        ensure!(marked.node == self.node, "{shown} belongs to {}, and this node is {}", marked.node, self.node);
        Ok(true)
    }
}
