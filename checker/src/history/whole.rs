//! A whole history, and the small parts of it that show an anomaly.

use super::call::Call;
use super::disagreement::Disagreement;
use super::operation::{NEVER, Operation, Outcome};
use crate::Error;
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
    pub(crate) reading: Reading,
    /// Where times are too coarse to order the operations exactly, `operations` allows too much,
    /// and this too little.
    pub(crate) tie_break: Option<Vec<Operation<I, O>>>,
    /// The same history in the order of its times, where that is not the order of its lines.
    pub(crate) by_time: Option<Box<(Disagreement, History<I, O>)>>,
    /// Why some events of the file are known to be missing, as after a crash.
    pub(crate) gap: Option<String>,
}

/// What was learned about the recorder's ways.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Reading {
    /// Whether values are `[key value]` pairs, if the file says.
    pub independent: Option<bool>,
    /// Some write was invoked with nil in place of what its completion holds.
    pub fills_in_values: bool,
    pub by_time: bool,
    /// Whether a register's `""` is nil, where this is a part of a history whose start has shown that.
    pub empty_is_nil: Option<bool>,
}

/// An event that is no client's, such as the start of a fault.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Annotation {
    /// Among all events, from 0, as in [`Operation::interval`].
    pub position: usize,
    /// Such as `nemesis`. It is empty if the event names none.
    pub process: String,
    /// Such as `start-partition`.
    pub f: String,
    /// The event's `value`.
    pub value: Value,
}

/// A choice of operations, for [`History::witness`].
#[derive(Clone, Debug, Default)]
pub struct Witness {
    /// Each operation's position, and whether its completion is kept.
    pub(crate) ops: Vec<(u32, bool)>,
    /// Whether values are `[key value]` pairs, if these few operations would not show it.
    pub(crate) independent: Option<bool>,
    /// For each of `ops`, or for none of them.
    pub(crate) trimmed: Vec<Trimmed>,
}

/// An operation's values without what it read from operations that a witness leaves out.
#[derive(Clone, Debug)]
pub(crate) struct Trimmed {
    pub input: Value,
    /// `None` unless it succeeded.
    pub output: Option<Value>,
}

impl Witness {
    /// For an anomaly of your own: the operations at these positions, in order.
    pub fn keeping(positions: impl IntoIterator<Item = usize>) -> Witness {
        Witness { ops: positions.into_iter().map(|position| (position as u32, true)).collect(), ..Witness::default() }
    }
}

impl<I, O> Default for History<I, O> {
    fn default() -> Self {
        History {
            operations: Vec::new(),
            annotations: Vec::new(),
            warnings: Vec::new(),
            reading: Reading::default(),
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
    ) -> Result<History<J, P>, Error> {
        let decode = |op: &Operation<I, O>| {
            let input = input(&op.input).map_err(|reason| op.refusal(reason))?;
            let outcome = match &op.outcome {
                Outcome::Ok(result) => Outcome::Ok(output(&input, result).map_err(|reason| op.refusal(reason))?),
                Outcome::Fail => Outcome::Fail,
                Outcome::Info => Outcome::Info,
            };
            let Operation { process, index, line, call, ret, is_final, has_set, .. } = *op;
            Ok(Operation {
                input,
                outcome,
                process,
                index,
                line,
                call,
                ret,
                detail: op.detail.clone(),
                is_final,
                has_set,
            })
        };
        let decode_all = |ops: &[Operation<I, O>]| ops.iter().map(decode).collect::<Result<Vec<_>, Error>>();
        let decode_order = |history: &History<I, O>| {
            Ok::<_, Error>(History {
                operations: decode_all(&history.operations)?,
                annotations: history.annotations.clone(),
                warnings: history.warnings.clone(),
                reading: history.reading,
                tie_break: history.tie_break.as_deref().map(decode_all).transpose()?,
                by_time: None,
                gap: history.gap.clone(),
            })
        };
        let mut decoded = decode_order(self)?;
        if let Some((disagreement, by_time)) = self.by_time.as_deref() {
            decoded.by_time = Some(Box::new((*disagreement, decode_order(by_time)?)));
        }
        Ok(decoded)
    }
}

impl History {
    /// A copy in which each operation may have another input or outcome, as a built-in model needs them.
    pub(crate) fn edited(&self, edit: impl Fn(&mut Operation)) -> History {
        let mut edited = self.clone();
        let edit_order = |history: &mut History| {
            history.operations.iter_mut().chain(history.tie_break.iter_mut().flatten()).for_each(&edit);
        };
        edit_order(&mut edited);
        edited.by_time.iter_mut().for_each(|by_time| edit_order(&mut by_time.1));
        edited
    }

    /// The witness of an anomaly that was found in this history, as a history of its own.
    ///
    /// An operation whose completion does not matter is left open. Reads of lists and sets keep only the elements
    /// that matter, since they would otherwise hold elements that nobody in the witness wrote.
    pub fn witness(&self, witness: &Witness) -> History {
        let pick = |&(position, completed): &(u32, bool)| {
            let op = self.operations.get(position as usize)?.clone();
            Some(if completed { op } else { Operation { outcome: Outcome::Info, ret: NEVER, ..op } })
        };
        let mut operations: Vec<Operation> = witness.ops.iter().filter_map(pick).collect();
        for (op, trimmed) in operations.iter_mut().zip(&witness.trimmed) {
            op.input.value = trimmed.input.clone();
            if let Some(output) = &trimmed.output {
                op.outcome = Outcome::Ok(output.clone());
            }
        }
        let reading = Reading { independent: witness.independent, fills_in_values: false, ..self.reading };
        History { operations, reading, ..History::default() }
    }
}
