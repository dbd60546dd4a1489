//! What the reads of a bank show.

use super::ops::{Op, Ops};
use crate::history::{NEVER, Result, Value, brief};
use itertools::Itertools;
use std::collections::BTreeMap;

/// A balance is `None` if it is no number.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Balances(pub BTreeMap<String, Option<i64>>);

impl Balances {
    /// Reads a map of balances, or a list whose accounts are numbered from 0.
    pub fn of(value: Value) -> Option<Balances> {
        let accounts: Vec<(String, Value)> = match value {
            Value::Null => Vec::new(),
            Value::Object(accounts) => accounts.into_iter().collect(),
            Value::Array(balances) => (0..).map(|number: usize| number.to_string()).zip(balances).collect(),
            _ => return None,
        };
        let is_readable = |balance: &Value| balance.is_i64() || balance.is_null();
        let account = |(name, balance): (String, Value)| is_readable(&balance).then(|| (name, balance.as_i64()));
        accounts.into_iter().map(account).collect::<Option<_>>().map(Balances)
    }

    pub fn total(&self) -> i128 {
        self.0.values().flatten().map(|&balance| i128::from(balance)).sum()
    }

    pub fn first_not_in(&self, other: &Balances) -> Option<&String> {
        self.0.keys().find(|account| !other.0.contains_key(*account))
    }
}

/// An operation that shows the balances: a read, or an `open`.
pub(super) struct Snapshot<'h> {
    pub op: Op<'h>,
    pub balances: Balances,
}

pub(super) fn snapshot(op: Op) -> Result<Snapshot> {
    let value = op.entry.output().filter(|_| op.f == "read").unwrap_or(op.argument());
    let refusal = || op.input_error("accounts are a map of whole balances", value);
    Ok(Snapshot { balances: Balances::of(value.unpack()).ok_or_else(refusal)?, op })
}

/// A bank's successful reads, without those that found no accounts before any were opened.
#[derive(Clone, Copy)]
pub(super) struct Reads<'h> {
    pub ops: Ops<'h>,
    /// When the accounts were first known to exist, or 0 if no operation opens them.
    opened: u32,
}

impl<'h> Reads<'h> {
    pub fn of(ops: Ops<'h>, has_open: bool) -> Result<Reads<'h>> {
        let mut opened = if has_open { NEVER } else { 0 };
        for op in ops.iter() {
            let acknowledged = op.acknowledged();
            if op.entry.call > opened {
                break;
            }
            if op.f == "open" || (op.is_ok("read") && !snapshot(op)?.balances.0.is_empty()) {
                opened = opened.min(acknowledged);
            }
        }
        Ok(Reads { ops, opened })
    }

    pub fn iter(self) -> impl Iterator<Item = Result<Snapshot<'h>>> {
        self.among(|_| true)
    }

    pub fn among(self, is_wanted: impl Fn(&Op) -> bool) -> impl Iterator<Item = Result<Snapshot<'h>>> {
        let reads = self.ops.iter().filter(move |op| op.is_ok("read") && is_wanted(op)).map(snapshot);
        reads.filter_ok(move |read| !read.balances.0.is_empty() || read.op.entry.call > self.opened)
    }
}

/// An account as the history wrote it.
pub(super) fn account_in_words(account: &str) -> String {
    brief(&account.parse::<i64>().map_or_else(|_| Value::from(account), Value::from))
}
