//! Strings with `get`, `put` and `append`.

use super::{NilReads, keys::Keys};
use crate::history::brief;
use crate::judge::{Describe, Finding, Judge, Key, judge};
use crate::limits::Budget;
use crate::{Error, Method, Report, Value, graph, replay::replay, search};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum KvOp<'h> {
    Get(&'h str),
    Put(&'h str),
    Append(&'h str),
}

pub(crate) struct Kv<'a> {
    pub initial: &'a str,
    pub describe: Describe<'a>,
    always_search: bool,
}

fn text(value: &Value) -> Result<&str, String> {
    value.as_str().ok_or_else(|| format!("the kv model's values are strings, and {} is not one", brief(value)))
}

fn text_or_missing(value: &Value) -> Result<&str, String> {
    if value.is_null() { Ok("") } else { text(value) }
}

pub(super) fn check<'a>(keys: &Keys<'a>, describe: Describe<'a>) -> Result<Report, Error> {
    let initial = text_or_missing(&keys.options.initial).map_err(Error::Input)?;
    let split = keys.split(&["get", "put", "append"], |view| {
        Ok(match (view.f, view.output) {
            ("put", _) => Some(KvOp::Put(text(view.input)?)),
            ("append", _) => Some(KvOp::Append(text(view.input)?)),
            (_, Some(Value::Null)) if keys.options.nil_reads == NilReads::Unknown => None,
            (_, output) => output.map(text_or_missing).transpose()?.map(KvOp::Get),
        })
    })?;
    judge(
        keys.history,
        &split,
        &Kv { initial, describe, always_search: keys.options.always_search },
        &keys.options.limits,
    )
}

impl<'h> Judge<KvOp<'h>> for Kv<'h> {
    fn decide(&self, key: &Key<KvOp<'h>>, budget: &Budget) -> (Method, Finding) {
        match (!self.always_search).then(|| graph::kv::decide(self, key)).flatten() {
            Some(finding) => (Method::Graph, finding),
            None => (Method::Search, search::kv::decide(self, &key.ops, budget)),
        }
    }

    fn replay(&self, key: &Key<KvOp<'h>>, order: &[u32]) -> Result<(), String> {
        let mut value = self.initial.to_owned();
        replay(&key.ops, order, |op| {
            match op.op {
                KvOp::Get(seen) => return seen == value,
                KvOp::Put(new) => new.clone_into(&mut value),
                KvOp::Append(suffix) => value += suffix,
            }
            true
        })
    }
}
