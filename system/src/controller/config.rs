//! Configurations, and the changes that lead from one to the next.

use super::rebalance::rebalance;
use crate::{ConfigNum, GroupId, ShardId};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// Which group owns each shard.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Config {
    /// Counts up by one with each join, leave and move.
    pub num: ConfigNum,
    /// The groups that have joined and not left.
    pub groups: BTreeSet<GroupId>,
    /// The owner of each shard, by shard number. `None` only while no group is joined.
    pub owners: Vec<Option<GroupId>>,
    /// The last group to own each shard before this configuration, which is where its data is.
    pub last_owners: Vec<Option<GroupId>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Change {
    Join(Vec<GroupId>),
    Leave(Vec<GroupId>),
    Move(Vec<(ShardId, GroupId)>),
}

impl Config {
    pub(crate) fn empty(shards: usize) -> Config {
        let owners = vec![None; shards];
        Config { num: ConfigNum(0), groups: BTreeSet::new(), last_owners: owners.clone(), owners }
    }

    /// The shard that holds `key`.
    pub fn shard_of(&self, key: &str) -> ShardId {
        ShardId::of(key, self.owners.len())
    }

    /// The group that owns `shard`, if there is such a shard and it has an owner.
    pub fn owner(&self, shard: ShardId) -> Option<GroupId> {
        *self.owners.get(shard.index())?
    }

    /// The next configuration, or why the change is refused.
    pub(crate) fn after(&self, change: &Change) -> Result<Config, String> {
        let mut next = self.clone();
        next.num = self.num.next();
        for (last, owner) in next.last_owners.iter_mut().zip(&self.owners) {
            *last = owner.or(*last);
        }
        match change {
            Change::Join(groups) | Change::Leave(groups) if groups.is_empty() => {
                return Err("no group was named".into());
            }
            Change::Join(groups) => {
                if let Some(group) = groups.iter().find(|&&group| !next.groups.insert(group)) {
                    return Err(format!("group {group} has already joined"));
                }
                rebalance(&mut next.owners, &next.groups);
            }
            Change::Leave(groups) => {
                if let Some(group) = groups.iter().find(|group| !next.groups.remove(group)) {
                    return Err(format!("group {group} is not joined"));
                }
                rebalance(&mut next.owners, &next.groups);
            }
            Change::Move(moves) => {
                for &(shard, group) in moves {
                    let last = self.owners.len() - 1;
                    let owner = (next.owners.get_mut(shard.index()))
                        .ok_or_else(|| format!("there is no shard {shard}: shards run from 0 to {last}"))?;
                    if !self.groups.contains(&group) {
                        return Err(format!("group {group} is not joined"));
                    }
                    *owner = Some(group);
                }
            }
        }
        Ok(next)
    }

    /// The `(from, to)` of each shard whose data this configuration moves.
    pub(crate) fn handovers(&self) -> impl Iterator<Item = (GroupId, GroupId)> {
        let pairs = self.last_owners.iter().zip(&self.owners);
        pairs.filter_map(|(from, to)| from.zip(*to)).filter(|(from, to)| from != to)
    }
}
