//! The state machine that the log drives.

use crate::controller::ControllerState;
use crate::group::{GroupState, KeyWrite};
use crate::instruments::{Bug, trace};
use crate::protocol::{Applied, Command};
use crate::{Config, GroupId};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Clone, Hash, Serialize, Deserialize)]
pub(crate) enum Machine {
    Controller(ControllerState),
    Group(GroupState),
}

impl Machine {
    pub fn new(group: GroupId, shards: usize) -> Machine {
        match group {
            GroupId::CONTROLLER => Machine::Controller(ControllerState::new(shards)),
            group => Machine::Group(GroupState::new(group, shards)),
        }
    }

    pub fn controller(&self) -> Option<&ControllerState> {
        if let Machine::Controller(state) = self { Some(state) } else { None }
    }

    pub fn group(&self) -> Option<&GroupState> {
        if let Machine::Group(state) = self { Some(state) } else { None }
    }

    /// The configuration that this machine has reached.
    pub fn config(&self) -> &Arc<Config> {
        match self {
            Machine::Controller(state) => state.newest(),
            Machine::Group(state) => state.config(),
        }
    }

    pub(super) fn apply(&mut self, command: Command) -> Applied {
        match (self, command) {
            (Machine::Group(group), Command::Writes(writes)) => {
                let write = |KeyWrite { id, key, change }: &KeyWrite| {
                    group.write(*id, key.clone(), change.clone()).inspect(|_| group.report_served(key))
                };
                Applied::Wrote(writes.iter().map(write).collect())
            }
            (Machine::Group(group), Command::Step(step)) => {
                let before = trace::is_on().then(|| group.clone());
                group.step(step);
                before.inspect(|before| group.report_moves_since(before));
                Applied::Nothing
            }
            (Machine::Controller(state), Command::Change(write_id, change)) => {
                Applied::Changed(state.change(write_id, &change))
            }
            (Machine::Controller(state), Command::Register(group)) => Applied::Registered(state.register(group)),
            _ => unreachable!("a node proposes only its own kind of command"),
        }
    }

    /// How many keys, or configurations, it holds.
    pub(super) fn size(&self) -> u64 {
        self.group().map_or(self.config().num.0, |group| group.shards().map(|(_, _, keys)| keys as u64).sum())
    }

    pub(super) fn plant(&mut self, bug: Option<Bug>) {
        if let Machine::Group(group) = self {
            group.bug = bug;
        }
    }

    /// What goes into a snapshot. Takes constant time.
    pub(super) fn to_snapshot(&self) -> Machine {
        self.group().map_or_else(|| self.clone(), |group| Machine::Group(group.to_snapshot()))
    }
}
