//! A history's operations, key by key.

use crate::history::{Compact, Datum, Entry, Error, IndexMap, NEVER, Result, Value, brief, key_name, located};
use crate::options::Options;
use std::borrow::Cow;

/// It displays as an explanation cites it, such as `#12`.
#[derive(derive_more::Display)]
#[display("#{}", entry.index)]
pub(super) struct Op<'h> {
    pub position: u32,
    pub entry: &'h Entry,
    pub f: &'h str,
    pub node: Option<&'h str>,
    /// The input and the output are without the key of a `[key value]` pair.
    pub input: Cow<'h, Datum>,
    pub output: Option<Cow<'h, Datum>>,
}

impl Op<'_> {
    /// The invocation's value, or the completion's if the invocation has none.
    pub fn argument(&self) -> &Datum {
        self.output.as_deref().filter(|_| self.input.is_nil()).unwrap_or(&self.input)
    }

    pub fn is_ok(&self, f: &str) -> bool {
        self.f == f && self.entry.is_ok()
    }

    /// When it was known to have taken effect.
    pub fn acknowledged(&self) -> u32 {
        if self.entry.is_ok() { self.entry.ret } else { NEVER }
    }

    /// Cites the operation with its node, if the history names one.
    pub fn located(&self) -> String {
        located(self.entry.index, self.node)
    }

    pub fn input_error(&self, wanted: &str, found: &Datum) -> Error {
        Error::at(self.entry.line as usize, format!("{wanted}, and not {}", in_words(found)))
    }

    /// What it returned, where that is a list. Nil is the empty one.
    pub fn elements(&self) -> Result<Vec<Datum>> {
        let Some(output) = self.output.as_deref().filter(|output| !output.is_nil()) else { return Ok(Vec::new()) };
        output.items().ok_or_else(|| self.input_error(&format!("a {} returns a list", self.f), output))
    }
}

pub(super) fn in_words(value: &Datum) -> String {
    brief(&value.unpack())
}

#[derive(Default)]
pub(super) struct Key<'h> {
    pub name: Option<String>,
    /// The key itself, if values are `[key value]` pairs.
    pub paired: Option<Value>,
    pub ops: Vec<Op<'h>>,
}

fn pair(value: &Datum) -> Option<[Datum; 2]> {
    value.items()?.try_into().ok()
}

/// Nothing else would invoke every read with `[key nil]`, and have one return a pair with that key.
fn looks_paired(history: Compact) -> bool {
    let takes_nothing =
        |&position: &u32| matches!(history.f(position), "read" | "dequeue" | "drain" | "generate" | "acquire");
    let reads = || (0..history.entries.len() as u32).filter(takes_nothing).map(|position| history.entry(position));
    let key = |read: &Entry| pair(&read.input).filter(|[_, value]| value.is_nil()).map(|[key, _]| key);
    let returns_pair = |read: &Entry| read.output().and_then(pair).map(|[key, _]| key) == key(read);
    reads().all(|read| key(read).is_some()) && reads().any(returns_pair)
}

pub(super) fn by_key<'h>(history: Compact<'h>, options: &Options) -> Result<Vec<Key<'h>>> {
    let is_paired = options.independent.unwrap_or_else(|| looks_paired(history));
    let mut by_key = IndexMap::<Option<Datum>, Vec<Op>>::default();
    for (position, entry) in (0..).zip(history.entries) {
        let output = entry.output().map(Cow::Borrowed);
        // Maelstrom's broadcast is a set's add under another name.
        let f = if history.f(position) == "broadcast" { "add" } else { history.f(position) };
        let node = entry.node.map(|node| history.names.nodes.word(node));
        let mut op = Op { position, entry, f, node, input: Cow::Borrowed(&entry.input), output };
        let field = || entry.key.map(|key| history.names.keys[key as usize].clone());
        let key = if is_paired { Some(unpair(&mut op)?) } else { field() };
        by_key.entry(key).or_default().push(op);
    }
    let key = |(key, ops): (Option<Datum>, Vec<Op<'h>>)| {
        let key = key.map(|key| key.unpack());
        Key { name: key.as_ref().map(key_name), paired: key.filter(|_| is_paired), ops }
    };
    let is_wanted = |key: &Key| options.key.is_none() || key.name == options.key;
    let keys: Vec<Key> = by_key.into_iter().map(key).filter(is_wanted).collect();
    match &options.key {
        Some(wanted) if keys.is_empty() => Err(Error::no_key(wanted)),
        _ => Ok(keys),
    }
}

fn unpair(op: &mut Op) -> Result<Datum> {
    let [key, input] =
        pair(&op.input).ok_or_else(|| op.input_error("the value must be a [key value] pair", &op.input))?;
    if let Some(output) = op.output.as_deref().filter(|_| input.is_nil() || op.f == "acquire") {
        let result = pair(output).filter(|[own, _]| *own == key);
        let [_, result] =
            result.ok_or_else(|| op.input_error("the result must be a pair with the same key", output))?;
        op.output = Some(Cow::Owned(result));
    }
    op.input = Cow::Owned(input);
    Ok(key)
}
