//! `setup.json`: the system under test, as it was started.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// What a bug report needs to say of the system that ran. It holds any secrets that the target was given.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Setup {
    /// The target file and its bases as one table, without comments.
    pub target_file: String,
    /// Each kind of node.
    pub roles: Vec<RoleSetup>,
}

/// One kind of node.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RoleSetup {
    /// The role's name.
    pub name: String,
    /// The first line that its `version` command printed.
    pub version: Option<String>,
    /// The name and the id of the image that its nodes ran in.
    pub image: Option<String>,
    /// The value of each variable, whether it was set or left as it was.
    pub variables: BTreeMap<String, String>,
    /// Its nodes.
    pub nodes: Vec<NodeSetup>,
}

/// How one node was first started. Each command is a line for a shell.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeSetup {
    /// The node's name.
    pub name: String,
    /// What it ran.
    pub commands: Vec<String>,
    /// What the target file added to its environment.
    pub env: BTreeMap<String, String>,
    /// What its clients ran, if they are programs.
    pub client: Option<String>,
}

impl Setup {
    /// The file's name.
    pub const FILE: &'static str = "setup.json";
}
