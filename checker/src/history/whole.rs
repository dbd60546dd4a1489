//! A whole history, and the small parts of it that show an anomaly.

use super::disagreement::Disagreement;
use super::entry::{Compact, Entry, Names};
use super::error::Result;
use super::operation::{Call, NEVER, Operation, Outcome};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The `f` of the annotation in which a witness says how its values are to be read.
pub(crate) const READING: &str = "read-values-as";

/// Operations in the order of their invocations. Make one with [`History::read`],
/// [`History::parse`] or a [`Recorder`](crate::Recorder).
#[derive(Clone, Debug)]
pub struct History<I = Call, O = Value> {
    pub(crate) operations: Vec<Operation<I, O>>,
    pub(crate) annotations: Vec<Annotation>,
    pub(crate) warnings: Vec<String>,
    pub(crate) conventions: Conventions,
    /// Where times are too coarse to order the operations exactly, `operations` allows too many orders. This is the
    /// history with those ties broken, which allows too few.
    pub(crate) tie_break: Option<Box<History<I, O>>>,
    /// The same history in the order of its times, where that is not the order of its lines.
    pub(crate) by_time: Option<Box<(Disagreement, History<I, O>)>>,
    /// Why some events of the file are known to be missing, as after a crash.
    pub(crate) gap: Option<String>,
}

/// What was learned about the recorder's ways.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Conventions {
    /// Whether values are `[key value]` pairs, if the file says.
    pub independent: Option<bool>,
    /// Some write was invoked with nil in place of what its completion holds.
    pub fills_in_values: bool,
    pub by_time: bool,
    /// Whether a register's `""` is nil, where this is a part of a history whose start has shown that.
    pub empty_is_nil: Option<bool>,
}

/// An event that is no client's, such as the start of a fault.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Annotation {
    /// Its position among all events, from 0, as in [`Operation::interval`].
    pub position: usize,
    /// Its process, such as `nemesis`. This is empty if the event names none.
    pub process: String,
    /// Its function, such as `start-partition`.
    pub f: String,
    /// The event's `value`.
    pub value: Value,
}

/// A choice of operations, for [`History::witness`]. Each is known by the position of its invocation among the events,
/// which is the same in every part of a history.
#[derive(Clone, Debug, Default)]
pub struct Witness {
    /// Each operation, and whether its completion is kept.
    pub(crate) ops: Vec<(u32, bool)>,
    /// The operations that the anomaly names.
    pub(crate) named: Vec<u32>,
    /// Whether values are `[key value]` pairs, if these few operations would not show it.
    pub(crate) independent: Option<bool>,
    /// This has an item for each of `ops`, or is empty.
    pub(crate) trimmed: Vec<Trimmed>,
}

/// An operation's values without what it read from operations that a witness leaves out.
#[derive(Clone, Debug)]
pub(crate) struct Trimmed {
    pub input: Value,
    pub outcome: Outcome<Value>,
}

impl Witness {
    /// A witness for an anomaly of your own, with these operations, which are in order.
    pub fn keeping<'h>(ops: impl IntoIterator<Item = &'h Operation>) -> Witness {
        Witness { ops: ops.into_iter().map(|op| (op.call, true)).collect(), ..Witness::default() }
    }

    pub(crate) fn calls(&self) -> impl Iterator<Item = u32> {
        self.ops.iter().map(|&(call, _)| call)
    }
}

impl<I, O> Default for History<I, O> {
    fn default() -> Self {
        History {
            operations: Vec::new(),
            annotations: Vec::new(),
            warnings: Vec::new(),
            conventions: Conventions::default(),
            tie_break: None,
            by_time: None,
            gap: None,
        }
    }
}

impl<I, O> History<I, O> {
    /// The clients' operations.
    pub fn operations(&self) -> &[Operation<I, O>] {
        &self.operations
    }

    /// The other events, such as the nemesis's. No verdict rests on them.
    pub fn annotations(&self) -> &[Annotation] {
        &self.annotations
    }

    /// What was odd about the file, such as a last line cut short.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Turns inputs and outputs into a model's own types. An error is given the invocation's line.
    pub fn decode<J, P>(
        &self,
        input: impl Fn(&I) -> Result<J, String>,
        output: impl Fn(&J, &O) -> Result<P, String>,
    ) -> Result<History<J, P>> {
        self.try_map(&|op| {
            let input = input(&op.input).map_err(|reason| op.input_error(reason))?;
            let result = op.output().map(|result| output(&input, result)).transpose();
            let otherwise = if op.failed() { Outcome::Fail } else { Outcome::Info };
            let outcome = result.map_err(|reason| op.input_error(reason))?.map_or(otherwise, Outcome::Ok);
            let Operation { process, index, line, call, ret, is_final, has_set, .. } = *op;
            let detail = op.detail.clone();
            Ok(Operation { input, outcome, process, index, line, call, ret, detail, is_final, has_set })
        })
    }

    /// Changes every operation, in each of the orders that the history may have.
    pub(crate) fn try_map<J, P>(
        &self,
        change: &impl Fn(&Operation<I, O>) -> Result<Operation<J, P>>,
    ) -> Result<History<J, P>> {
        let by_time = |(disagreement, history): &(Disagreement, Self)| {
            history.try_map(change).map(|history| Box::new((*disagreement, history)))
        };
        Ok(History {
            operations: self.operations.iter().map(change).collect::<Result<_, _>>()?,
            annotations: self.annotations.clone(),
            warnings: self.warnings.clone(),
            conventions: self.conventions,
            tie_break: self.tie_break.as_deref().map(|history| history.try_map(change)).transpose()?.map(Box::new),
            by_time: self.by_time.as_deref().map(by_time).transpose()?,
            gap: self.gap.clone(),
        })
    }
}

impl History {
    pub(crate) fn invoked_at(&self, call: u32) -> Option<&Operation> {
        self.operations.binary_search_by_key(&call, |op| op.call).ok().map(|position| &self.operations[position])
    }

    /// Names the operation at a position as an explanation does, such as `#12 (write 3)`.
    pub(crate) fn describe(&self, position: u32) -> String {
        let op = &self.operations[position as usize];
        format!("#{} ({})", op.index, op.summary())
    }

    pub(crate) fn with_compact<T>(&self, work: impl FnOnce(Compact) -> T) -> T {
        let mut names = Names::default();
        let entries: Vec<Entry> = self.operations.iter().map(|op| names.pack(op)).collect();
        work(Compact { entries: &entries, names: &names })
    }

    /// The witness of an anomaly that was found in this history, as a history of its own.
    ///
    /// An operation whose completion does not matter is left open. Reads of lists and sets keep only the elements
    /// that matter, since they would otherwise hold elements that nobody in the witness wrote.
    pub fn witness(&self, witness: &Witness) -> History {
        let pick = |&(call, completed): &(u32, bool)| {
            let op = self.invoked_at(call)?.clone();
            Some(if completed { op } else { Operation { outcome: Outcome::Info, ret: NEVER, ..op } })
        };
        let mut operations: Vec<Operation> = witness.ops.iter().filter_map(pick).collect();
        for (op, trimmed) in operations.iter_mut().zip(&witness.trimmed) {
            (op.input.value, op.outcome) = (trimmed.input.clone(), trimmed.outcome.clone());
        }
        let conventions = Conventions { independent: witness.independent, fills_in_values: false, ..self.conventions };
        History { operations, conventions, ..History::default() }
    }
}
