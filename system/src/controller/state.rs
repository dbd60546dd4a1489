//! The controller's replicated state machine.

use super::{Change, Config, Directory, Members};
use crate::duplicates::{DuplicateTable, Receipt, WriteId};
use crate::{ConfigNum, GroupId};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// The configuration that a change made, or why it was refused.
pub(crate) type ChangeResult = Result<Arc<Config>, String>;

/// What a group's leader tells the controller whenever any of it changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Registration {
    pub group: GroupId,
    /// Drawn when the group first had a leader. It tells the group from one with the same id that lacks its data.
    pub incarnation: u64,
    pub members: Members,
    /// The newest configuration in which the group has finished every move.
    pub settled: ConfigNum,
}

#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
struct KnownGroup {
    incarnation: u64,
    settled: ConfigNum,
    /// The last to register under this id was not the group that we know.
    is_other_incarnation: bool,
}

#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub(crate) struct ControllerState {
    configs: imbl::Vector<Arc<Config>>,
    directory: Directory,
    groups: BTreeMap<GroupId, KnownGroup>,
    duplicates: DuplicateTable<Result<ConfigNum, String>>,
}

impl ControllerState {
    pub fn new(shards: usize) -> Self {
        Self {
            configs: imbl::Vector::unit(Arc::new(Config::empty(shards))),
            directory: Directory::default(),
            groups: BTreeMap::new(),
            duplicates: DuplicateTable::default(),
        }
    }

    pub fn newest(&self) -> &Arc<Config> {
        &self.configs[self.configs.len() - 1]
    }

    pub fn config(&self, num: ConfigNum) -> Option<&Arc<Config>> {
        self.configs.get(num.0 as usize)
    }

    pub fn directory(&self) -> &Directory {
        &self.directory
    }

    pub fn change(&mut self, write_id: WriteId, change: &Change) -> Receipt<ChangeResult> {
        let next = self.admit(change).and_then(|()| self.newest().after(change));
        let receipt = self.duplicates.once(write_id, || {
            let next = Arc::new(next?);
            self.configs.push_back(next.clone());
            Ok(next.num)
        });
        match receipt {
            Receipt::Done { result, count, repeat } => {
                Receipt::Done { result: result.map(|num| self.configs[num.0 as usize].clone()), count, repeat }
            }
            Receipt::Forgotten { count } => Receipt::Forgotten { count },
            Receipt::Superseded => Receipt::Superseded,
        }
    }

    /// Shards given to a group that cannot take them would be stuck, so only known groups join.
    fn admit(&self, change: &Change) -> Result<(), String> {
        let Change::Join(groups) = change else { return Ok(()) };
        groups.iter().try_for_each(|&group| match self.groups.get(&group) {
            _ if group == GroupId::CONTROLLER => Err("groups are numbered from 1".into()),
            None => Err(unknown_group(group)),
            Some(known) if known.is_other_incarnation => Err(lost_data_error(group)),
            Some(_) => Ok(()),
        })
    }

    pub fn register(&mut self, registration: Registration) -> Result<(), String> {
        let Registration { group, incarnation, members, settled } = registration;
        let known =
            self.groups.entry(group).or_insert(KnownGroup { incarnation, settled, is_other_incarnation: false });
        known.is_other_incarnation = known.incarnation != incarnation;
        if known.is_other_incarnation {
            return Err(lost_data_error(group));
        }
        known.settled = known.settled.max(settled);
        self.directory.learn(group, members);
        Ok(())
    }

    /// Only the registered incarnation may follow configurations: a new one with the same id would replay them
    /// and serve, empty, the shards that the real group was given.
    pub fn recognises(&self, group: GroupId, incarnation: u64) -> bool {
        self.groups.get(&group).is_some_and(|known| known.incarnation == incarnation)
    }

    /// The groups that a move is still waiting on, or that are waiting on one.
    pub fn moving(&self) -> BTreeSet<GroupId> {
        let settled = |group| self.groups.get(&group).map_or(ConfigNum(0), |known| known.settled);
        let mut moving = BTreeSet::new();
        for config in &self.configs {
            for (from, to) in config.handovers() {
                if settled(from).min(settled(to)) < config.num {
                    moving.extend([from, to]);
                }
            }
        }
        let newest = self.newest();
        moving.extend(newest.groups.iter().filter(|&&group| settled(group) < newest.num));
        moving
    }

