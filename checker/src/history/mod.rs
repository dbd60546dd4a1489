//! Histories: operations, each with the interval in which it ran.

mod builder;
mod call;
mod recorder;

pub(crate) use builder::{Builder, Event, EventType};
pub use call::Call;
pub(crate) use call::brief;
pub use recorder::{Pending, Recorder};

use crate::{Counts, Error, Witness};
use serde_json::Value;

/// The completion of an operation that has none.
pub(crate) const NEVER: u32 = u32::MAX;

/// How an operation ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome<O> {
    /// It took effect once, between its invocation and its completion.
    Ok(O),
    /// It did not take effect. It says nothing about the state, even if it is a failed `cas`.
    Fail,
    /// It takes effect at any moment after its invocation, or never. A timeout is this.
    Info,
}

/// An invocation and its completion.
#[derive(Clone, Debug)]
pub struct Operation<I = Call, O = Value> {
    /// What was asked.
    pub input: I,
    /// What came of it.
    pub outcome: Outcome<O>,
    /// The client that asked.
    pub process: i64,
    /// The invocation's own `index`, or if it has none its position among the events, from 0.
    pub index: u64,
    pub(crate) line: u32,
    /// Positions among the events, from 1. Real time is nothing but this order.
    pub(crate) call: u32,
    pub(crate) ret: u32,
}

impl<I, O> Operation<I, O> {
    /// The positions among all events, from 0, of the invocation and of the completion.
    pub fn interval(&self) -> (usize, Option<usize>) {
        (self.call as usize - 1, (self.ret != NEVER).then(|| self.ret as usize - 1))
    }

    /// The result, if the operation succeeded.
    pub fn output(&self) -> Option<&O> {
        if let Outcome::Ok(output) = &self.outcome { Some(output) } else { None }
    }

    pub(crate) fn failed(&self) -> bool {
        matches!(self.outcome, Outcome::Fail)
    }

    pub(crate) fn error(&self, reason: impl Into<String>) -> Error {
        Error::at(self.line as usize, reason)
    }
}

/// Operations in the order of their invocations. Make one with [`History::read`],
/// [`History::parse`] or a [`Recorder`].
#[derive(Clone, Debug)]
pub struct History<I = Call, O = Value> {
    pub(crate) operations: Vec<Operation<I, O>>,
    pub(crate) warnings: Vec<String>,
}

impl<I, O> History<I, O> {
    /// The clients' operations. Annotations, such as the nemesis's events, are left out.
    pub fn operations(&self) -> &[Operation<I, O>] {
        &self.operations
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
            let input = input(&op.input).map_err(|reason| op.error(reason))?;
            let outcome = match &op.outcome {
                Outcome::Ok(result) => Outcome::Ok(output(&input, result).map_err(|reason| op.error(reason))?),
                Outcome::Fail => Outcome::Fail,
                Outcome::Info => Outcome::Info,
            };
            Ok(Operation {
                input,
                outcome,
                process: op.process,
                index: op.index,
                line: op.line,
                call: op.call,
                ret: op.ret,
            })
        };
        Ok(History {
            operations: self.operations.iter().map(decode).collect::<Result<_, _>>()?,
            warnings: self.warnings.clone(),
        })
    }
}

impl<I: Clone, O: Clone> History<I, O> {
    /// The witness of an anomaly that was found in this history, as a history of its own. An
    /// operation whose completion does not matter is left open.
    pub fn excerpt(&self, witness: &Witness) -> History<I, O> {
        let pick = |&(position, completed): &(u32, bool)| {
            let op = self.operations.get(position as usize)?.clone();
            Some(if completed { op } else { Operation { outcome: Outcome::Info, ret: NEVER, ..op } })
        };
        History { operations: witness.ops.iter().filter_map(pick).collect(), warnings: Vec::new() }
    }
}

impl Counts {
    pub(crate) fn merge(&mut self, other: Counts) {
        *self = Counts { ok: self.ok + other.ok, fail: self.fail + other.fail, info: self.info + other.info };
    }
    pub(crate) fn add<O>(&mut self, outcome: &Outcome<O>) {
        match outcome {
            Outcome::Ok(_) => self.ok += 1,
            Outcome::Fail => self.fail += 1,
            Outcome::Info => self.info += 1,
        }
    }
}

/// An operation of one key, in the form that a method works on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Timed<T> {
    /// Its position in the history.
    pub id: u32,
    pub call: u32,
    /// [`NEVER`] unless it succeeded.
    pub ret: u32,
    pub op: T,
}

impl<T> Timed<T> {
    pub fn new<I, O>(id: usize, of: &Operation<I, O>, op: T) -> Timed<T> {
        Timed { id: id as u32, call: of.call, ret: if of.output().is_some() { of.ret } else { NEVER }, op }
    }

    pub fn is_ok(&self) -> bool {
        self.ret != NEVER
    }

    pub fn with<U>(&self, op: U) -> Timed<U> {
        Timed { id: self.id, call: self.call, ret: self.ret, op }
    }
}
