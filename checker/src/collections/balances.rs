//! The balances of a bank's accounts.

use super::ops::Op;
use crate::history::{Error, Value, brief};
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
pub(super) struct Snapshot<'a, 'h> {
    pub op: &'a Op<'h>,
    pub balances: Balances,
}

pub(super) fn snapshot<'a, 'h>(op: &'a Op<'h>) -> Result<Snapshot<'a, 'h>, Error> {
    let value = op.output.as_deref().filter(|_| op.f == "read").unwrap_or(op.argument());
    let balances = Balances::of(value.unpack());
    Ok(Snapshot {
        op,
        balances: balances.ok_or_else(|| op.input_error("accounts are a map of whole balances", value))?,
    })
}

/// An account as the history wrote it.
pub(super) fn account_in_words(account: &str) -> String {
    brief(&account.parse::<i64>().map_or_else(|_| Value::from(account), Value::from))
}
