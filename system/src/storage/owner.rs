//! Which node a data folder belongs to. A node that ran on another's data would answer with that one's keys and votes.

use super::{DataFolder, read_toml, replace_file};
use crate::NodeId;
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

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
        if !path.try_exists()? {
            return Ok(false);
        }
        let (Owner { node, cluster }, shown) = (read_toml(&path)?, folder.path.display());
        ensure!(
            cluster == self.cluster,
            "{shown} belongs to {node} of another cluster than the certificates beside it do"
        );
        ensure!(node == self.node, "{shown} belongs to {node}, and this node is {}", self.node);
        Ok(true)
    }
}
