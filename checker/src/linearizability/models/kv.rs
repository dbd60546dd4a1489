//! The `kv` model.

use super::keys::Keys;
use super::pairs::View;
use super::register;
use crate::history::{Error, History, NEVER, Result, Value, brief};
use crate::linearizability::confirm::{Confirmation, confirm};
use crate::linearizability::datatype::{Kv, KvOp, Register, RegisterOp, Tokens, Versioned};
use crate::linearizability::decision::KeyChecker;
use crate::linearizability::diagnosis::{self, Case};
use crate::linearizability::replay::replay;
use crate::linearizability::subhistory::{Describe, Finding, Subhistory, Timed, Violation};
use crate::linearizability::{graph, search};
use crate::options::{Budget, NilReads, Options};
use crate::report::{Method, Report, initial_value_advice};
use foldhash::HashMap;

struct KvChecker<'a> {
    kv: Kv<'a>,
    history: &'a History,
    always_search: bool,
}

fn text(value: &Value) -> Result<&str, String> {
    value.as_str().ok_or_else(|| format!("the kv model's values are strings, and {} is not one", brief(value)))
}

fn text_or_missing(value: &Value) -> Result<&str, String> {
    if value.is_null() { Ok("") } else { text(value) }
}

fn lower<'h>(view: &View<'h>, options: &Options) -> Result<Option<KvOp<'h>>, String> {
    Ok(match (view.f, view.output) {
        ("put" | "append" | "cas", _) if view.has_failed && view.input.is_null() => None,
        ("put", _) => Some(KvOp::Put(text(view.input)?)),
        ("append", _) => Some(KvOp::Append(text(view.input)?)),
        ("delete", _) if view.found_nothing() => Some(KvOp::Get("")),
        ("delete", _) => Some(KvOp::DELETE),
        ("cas", _) => {
            view.not_refused()?;
            let (old, new) = view.swap.ok_or_else(|| format!("cas takes [old new], and not {}", brief(view.input)))?;
            Some(KvOp::Cas { old: text_or_missing(old)?, new: text(new)? })
        }
        (_, Some(Value::Null)) if options.nil_reads == NilReads::Unknown => None,
        (_, output) => output.map(text_or_missing).transpose()?.map(KvOp::Get),
    })
}

/// Refuses what [`check`] would, and judges nothing.
pub(super) fn validate(keys: &Keys) -> Result<()> {
    keys.split(|view| lower(view, keys.options)).map(drop)
}

pub(super) fn check<'a>(keys: &Keys<'a>, describe: Describe<'a>) -> Result<Report> {
    let options = keys.options;
    let initial = text_or_missing(&options.initial).map_err(Error::Input)?;
    let split = keys.split(|view| lower(view, options))?;
    let (history, always_search) = (keys.history, options.always_search);
    keys.check(&split, &KvChecker { kv: Kv { initial, describe }, history, always_search })
}

impl<'h> KvChecker<'h> {
    /// A verdict from something quicker than the general search, if the key allows one.
    fn shortcut(&self, key: &Subhistory<KvOp<'h>>, budget: &Budget) -> Option<(Method, Finding)> {
        if self.always_search {
            return None;
        }
        let has = |wanted: fn(KvOp) -> bool| key.ops.iter().any(|op| wanted(op.op));
        let has_cas = has(|op| matches!(op, KvOp::Cas { .. }));
        let has_delete = has(|op| op == KvOp::DELETE);
        if (has_cas || has_delete) && !has(|op| matches!(op, KvOp::Append(_))) {
            return Some(self.as_register(key, budget));
        }
        let finding = match (has_cas, has_delete) {
            (true, _) => None,
            (false, true) => graph::kv::refute_despite_deletes(&self.kv, key),
            (false, false) => graph::kv::decide(&self.kv, key),
        };
        finding.map(|finding| (Method::Graph, finding))
    }

    /// A string that nobody appends to is a register.
    fn as_register(&self, key: &Subhistory<KvOp<'h>>, budget: &Budget) -> (Method, Finding) {
        let texts = key.ops.iter().chain(&key.failed).flat_map(|op| [op.op.observes(), op.op.writes()]).flatten();
        let mut values = HashMap::<&str, Value>::default();
        for text in texts.chain([self.kv.initial]) {
            values.entry(text).or_insert_with(|| text.into());
        }
        let tokens = Tokens::default();
        let token = |text| tokens.of(&values[text]);
        let lower = |op: &Timed<KvOp<'h>>| {
            op.with(match op.op {
                KvOp::Get(seen) => RegisterOp::Read(token(seen)),
                KvOp::Put(new) | KvOp::Append(new) => RegisterOp::Write(token(new)),
                KvOp::Cas { old, new } if old == new => RegisterOp::Read(token(old)),
                KvOp::Cas { old, new } => RegisterOp::Cas(token(old), token(new)),
            })
        };
        // A timed-out `cas` that changes nothing is nothing.
        let matters = |op: &Timed<RegisterOp>| op.is_ok() || op.op.writes().is_some();
        let (positions, ops): (Vec<u32>, _) =
            (0..).zip(key.ops.iter().map(lower)).filter(|(_, op)| matters(op)).unzip();
        let lowered = Subhistory { failed: key.failed.iter().map(lower).collect(), ..Subhistory::new(ops) };
        let register = Register { initial: token(self.kv.initial), tokens, describe: self.kv.describe };
        let (method, mut finding) = register::decide(&register, &lowered, budget, false);
        if let Finding::Order(order) = &mut finding {
            order.iter_mut().for_each(|position| *position = positions[*position as usize]);
        }
        (method, finding)
    }
}

