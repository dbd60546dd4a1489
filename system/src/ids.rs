//! The names of keys, groups, shards, configurations and nodes.

use derive_more::Display;
use serde::{Deserialize, Serialize};
use std::{fmt, num::ParseIntError, str::FromStr};

pub(crate) type Key = std::sync::Arc<str>;

macro_rules! number {
    ($(#[$doc:meta])* $name:ident($int:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Display, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub $int);

        impl FromStr for $name {
            type Err = ParseIntError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.parse().map(Self)
            }
        }
    };
}

number! {
    /// A Raft group. Replica groups count from 1.
    GroupId(u32)
}
number! {
    /// One of a cluster's fixed number of shards, counted from 0.
    ShardId(u32)
}
number! {
    /// The number of a configuration. Configuration 0 has no groups.
    ConfigNum(u64)
}

impl GroupId {
    /// The controller is a Raft group too, and has this id wherever members are concerned.
    pub const CONTROLLER: GroupId = GroupId(0);

    /// "the controller" or "group 3", for messages.
    pub(crate) fn describe(self) -> String {
        match self {
            Self::CONTROLLER => "the controller".into(),
            group => format!("group {group}"),
        }
    }
}

impl ShardId {
    /// The shard that holds `key` among `shards`: the key's CRC-32 (IEEE) modulo the count.
    /// Stored data depends on this, so it never changes.
    pub fn of(key: &str, shards: usize) -> ShardId {
        ShardId(crc32fast::hash(key.as_bytes()) % shards as u32)
    }

    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

impl ConfigNum {
    pub(crate) fn next(self) -> ConfigNum {
        ConfigNum(self.0 + 1)
    }
}

/// A node, written `c2` in the controller and `g1n2` in group 1. A number is never used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct NodeId {
    /// The group that the node belongs to.
    pub group: GroupId,
    /// Its number within the group, from 1.
    pub number: u64,
}

impl NodeId {
    pub(crate) fn not_a_member(self) -> String {
        format!("{self} is not a member of {}", self.group.describe())
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.group {
            GroupId::CONTROLLER => f.pad(&format!("c{}", self.number)),
            group => f.pad(&format!("g{group}n{}", self.number)),
        }
    }
}

impl FromStr for NodeId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let (group, number) = match text.strip_prefix('c') {
                Some(number) => ("0", number),
                None => text.strip_prefix('g')?.split_once('n')?,
            };
            Some(NodeId { group: group.parse().ok()?, number: number.parse().ok()? })
        };
        parse().ok_or_else(|| format!("{text:?} is not a node name such as c1 or g2n3"))
    }
}

impl From<NodeId> for String {
    fn from(id: NodeId) -> String {
        id.to_string()
    }
}

impl TryFrom<String> for NodeId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_hash_is_the_standard_crc32() {
        assert_eq!(ShardId::of("123456789", 1000), ShardId(0xCBF4_3926 % 1000));
    }

    #[test]
    fn node_names_round_trip() {
        for name in ["c1", "g12n30"] {
            assert_eq!(name.parse::<NodeId>().unwrap().to_string(), name);
        }
        assert!("g1".parse::<NodeId>().is_err());
    }
}
