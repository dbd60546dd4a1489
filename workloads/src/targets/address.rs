//! Where a built-in client finds a running system, for a benchmark with several client processes.

use crate::api::Endpoint;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(super) enum Address {
    Store { folder: std::path::PathBuf, shards: usize },
    Etcd { args: Vec<String>, node: String },
}

impl Address {
    pub fn endpoint(&self) -> Option<Endpoint> {
        serde_json::to_value(self).ok().map(Endpoint::Shared)
    }
}
