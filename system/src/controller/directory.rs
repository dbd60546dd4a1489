//! Where each group's nodes are. The directory is not numbered, and keeps departed groups.

use crate::{GroupId, NodeId};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::net::SocketAddr;

/// One node of a group or of the controller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Member {
    /// The node's name.
    pub id: NodeId,
    /// Where others reach it.
    pub address: SocketAddr,
    /// False for an observer, which replicates but never counts towards a quorum.
    pub voter: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Members {
    /// The log index of the committed change that made this list, so any two copies can be ordered.
    pub version: u64,
    pub nodes: Vec<Member>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Directory(BTreeMap<GroupId, Members>);

impl Directory {
    /// A first guess from a settings file, which any list from the cluster replaces.
    pub fn seeded(nodes: &[Member]) -> Directory {
        let mut groups = BTreeMap::<GroupId, Members>::new();
        for node in nodes {
            groups.entry(node.id.group).or_default().nodes.push(*node);
        }
        Directory(groups)
    }

    pub fn members(&self, group: GroupId) -> &[Member] {
        self.0.get(&group).map_or(&[], |members| &members.nodes)
    }

    pub fn nodes(&self) -> impl Iterator<Item = Member> {
        self.0.values().flat_map(|members| members.nodes.iter().copied())
    }

    /// Keeps the newer list. A node that has yet to receive its group's log knows no members.
    pub fn learn(&mut self, group: GroupId, members: Members) {
        if !members.nodes.is_empty() && self.0.get(&group).is_none_or(|known| known.version < members.version) {
            self.0.insert(group, members);
        }
    }

    pub fn merge(&mut self, other: Directory) {
        for (group, members) in other.0 {
            self.learn(group, members);
        }
    }
}
