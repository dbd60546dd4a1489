//! Operations in the compact form in which they are read, held and spooled.

use super::IndexSet;
use super::datum::Datum;
use super::error::Error;
use super::log_fields::LogFields;
use super::operation::{Call, Detail, NEVER, Operation, Outcome};
use foldhash::HashMap;
use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::sync::Arc;

/// The built-in models' functions, which [`Names`] gives these numbers.
pub(crate) const FUNCTIONS: [&str; 12] =
    ["read", "write", "cas", "get", "put", "append", "delete", "txn", "acquire", "release", "send", "poll"];

/// Fewer entries are not worth waking a thread for.
const UNPACKED_AT_ONCE: usize = 20_000;

/// An [`Operation`] whose function, key and node are numbers in [`Names`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub call: u32,
    pub ret: u32,
    pub line: u32,
    pub index: u64,
    pub process: i64,
    pub f: u32,
    pub key: Option<u32>,
    pub node: Option<u32>,
    pub input: Datum,
    pub outcome: Outcome<Datum>,
    /// Its invocation or its completion is marked as a final read.
    pub is_final: bool,
    /// Its completion's value is or holds an EDN set. Sets are kept as sorted lists, whose order means nothing.
    pub has_set: bool,
    pub rare: Option<Box<Rare>>,
}

// Reading a long history is mostly moving these through the caches.
const _: () = assert!(size_of::<Entry>() == 96);

/// What few entries have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rare {
    error: Option<Box<str>>,
    log: Option<Box<LogFields>>,
}

impl Rare {
    pub fn of(error: Option<&str>, log: Option<Box<LogFields>>) -> Option<Box<Rare>> {
        (error.is_some() || log.is_some()).then(|| Box::new(Rare { error: error.map(Box::from), log }))
    }
}

impl Entry {
    pub const READ: u32 = 0;
    pub const WRITE: u32 = 1;
    pub const CAS: u32 = 2;
    pub const TXN: u32 = 7;

    pub fn is_open(&self) -> bool {
        self.ret == NEVER
    }

    pub fn is_ok(&self) -> bool {
        matches!(self.outcome, Outcome::Ok(_))
    }

    pub fn failed(&self) -> bool {
        self.outcome == Outcome::Fail
    }

    pub fn output(&self) -> Option<&Datum> {
        self.outcome.output()
    }

    pub fn error(&self) -> Option<&str> {
        self.rare.as_ref()?.error.as_deref()
    }

    pub fn log_fields(&self) -> Option<&LogFields> {
        self.rare.as_ref()?.log.as_deref()
    }

    /// A history of transactions may list only their completions.
    pub fn has_invocation(&self) -> bool {
        self.call != self.ret
    }

    pub fn unshare(&mut self) {
        self.input.unshare();
        if let Outcome::Ok(output) = &mut self.outcome {
            output.unshare();
        }
    }

    /// The bytes that it takes in memory.
    #[inline(always)]
    pub fn weight(&self) -> usize {
        let output = self.output().map_or(0, Datum::weight);
        size_of::<Entry>()
            + self.input.weight()
            + output
            + self.error().map_or(0, |error| size_of::<Rare>() + error.len())
    }
}

/// Sorts entries into the order of their invocations.
pub(crate) fn in_order<'e>(entries: impl IntoIterator<Item = &'e Entry>) -> Vec<&'e Entry> {
    // The stable sort is the quicker on runs that are in order already.
    entries.into_iter().sorted_by_key(|entry| entry.call).collect()
}

/// Numbers each distinct text in the order in which they come.
#[derive(Clone, Default)]
pub(crate) struct Interner(IndexSet<Box<str>>);

impl Interner {
    pub fn number(&mut self, word: &str) -> u32 {
        self.0.get_index_of(word).unwrap_or_else(|| self.0.insert_full(word.into()).0) as u32
    }

    pub fn word(&self, number: u32) -> &str {
        &self.0[number as usize]
    }

    pub fn contains(&self, word: &str) -> bool {
        self.0.contains(word)
    }

    pub fn find(&self, word: &str) -> Option<u32> {
        self.0.get_index_of(word).map(|number| number as u32)
    }
}

