//! The `kv` model.

use super::{NilReads, keys::Keys};
use crate::confirm::{Confirmation, confirm};
use crate::datatype::kv::{Kv, KvOp};
use crate::finding::{Describe, Finding, Key, Violation};
use crate::history::brief;
use crate::judge::{Judge, judge};
use crate::limits::Budget;
use crate::{Error, Method, Report, Value, graph, replay::replay, search};

struct KvJudge<'a> {
    kv: Kv<'a>,
    always_search: bool,
}

fn text(value: &Value) -> Result<&str, String> {
    value.as_str().ok_or_else(|| format!("the kv model's values are strings, and {} is not one", brief(value)))
}

fn text_or_missing(value: &Value) -> Result<&str, String> {
    if value.is_null() { Ok("") } else { text(value) }
}

pub(super) fn check<'a>(keys: &Keys<'a>, describe: Describe<'a>) -> Result<Report, Error> {
    let options = keys.options;
    let initial = text_or_missing(&options.initial).map_err(Error::Input)?;
    let split = keys.split(|view| {
        Ok(match (view.f, view.output) {
            ("put" | "append", _) if view.has_failed && view.input.is_null() => None,
            ("put", _) => Some(KvOp::Put(text(view.input)?)),
            ("append", _) => Some(KvOp::Append(text(view.input)?)),
            (_, Some(Value::Null)) if options.nil_reads == NilReads::Unknown => None,
            (_, output) => output.map(text_or_missing).transpose()?.map(KvOp::Get),
        })
    })?;
    let kv = KvJudge { kv: Kv { initial, describe }, always_search: options.always_search };
    judge(&keys.history.operations, &split, &kv, &options.limits, options.allow_empty)
}

impl<'h> Judge<KvOp<'h>> for KvJudge<'h> {
    fn decide(&self, key: &Key<KvOp<'h>>, budget: &Budget) -> (Method, Finding) {
        match (!self.always_search).then(|| graph::kv::decide(&self.kv, key)).flatten() {
            Some(finding) => (Method::Graph, finding),
            None => (Method::Search, search::kv::decide(&self.kv, &key.ops, budget)),
        }
    }

    fn replay(&self, key: &Key<KvOp<'h>>, order: &[u32]) -> Result<(), String> {
        let mut value = self.kv.initial.to_owned();
        replay(&key.ops, order, |op| {
            match op.op {
                KvOp::Get(seen) => return seen == value,
                KvOp::Put(new) => new.clone_into(&mut value),
                KvOp::Append(suffix) => value += suffix,
            }
            true
        })
    }

    /// A value that none of the witness's reads starts with is `None`, whatever it is.
    fn confirm(&self, key: &Key<KvOp<'h>>, violation: &Violation) -> Confirmation {
        let is_kept = |id| violation.witness.binary_search_by_key(&id, |&(id, _)| id).is_ok();
        let read = |op: KvOp<'h>| if let KvOp::Get(seen) = op { Some(seen) } else { None };
        let reads: Vec<&str> = key.ops.iter().filter(|op| is_kept(op.id)).filter_map(|op| read(op.op)).collect();
        let joined = |start: &str, end: &str| {
            let seen = reads.iter().find(|seen| seen.strip_prefix(start).is_some_and(|rest| rest.starts_with(end)))?;
            Some(&seen[..start.len() + end.len()])
        };
        let step = |value: &Option<&'h str>, op: &KvOp<'h>| match *op {
            KvOp::Get(seen) => Vec::from_iter((*value == Some(seen)).then_some(*value)),
            KvOp::Put(new) => vec![joined("", new)],
            KvOp::Append(suffix) => vec![value.and_then(|old| joined(old, suffix))],
        };
        let could_explain = |write: &KvOp, observer: &KvOp| match (write, observer) {
            (KvOp::Put(new), KvOp::Get(seen)) => seen.starts_with(new),
            (KvOp::Append(suffix), KvOp::Get(seen)) => seen.contains(suffix),
            _ => false,
        };
        confirm(&key.ops, &violation.witness, joined("", self.kv.initial), step, could_explain, KvOp::eq)
    }

    fn observes(&self, op: &KvOp) -> bool {
        matches!(op, KvOp::Get(_))
    }
}
