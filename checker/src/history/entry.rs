//! Operations in the compact form in which they are read, held and spooled.

use super::datum::Datum;
use super::operation::{Call, Detail, NEVER, Operation, Outcome};
use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::sync::Arc;

/// The built-in models' functions, which [`Names`] gives these numbers.
pub(crate) const FUNCTIONS: [&str; 10] =
    ["read", "write", "cas", "get", "put", "append", "delete", "txn", "acquire", "release"];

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
    pub error: Option<Box<str>>,
    /// Its invocation or its completion is marked as a final read.
    pub is_final: bool,
    /// Its completion's value is or holds an EDN set. Sets are kept as sorted lists, whose order means nothing.
    pub has_set: bool,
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

    /// A history of transactions may list only their completions.
    pub fn has_invocation(&self) -> bool {
        self.call != self.ret
    }

    /// The bytes that it takes in memory.
    pub fn weight(&self) -> usize {
        let output = self.output().map_or(0, Datum::weight);
        size_of::<Entry>() + self.input.weight() + output + self.error.as_deref().map_or(0, str::len)
    }
}

/// Sorts entries into the order of their invocations.
pub(crate) fn in_order<'e>(entries: impl IntoIterator<Item = &'e Entry>) -> Vec<&'e Entry> {
    let mut entries: Vec<&Entry> = entries.into_iter().collect();
    // The stable sort is the quicker on runs that are in order already.
    entries.sort_by_key(|entry| entry.call);
    entries
}

/// Numbers each distinct text in the order in which they come.
#[derive(Clone, Default)]
pub(crate) struct Interner(IndexSet<Box<str>, RandomState>);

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
}

/// The functions, nodes and keys that entries refer to by number.
#[derive(Clone)]
pub(crate) struct Names {
    pub functions: Interner,
    pub nodes: Interner,
    pub keys: IndexSet<Datum, RandomState>,
}

impl Default for Names {
    fn default() -> Names {
        let functions = Interner(FUNCTIONS.into_iter().map(Box::from).collect());
        Names { functions, nodes: Interner::default(), keys: IndexSet::default() }
    }
}

impl Names {
    pub fn key_number(&mut self, key: &Datum) -> u32 {
        self.keys.get_index_of(key).unwrap_or_else(|| self.keys.insert_full(key.clone()).0) as u32
    }

    pub fn operations<'e>(&self, entries: impl IntoIterator<Item = &'e Entry>) -> Vec<Operation> {
        let mut unpacker = self.unpacker();
        entries.into_iter().map(|entry| unpacker.unpack(entry)).collect()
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
        let own_detail = || Arc::new(Detail { node: entry.node.map(node), error: entry.error.clone() });
        let detail = match entry.error {
            Some(_) => Some(own_detail()),
            None => entry.node.map(|number| self.nodes.entry(number).or_insert_with(own_detail).clone()),
        };
        let outcome = entry.outcome.map(Datum::unpack);
        let input = Call { f, key, value: entry.input.unpack() };
        let Entry { process, index, line, call, ret, is_final, has_set, .. } = *entry;
        Operation { input, outcome, process, index, line, call, ret, detail, is_final, has_set }
    }
}