/// The functions, nodes and keys that entries refer to by number.
#[derive(Clone)]
pub(crate) struct Names {
    pub functions: Interner,
    pub nodes: Interner,
    pub keys: IndexSet<Datum>,
}

impl Default for Names {
    fn default() -> Names {
        let functions = Interner(FUNCTIONS.into_iter().map(Box::from).collect());
        Names { functions, nodes: Interner::default(), keys: IndexSet::default() }
    }
}

impl Names {
    pub fn key_number(&mut self, key: &Datum) -> u32 {
        // A clone of a list would keep all of the buffer that it shares.
        self.keys.get_index_of(key).unwrap_or_else(|| self.keys.insert_full(Datum::of(key.unpack())).0) as u32
    }

    pub fn pack(&mut self, op: &Operation) -> Entry {
        let Operation { process, index, line, call, ret, is_final, has_set, .. } = *op;
        let f = self.functions.number(&op.input.f);
        let key = op.input.key.as_deref().map(|key| self.key_number(&Datum::of(key.clone())));
        let node = op.node().map(|node| self.nodes.number(node));
        let (input, outcome) = (Datum::of(op.input.value.clone()), op.outcome.map(|output| Datum::of(output.clone())));
        let rare = Rare::of(op.error(), op.log_fields().cloned().map(Box::new));
        Entry { call, ret, line, index, process, f, key, node, input, outcome, is_final, has_set, rare }
    }

    pub fn operations<'e>(&self, entries: impl IntoIterator<Item = &'e Entry>) -> Vec<Operation> {
        let mut unpacker = self.unpacker();
        entries.into_iter().map(|entry| unpacker.unpack(entry)).collect()
    }

    /// The same for a whole history, on several threads.
    pub fn all_operations(&self, entries: Vec<Entry>) -> Vec<Operation> {
        if entries.len() < UNPACKED_AT_ONCE {
            return self.operations(&entries);
        }
        let entries = entries.into_par_iter().with_min_len(UNPACKED_AT_ONCE / 2);
        entries.map_init(|| self.unpacker(), |unpacker, entry| unpacker.unpack(&entry)).collect()
    }

    pub fn unpacker(&self) -> Unpacker<'_> {
        Unpacker { names: self, functions: HashMap::default(), keys: HashMap::default(), nodes: HashMap::default() }
    }
}

/// Makes operations that share their names. Threads that shared them too would contend for the counts.
pub(crate) struct Unpacker<'n> {
    names: &'n Names,
    functions: HashMap<u32, Arc<str>>,
    keys: HashMap<u32, Arc<Value>>,
    nodes: HashMap<u32, Arc<Detail>>,
}

impl Unpacker<'_> {
    pub fn unpack(&mut self, entry: &Entry) -> Operation {
        let names = self.names;
        let f = self.functions.entry(entry.f).or_insert_with(|| names.functions.word(entry.f).into()).clone();
        let key = entry
            .key
            .map(|key| self.keys.entry(key).or_insert_with(|| Arc::new(names.keys[key as usize].unpack())).clone());
        let node = |number| Box::from(names.nodes.word(number));
        let detail = |error, log| Arc::new(Detail { node: entry.node.map(node), error, log });
        let detail = match entry.rare.as_deref().cloned() {
            Some(Rare { error, log }) => Some(detail(error, log)),
            None => entry.node.map(|number| self.nodes.entry(number).or_insert_with(|| detail(None, None)).clone()),
        };
        let outcome = entry.outcome.map(Datum::unpack);
        let input = Call { f, key, value: entry.input.unpack() };
        let Entry { process, index, line, call, ret, is_final, has_set, .. } = *entry;
        Operation { input, outcome, process, index, line, call, ret, detail, is_final, has_set }
    }
}

/// A history as it was read. Reads of long lists would take ten times the memory as JSON values.
///
/// The entries are in the order of their invocations, so a position here is the same in a `History`.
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
        let (earlier, later) = (self.entry(earlier), self.entry(later));
        earlier.is_ok() && later.has_invocation() && earlier.ret < later.call
    }
}