    /// The groups that may be shut down: not joined, holding nothing, and owed no answer.
    pub fn drained(&self) -> BTreeSet<GroupId> {
        let (newest, moving) = (self.newest(), self.moving());
        let parks = |group| newest.groups.is_empty() && newest.last_owners.contains(&Some(group));
        let is_needed = |&group: &GroupId| newest.groups.contains(&group) || moving.contains(&group) || parks(group);
        self.groups.keys().copied().filter(|group| *group != GroupId::CONTROLLER && !is_needed(group)).collect()
    }
}

/// Refusals are stored and sent as text, so a caller that waits for a group compares with this.
pub(crate) fn unknown_group(group: GroupId) -> String {
    format!("group {group} is unknown: start its nodes before it joins")
}

fn lost_data_error(group: GroupId) -> String {
    format!("group {group} came back without its data; restore its folders, or use a new group id")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ShardId;

    fn register(state: &mut ControllerState, group: u32, incarnation: u64, settled: u64) -> Result<(), String> {
        let (group, settled) = (GroupId(group), ConfigNum(settled));
        state.register(Registration { group, incarnation, members: Members::default(), settled })
    }

    fn change(state: &mut ControllerState, sequence: u64, change: Change) -> Result<u64, String> {
        match state.change(WriteId { client: 1, sequence, seen: 0 }, &change) {
            Receipt::Done { result, .. } => result.map(|config| config.num.0),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn bad_changes_are_refused_and_retries_apply_once() {
        let state = &mut ControllerState::new(4);
        register(state, 1, 7, 0).unwrap();
        assert_eq!(change(state, 1, Change::Join(vec![GroupId(1)])), Ok(1));
        assert_eq!(change(state, 1, Change::Join(vec![GroupId(1)])), Ok(1));
        let refusals = [
            (Change::Join(vec![GroupId(1)]), "group 1 has already joined"),
            (Change::Join(vec![GroupId(2)]), "group 2 is unknown"),
            (Change::Leave(vec![GroupId(2)]), "group 2 is not joined"),
            (Change::Move(vec![(ShardId(4), GroupId(1))]), "there is no shard 4"),
            (Change::Move(vec![(ShardId(0), GroupId(2))]), "group 2 is not joined"),
        ];
        for (sequence, (bad, reason)) in (2..).zip(refusals) {
            assert!(change(state, sequence, bad).unwrap_err().contains(reason), "{reason}");
        }
        assert_eq!(state.newest().num, ConfigNum(1));
    }

    #[test]
    fn a_group_rejoins_only_with_its_own_data() {
        let state = &mut ControllerState::new(4);
        register(state, 1, 7, 0).unwrap();
        assert!(register(state, 1, 8, 0).is_err());
        assert!(!state.recognises(GroupId(1), 8));
        assert!(change(state, 1, Change::Join(vec![GroupId(1)])).unwrap_err().contains("without its data"));
        register(state, 1, 7, 0).unwrap();
        assert_eq!(change(state, 2, Change::Join(vec![GroupId(1)])), Ok(1));
    }

    #[test]
    fn a_departed_group_is_drained_once_both_sides_have_settled() {
        let state = &mut ControllerState::new(4);
        register(state, 1, 7, 0).unwrap();
        change(state, 1, Change::Join(vec![GroupId(1)])).unwrap();
        change(state, 2, Change::Leave(vec![GroupId(1)])).unwrap();
        register(state, 1, 7, 2).unwrap();
        assert!(state.drained().is_empty(), "it parks every shard");
        register(state, 2, 7, 2).unwrap();
        change(state, 3, Change::Join(vec![GroupId(2)])).unwrap();
        register(state, 1, 7, 3).unwrap();
        assert!(state.drained().is_empty(), "the recipient may still be in GC");
        register(state, 2, 7, 3).unwrap();
        assert_eq!(state.drained(), BTreeSet::from([GroupId(1)]));
    }
}
