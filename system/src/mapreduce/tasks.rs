//! The task table: the states, and which change each event calls for. It does no I/O and reads no clock.

use super::messages::TaskId;
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Mapping,
    Reducing,
    Done,
}

impl Phase {
    pub fn name(self) -> &'static str {
        ["mapping", "reducing", "done"][self as usize]
    }

    pub fn named(name: &str) -> Option<Phase> {
        [Self::Mapping, Self::Reducing, Self::Done].into_iter().find(|phase| phase.name() == name)
    }
}

/// Each carries the number of the latest attempt, so no state comes twice and a `cas` that arrives
/// late cannot match by chance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
pub(super) enum TaskState {
    #[display("pending {_0}")]
    Pending(u32),
    #[display("running {_0}")]
    Running(u32),
    #[display("done {_0}")]
    Done(u32),
}

impl TaskState {
    /// A task that has never been tried has no key.
    pub fn stored(self) -> Option<String> {
        (self != Self::Pending(0)).then(|| self.to_string())
    }

    pub fn from_stored(stored: Option<&str>) -> Option<TaskState> {
        let text = stored.unwrap_or("pending 0");
        let attempt = text.split_once(' ')?.1.parse().ok()?;
        let states = [Self::Pending(attempt), Self::Running(attempt), Self::Done(attempt)];
        states.into_iter().find(|state| state.to_string() == text)
    }

    /// Any attempt may finish the task, however late, but only one does.
    pub fn on_completion(self) -> Option<TaskState> {
        match self {
            Self::Pending(latest) | Self::Running(latest) => Some(Self::Done(latest)),
            Self::Done(_) => None,
        }
    }

    /// For a timeout or a failure, which concerns only the attempt that is running.
    pub fn on_abandoning(self, attempt: u32) -> Option<TaskState> {
        (self == Self::Running(attempt)).then_some(Self::Pending(attempt))
    }
}

pub(super) struct Tasks {
    pub phase: Phase,
    pub states: BTreeMap<TaskId, TaskState>,
}

impl Tasks {
    pub fn new(maps: u32, reduces: u32) -> Tasks {
        let ids = (0..maps).map(TaskId::Map).chain((0..reduces).map(TaskId::Reduce));
        Tasks { phase: Phase::Mapping, states: ids.map(|id| (id, TaskState::Pending(0))).collect() }
    }

    fn of_this_phase(&self) -> impl Iterator<Item = (TaskId, TaskState)> {
        let phase = |id: &TaskId| if matches!(id, TaskId::Map(_)) { Phase::Mapping } else { Phase::Reducing };
        self.states.iter().filter(move |(id, _)| phase(id) == self.phase).map(|(&id, &state)| (id, state))
    }

    /// The task that has been tried least, and the number of its next attempt.
    pub fn next(&self) -> Option<(TaskId, u32)> {
        let pending = self
            .of_this_phase()
            .filter_map(|(id, state)| if let TaskState::Pending(tried) = state { Some((id, tried + 1)) } else { None });
        pending.min_by_key(|&(_, attempt)| attempt)
    }

    /// How many of this phase's tasks are done, and how many there are.
    pub fn progress(&self) -> (usize, usize) {
        let done = self.of_this_phase().filter(|(_, state)| matches!(state, TaskState::Done(_)));
        (done.count(), self.of_this_phase().count())
    }

    pub fn next_phase(&self) -> Option<Phase> {
        let (done, all) = self.progress();
        [Phase::Reducing, Phase::Done].get(self.phase as usize).copied().filter(|_| done == all)
    }
}

#[cfg(test)]
mod tests {
    use super::{TaskState::*, *};

    #[test]
    fn one_completion_wins_and_nothing_leaves_done() {
        let timed_out = Running(1).on_abandoning(1).unwrap();
        assert_eq!(timed_out.on_completion(), Some(Done(1)), "a late worker may finish a pending task");
        assert_eq!(Running(2).on_abandoning(1), None, "an old timer leaves a new attempt alone");
        assert_eq!((Done(1).on_completion(), Done(1).on_abandoning(1)), (None, None));
        for state in [Pending(0), Pending(3), Running(1), Done(12)] {
            assert_eq!(TaskState::from_stored(state.stored().as_deref()), Some(state));
        }
    }

    #[test]
    fn reduces_wait_for_every_map() {
        let mut tasks = Tasks::new(2, 1);
        tasks.states.extend([(TaskId::Map(0), Done(1)), (TaskId::Map(1), Running(1))]);
        assert_eq!((tasks.next(), tasks.next_phase()), (None, None));
        tasks.states.insert(TaskId::Map(1), Done(1));
        tasks.phase = tasks.next_phase().unwrap();
        assert_eq!(tasks.next(), Some((TaskId::Reduce(0), 1)));
    }
}
