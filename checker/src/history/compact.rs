//! A history as it was read. Reads of long lists would take ten times the memory as JSON values.

use super::datum::Datum;
use super::entry::{Entry, Names};
use super::error::Error;
use super::operation::Operation;
use super::whole::History;

/// The entries are in the order of their invocations, so a position here is the same in the [`History`].
#[derive(Clone, Copy)]
pub(crate) struct Compact<'h> {
    pub entries: &'h [Entry],
    pub names: &'h Names,
}

impl<'h> Compact<'h> {
    pub fn f(&self, position: u32) -> &'h str {
        self.names.functions.word(self.entry(position).f)
    }

    pub fn entry(&self, position: u32) -> &'h Entry {
        &self.entries[position as usize]
    }

    /// Names an operation as an explanation does, such as `#12`.
    pub fn cite(&self, position: u32) -> String {
        format!("#{}", self.entry(position).index)
    }

    pub fn input_error(&self, position: u32, reason: impl Into<String>) -> Error {
        Error::at(self.entry(position).line as usize, reason)
    }

    /// Whether the one had certainly taken effect when the other was invoked.
    pub fn ended_before(&self, earlier: u32, later: u32) -> bool {
        let earlier = self.entry(earlier);
        let later = self.entry(later);
        earlier.is_ok() && later.has_invocation() && earlier.ret < later.call
    }
}

impl History {
    pub(crate) fn with_compact<T>(&self, work: impl FnOnce(Compact) -> T) -> T {
        let mut names = Names::default();
        let entries: Vec<Entry> = self.operations.iter().map(|op| entry(op, &mut names)).collect();
        work(Compact { entries: &entries, names: &names })
    }
}

fn entry(op: &Operation, names: &mut Names) -> Entry {
    Entry {
        call: op.call,
        ret: op.ret,
        line: op.line,
        index: op.index,
        process: op.process,
        f: names.functions.number(&op.input.f),
        key: op.input.key.as_deref().map(|key| names.key_number(&Datum::of(key.clone()))),
        node: op.node().map(|node| names.nodes.number(node)),
        input: Datum::of(op.input.value.clone()),
        outcome: op.outcome.map(|output| Datum::of(output.clone())),
        error: op.error().map(Box::from),
        is_final: op.is_final,
        has_set: op.has_set,
    }
}
