//! Operations in the compact form in which they are read, held and spooled.

use super::call::Call;
use super::operation::{Detail, NEVER, Operation, Outcome};
use super::packed::Packed;
use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// An [`Operation`] whose function, key and node are numbers in [`Names`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub call: u32,
    pub ret: u32,
    pub line: u32,
    pub index: u64,
    pub process: i64,
    pub f: u32,
    pub key: Option<u32>,
    pub node: Option<u32>,
    pub input: Packed,
    pub end: End,
    pub error: Option<Box<str>>,
}

/// As [`Outcome`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum End {
    Ok(Packed),
    Fail,
    Info,
}

impl Entry {
    pub fn is_open(&self) -> bool {
        self.ret == NEVER
    }

    /// The bytes that it takes in memory.
    pub fn weight(&self) -> usize {
        let output = if let End::Ok(output) = &self.end { output.weight() } else { 0 };
        size_of::<Entry>() + self.input.weight() + output + self.error.as_deref().map_or(0, str::len)
    }
}

/// In the order of their invocations.
pub(crate) fn in_order<'e>(entries: impl IntoIterator<Item = &'e Entry>) -> Vec<&'e Entry> {
    let mut calls: Vec<(u32, &Entry)> = entries.into_iter().map(|entry| (entry.call, entry)).collect();
    calls.sort_unstable_by_key(|&(call, _)| call);
    calls.into_iter().map(|(_, entry)| entry).collect()
}

/// Numbers each distinct text in the order in which they come.
#[derive(Clone, Default)]
pub(crate) struct Words(IndexSet<Box<str>, RandomState>);

impl Words {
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

/// What many operations share.
#[derive(Clone, Default)]
pub(crate) struct Names {
    pub functions: Words,
    pub nodes: Words,
    pub keys: IndexSet<Packed, RandomState>,
}

impl Names {
    pub fn operations<'e>(&self, entries: impl IntoIterator<Item = &'e Entry>) -> Vec<Operation> {
        // Each call has its own, since threads that shared them would contend for the counts.
        let mut functions = HashMap::<u32, Arc<str>>::default();
        let mut keys = HashMap::default();
        let mut nodes = HashMap::default();
        let node = |number| Box::from(self.nodes.word(number));
        let operation = |entry: &Entry| {
            let f = functions.entry(entry.f).or_insert_with(|| self.functions.word(entry.f).into()).clone();
            let key = entry
                .key
                .map(|key| keys.entry(key).or_insert_with(|| Arc::new(self.keys[key as usize].unpack())).clone());
            let own_detail = || Arc::new(Detail { node: entry.node.map(node), error: entry.error.clone() });
            let detail = match entry.error {
                Some(_) => Some(own_detail()),
                None => entry.node.map(|number| nodes.entry(number).or_insert_with(own_detail).clone()),
            };
            let outcome = match &entry.end {
                End::Ok(output) => Outcome::Ok(output.unpack()),
                End::Fail => Outcome::Fail,
                End::Info => Outcome::Info,
            };
            let input = Call { f, key, value: entry.input.unpack() };
            let Entry { process, index, line, call, ret, .. } = *entry;
            Operation { input, outcome, process, index, line, call, ret, detail }
        };
        entries.into_iter().map(operation).collect()
    }
}
