//! A history's operations, key by key.

use crate::history::{Datum, Entry, Error, IndexSet, NEVER, Names, Outcome, Result, Value, brief, key_name, located};
use crate::options::Options;
use crate::spool::{Parts, Sequence};
use itertools::Itertools;
use std::borrow::Cow;
use std::hash::BuildHasher;

/// Each class of elements needs a list of its blocks, so past this many the classes grow instead.
const MOST_CLASSES: usize = 1024;

/// It displays as an explanation cites it, such as `#12`.
#[derive(Clone, derive_more::Display)]
#[display("#{}", entry.index)]
pub(super) struct Op<'h> {
    /// Its input and its output are without the key of a `[key value]` pair.
    pub entry: Cow<'h, Entry>,
    pub f: &'h str,
    pub node: Option<&'h str>,
}

impl<'h> Op<'h> {
    pub fn new(entry: Cow<'h, Entry>, names: &'h Names) -> Op<'h> {
        // Maelstrom's broadcast is a set's add under another name.
        let f = Some(names.functions.word(entry.f)).filter(|&f| f != "broadcast").unwrap_or("add");
        Op { f, node: entry.node.map(|node| names.nodes.word(node)), entry }
    }

    /// The invocation's value, or the completion's if the invocation has none.
    pub fn argument(&self) -> &Datum {
        self.entry.output().filter(|_| self.entry.input.is_nil()).unwrap_or(&self.entry.input)
    }

    /// Lets go of its result, which may be long, if it has a copy of its own.
    pub fn without_result(mut self) -> Op<'h> {
        if let Cow::Owned(entry) = &mut self.entry {
            entry.outcome = entry.outcome.map(|_| Datum::Nil);
        }
        self
    }

    pub fn is_unknown(&self, f: &str) -> bool {
        self.f == f && self.entry.outcome == Outcome::Info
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
        let Some(output) = self.entry.output().filter(|output| !output.is_nil()) else { return Ok(Vec::new()) };
        output.items().ok_or_else(|| self.input_error(&format!("a {} returns a list", self.f), output))
    }
}

pub(super) fn in_words(value: &Datum) -> String {
    brief(&value.unpack())
}

/// One key's operations. They may be too many for memory, so a checker takes them in passes.
#[derive(Clone, Copy)]
pub(super) struct Ops<'h>(pub Sequence<'h>);

impl<'h> Ops<'h> {
    pub fn iter(self) -> impl Iterator<Item = Op<'h>> {
        self.0.iter().map(move |entry| Op::new(entry, self.0.held.names))
    }

    /// Splits the elements into classes that fit in memory, and gives what happened to each class: the operations
    /// that put in or took out one of its elements, and every successful read or drain, with only those.
    /// There are so many such `lists`.
    pub fn by_element(self, lists: usize, mut judge: impl FnMut(&[Op]) -> Result<()>) -> Result<()> {
        // Each class has a copy of each list's operation, and those copies may not outweigh the history.
        let affordable = self.0.weight() / (lists.max(1) * size_of::<Entry>());
        let count = self.0.parts_needed().min(affordable).min(MOST_CLASSES);
        if count <= 1 {
            return judge(&self.iter().collect_vec());
        }
        let class_of = |element: &Datum| foldhash::quality::FixedState::default().hash_one(element) as usize % count;
        let mut classes = Parts::of(self.0);
        for op in self.iter() {
            if op.is_ok("read") || op.is_ok("drain") {
                let mut lists = vec![Vec::new(); count];
                op.elements()?.into_iter().for_each(|element| lists[class_of(&element)].push(element));
                let blank = Entry { outcome: Outcome::Info, ..op.entry.into_owned() };
                for (class, list) in lists.iter().enumerate() {
                    classes.push(class, Entry { outcome: Outcome::Ok(Datum::of_items(list)), ..blank.clone() });
                }
                continue;
            }
            let element = match op.f {
                "add" | "enqueue" => Some(op.argument()),
                f => op.entry.output().filter(|output| f == "generate" || !output.is_nil()),
            };
            if let Some(class) = element.map(class_of) {
                classes.push(class, op.entry.into_owned());
            }
        }
        classes.each(|_, class| judge(&Ops(class).iter().collect_vec()))
    }
}

#[derive(Default)]
pub(super) struct Key {
    pub name: Option<String>,
    /// The key itself, if values are `[key value]` pairs.
    pub paired: Option<Value>,
}

fn pair(value: &Datum) -> Option<[Datum; 2]> {
    value.items()?.try_into().ok()
}

/// Nothing else would invoke every read with `[key nil]`, and have one return a pair with that key.
fn looks_paired(all: Ops) -> bool {
    let reads = || all.iter().filter(|op| matches!(op.f, "read" | "dequeue" | "drain" | "generate" | "acquire"));
    let key = |read: &Op| pair(&read.entry.input).filter(|[_, value]| value.is_nil()).map(|[key, _]| key);
    let returns_pair = |read: Op| read.entry.output().and_then(pair).map(|[key, _]| key) == key(&read);
    reads().all(|read| key(&read).is_some()) && reads().any(returns_pair)
}

/// Gives the wanted keys in the order of their first operations.
pub(super) fn by_key(
    history: Sequence,
    options: &Options,
    mut judge: impl FnMut(Key, Ops) -> Result<()>,
) -> Result<()> {
    let (all, names) = (Ops(history), history.held.names);
    let is_paired = options.independent.unwrap_or_else(|| looks_paired(all));
    if !is_paired && names.keys.is_empty() && options.key.is_none() && history.counts().total() > 0 {
        return judge(Key::default(), all);
    }
    let (mut keys, mut parts) = (IndexSet::<Option<Datum>>::default(), Parts::of(history));
    for mut op in all.iter() {
        let key =
            if is_paired { Some(unpair(&mut op)?) } else { op.entry.key.map(|key| names.keys[key as usize].clone()) };
        let is_wanted = |wanted: &String| key.as_ref().is_some_and(|key| key_name(&key.unpack()) == *wanted);
        if options.key.as_ref().is_none_or(is_wanted) {
            let mut entry = op.entry.into_owned();
            if options.key.is_some() {
                entry.unshare();
            }
            parts.push(keys.insert_full(key).0, entry);
        }
    }
    if let Some(wanted) = options.key.as_ref().filter(|_| keys.is_empty()) {
        return Err(Error::no_key(wanted));
    }
    parts.each(|number, ops| {
        let key = keys[number].as_ref().map(Datum::unpack);
        judge(Key { name: key.as_ref().map(key_name), paired: key.filter(|_| is_paired) }, Ops(ops))
    })
}

/// Takes the key out of the operation's values.
pub(super) fn unpair(op: &mut Op) -> Result<Datum> {
    let whole = &op.entry.input;
    let [key, input] = pair(whole).ok_or_else(|| op.input_error("the value must be a [key value] pair", whole))?;
    if let Some(output) = op.entry.output().filter(|_| input.is_nil() || op.f == "acquire") {
        let result = pair(output).filter(|[own, _]| *own == key);
        let [_, result] =
            result.ok_or_else(|| op.input_error("the result must be a pair with the same key", output))?;
        op.entry.to_mut().outcome = Outcome::Ok(result);
    }
    op.entry.to_mut().input = input;
    Ok(key)
}
