//! Users' own models.

use crate::history::{History, IndexMap, Operation, Result};
use crate::linearizability::check_keys::check_keys;
use crate::linearizability::confirm::{Confirmation, confirm};
use crate::linearizability::decision::KeyChecker;
use crate::linearizability::replay::replay;
use crate::linearizability::search::{StateMachine, general};
use crate::linearizability::subhistory::{Describe, Finding, Subhistory, Timed, Violation};
use crate::options::{Budget, Limits};
use crate::report::{Method, Report, allowing_for_ties, in_every_reading};
use foldhash::HashSet;
use std::fmt::Debug;
use std::hash::Hash;

/// How a system behaves when it does one thing at a time. A model's fields are its parameters.
pub trait Model: Sync {
    /// The state of one partition. Keep it small, and make equivalent states equal.
    type State: Clone + Eq + Hash + Debug;
    /// What a client asks.
    type Input: Debug + Sync;
    /// What the client is told.
    type Output: Debug + Sync;

    /// The state before any operation.
    fn initial(&self) -> Self::State;

    /// Every state that the operation can lead to; none if it is impossible here. An `Option` will
    /// do for a deterministic model. `output` is `None` if the client never learned the result.
    fn step(
        &self,
        state: &Self::State,
        input: &Self::Input,
        output: Option<&Self::Output>,
    ) -> impl IntoIterator<Item = Self::State>;

    /// Operations in different partitions must not affect each other. Each is checked alone.
    fn partition(&self, _input: &Self::Input) -> Option<String> {
        None
    }

    /// Say yes only if, with this output, the operation changes no state in which it is possible.
    /// That speeds the search up greatly. A wrong yes can end in [`Error::Internal`](crate::Error::Internal).
    fn is_read_only(&self, _input: &Self::Input, _output: Option<&Self::Output>) -> bool {
        false
    }

    /// A state in a few words, for explanations.
    fn show(&self, state: &Self::State) -> String {
        format!("{state:?}")
    }

    /// The operation in a few words, for explanations.
    fn describe(&self, input: &Self::Input, output: Option<&Self::Output>) -> String {
        output.map_or_else(|| format!("{input:?}"), |output| format!("{input:?} → {output:?}"))
    }
}

/// Checks a history against your own model. If nothing in it succeeded, the verdict is unknown.
pub fn check_model<M: Model>(history: &History<M::Input, M::Output>, model: &M, limits: &Limits) -> Result<Report> {
    let check = |history: &History<_, _>| check_operations(&history.operations, model, limits);
    in_every_reading(history, &|history| allowing_for_ties(history, &check))
}

type Op<M> = Operation<<M as Model>::Input, <M as Model>::Output>;

fn check_operations<M: Model>(operations: &[Op<M>], model: &M, limits: &Limits) -> Result<Report> {
    let mut keys = IndexMap::<_, Subhistory<_>>::default();
    for (position, op) in operations.iter().enumerate() {
        let new = |name: &Option<String>| Subhistory { name: name.clone(), ..Subhistory::new(Vec::new()) };
        let key = keys.entry(model.partition(&op.input)).or_insert_with_key(new);
        key.counts.add(&op.outcome);
        key.ops.extend((!op.failed()).then(|| Timed::new(position, op, op)));
    }
    let describe = &|position: u32| {
        let op = &operations[position as usize];
        format!("#{} ({})", op.index, model.describe(&op.input, op.output()))
    };
    let checker = BySearch { machine: AsStateMachine(model), describe };
    let mut report = check_keys(operations, &Vec::from_iter(keys.into_values()), &checker, describe, limits)?;
    report.doubt_as_vacuous(None);
    Ok(report)
}

struct AsStateMachine<'m, M>(&'m M);

impl<M: Model> StateMachine<&Operation<M::Input, M::Output>> for AsStateMachine<'_, M> {
    type State = M::State;

    fn initial(&self) -> M::State {
        self.0.initial()
    }

    fn step(&self, state: &M::State, op: &&Operation<M::Input, M::Output>) -> impl IntoIterator<Item = M::State> {
        self.0.step(state, &op.input, op.output())
    }

    fn is_read_only(&self, op: &&Operation<M::Input, M::Output>) -> bool {
        self.0.is_read_only(&op.input, op.output())
    }

    fn show(&self, state: &M::State) -> String {
        self.0.show(state)
    }
}

/// Judges by the general search alone.
pub(super) struct BySearch<'a, M> {
    pub machine: M,
    pub describe: Describe<'a>,
}

impl<T, M: StateMachine<T> + Sync> KeyChecker<T> for BySearch<'_, M> {
    fn decide(&self, key: &Subhistory<T>, budget: &Budget) -> (Method, Finding) {
        (Method::Search, general::decide(&self.machine, &key.ops, budget, self.describe))
    }

    fn replay(&self, key: &Subhistory<T>, order: &[u32]) -> Result<(), String> {
        let mut states = HashSet::from_iter([self.machine.initial()]);
        replay(&key.ops, order, |op| {
            states = states.iter().flat_map(|state| self.machine.step(state, &op.op)).collect();
            !states.is_empty()
        })
    }

    fn confirm(&self, key: &Subhistory<T>, violation: &Violation, budget: &Budget) -> Confirmation {
        let step = |state: &M::State, op: &T| self.machine.step(state, op).into_iter().collect::<Vec<_>>();
        confirm(&key.ops, &violation.witness, self.machine.initial(), step, |_, _| true, |_, _| false, budget)
    }
}