impl<'h> KeyChecker<KvOp<'h>> for KvChecker<'h> {
    fn decide(&self, key: &Subhistory<KvOp<'h>>, budget: &Budget) -> (Method, Finding) {
        self.shortcut(key, budget).unwrap_or_else(|| (Method::Search, search::kv::decide(&self.kv, &key.ops, budget)))
    }

    fn replay(&self, key: &Subhistory<KvOp<'h>>, order: &[u32]) -> Result<(), String> {
        let mut value = self.kv.initial.to_owned();
        replay(&key.ops, order, |op| {
            match op.op {
                KvOp::Get(seen) => return seen == value,
                KvOp::Cas { old, .. } if old != value => return false,
                KvOp::Put(new) | KvOp::Cas { new, .. } => new.clone_into(&mut value),
                KvOp::Append(suffix) => value += suffix,
            }
            true
        })
    }

    /// A value is the first of the witness's reads that starts with it, and its length. Any other value is `None`.
    fn confirm(&self, key: &Subhistory<KvOp<'h>>, violation: &Violation, budget: &Budget) -> Confirmation {
        let kept = key.ops.iter().filter(|op| violation.completes(op.id).is_some());
        let reads: Vec<&[u8]> = kept.clone().filter_map(|op| op.op.observes()).map(str::as_bytes).collect();
        let joined = |(first, length): (usize, usize), end: &str| {
            let fits = |&other: &usize| {
                reads[other].get(length..).is_some_and(|rest| rest.starts_with(end.as_bytes()))
                    && reads[other][..length] == reads[first][..length]
            };
            Some(((first..reads.len()).find(fits)?, length + end.len()))
        };
        // An append that leaves a value which nobody read must be overwritten, unless every read can come before it.
        let end = |op: &Timed<KvOp>| if violation.completes(op.id) == Some(false) { NEVER } else { op.ret };
        let is_wipe =
            |op: &&Timed<KvOp>| op.op.replaces() && op.op.writes().and_then(|new| joined((0, 0), new)).is_some();
        let last_wipe = key.ops.iter().filter(is_wipe).map(end).max().unwrap_or(0);
        let last_read = kept.filter(|op| end(op) != NEVER && op.op.is_observer()).map(|op| op.call).max().unwrap_or(0);
        let ops: Vec<_> =
            key.ops.iter().map(|op| op.with((op.op, op.call < last_wipe || end(op) > last_read))).collect();
        let step = |&value: &Option<(usize, usize)>, &(op, may_go_unread): &(KvOp<'h>, bool)| {
            let is = |text: &str| value.is_some_and(|(read, length)| reads[read][..length] == *text.as_bytes());
            match op {
                KvOp::Get(seen) => is(seen).then_some(value),
                KvOp::Put(new) => Some(joined((0, 0), new)),
                KvOp::Cas { old, new } => is(old).then(|| joined((0, 0), new)),
                KvOp::Append(suffix) => {
                    Some(value.and_then(|old| joined(old, suffix))).filter(|new| new.is_some() || may_go_unread)
                }
            }
        };
        let could_explain = |(write, _): &(KvOp, bool), (observer, _): &(KvOp, bool)| match (write, observer.observes())
        {
            (KvOp::Put(new) | KvOp::Cas { new, .. }, Some(seen)) => seen.starts_with(new),
            (KvOp::Append(suffix), Some(seen)) => seen.contains(suffix),
            _ => false,
        };
        confirm(&ops, &violation.witness, joined((0, 0), self.kv.initial), step, could_explain, PartialEq::eq, budget)
    }

    fn could_explain(&self, write: &KvOp<'h>, observer: &KvOp<'h>) -> Option<bool> {
        Some(observer.starts_with(*write))
    }

    fn rename(&self, key: &Subhistory<KvOp<'h>>, found: &Violation, budget: &Budget) -> Option<Violation> {
        let linearize = |key: &Subhistory<KvOp<'h>>| match self.shortcut(key, budget) {
            Some((_, finding)) => finding.into_order(),
            None => search::kv::order(&self.kv, &key.ops, budget),
        };
        Case { key, found, history: self.history }.rename(&linearize)
    }

    fn loss(&self, key: &Subhistory<KvOp<'h>>) -> Option<Violation> {
        diagnosis::lost_for_good(key, KvOp::Put(self.kv.initial), self.history)
    }

    fn advice(&self, key: &Subhistory<KvOp<'h>>, found: &Violation) -> Option<String> {
        let read =
            Case { key, found, history: self.history }.first_observer().filter(|_| self.kv.initial.is_empty())?;
        let may_hold_more = key.ops.iter().any(|op| op.call < read.ret && read.op.shows(op.op));
        let seen = Value::from(read.op.observes()?);
        let is_unwritten = !key.ops.iter().chain(&key.failed).any(|op| read.op.starts_with(op.op));
        is_unwritten.then(|| initial_value_advice(Some(&seen).filter(|_| !may_hold_more)))
    }
}
