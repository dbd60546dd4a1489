//! How another process reaches a running system, for a benchmark with several client processes.

use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Clone, Serialize, Deserialize)]
pub enum Endpoint {
    /// Each session is a process of its own already.
    Needless,
    Store {
        folder: PathBuf,
        shards: usize,
    },
    /// The arguments of our own etcd client.
    Etcd {
        args: Vec<String>,
        node: String,
    },
}
