//! A bank's balances, and whether it ends with those that its transfers lead to.

use super::finals::{Clients, Finals};
use super::findings::{Evidence, Findings, other_reads};
use super::ops::Op;
use super::transfers::{Transfer, can_explain};
use crate::history::{Result, Value, brief, key_name};
use std::collections::BTreeMap;
use std::time::Instant;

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

pub(super) fn snapshot<'a, 'h>(op: &'a Op<'h>) -> Result<Snapshot<'a, 'h>> {
    let value = op.output.as_deref().filter(|_| op.f == "read").unwrap_or(op.argument());
    let refusal = || op.input_error("accounts are a map of whole balances", value);
    Ok(Snapshot { op, balances: Balances::of(value.unpack()).ok_or_else(refusal)? })
}

/// An account as the history wrote it.
pub(super) fn account_in_words(account: &str) -> String {
    brief(&account.parse::<i64>().map_or_else(|_| Value::from(account), Value::from))
}

/// Some balances, and the transfers that change them.
pub(super) struct Ledger<'a, 'h> {
    pub ops: &'a [Op<'h>],
    pub base: &'a Balances,
    /// The operation that shows these balances, unless the options give them.
    pub source: Option<&'a Op<'h>>,
    pub deadline: Instant,
}

/// What the transfers say of one read.
enum Explanation {
    Explained,
    /// No choice of transfers explains the read, for this reason.
    Impossible(String),
    Undecided,
}

impl<'a, 'h> Ledger<'a, 'h> {
    pub fn judge(&self, reads: &[Snapshot<'a, 'h>], findings: &mut Findings) -> Result<()> {
        findings.observe_unless(self.lack(reads, findings.options.initial.is_i64()));
        // Any other read may be of an old snapshot, so only marked ones are held to the transfers.
        let finals = Finals::of(self.ops, Clients::Interchangeable);
        if !finals.is_marked {
            return Ok(());
        }
        let mut wrong = Vec::new();
        for read in reads.iter().filter(|read| finals.is_state(read.op)) {
            match self.explain(read)? {
                Explanation::Explained => {}
                Explanation::Impossible(reason) => wrong.push((read, reason)),
                Explanation::Undecided => findings.doubt(format!(
                    "the search for transfers of unknown outcome that explain the final read {} reached its limit",
                    read.op.located()
                )),
            }
        }
        findings.count("wrong-final", wrong.len());
        if let Some((read, reason)) = wrong.first() {
            let (rollback, others) = (self.rollback(read, reads).unwrap_or_default(), other_reads(wrong.len()));
            let explanation = format!("The final read {} {reason}.{rollback}{others}", read.op.located());
            let named = self.source.into_iter().chain([read.op]).collect();
            let evidence = Evidence { named, supporting: self.transfers().collect(), element: None };
            findings.blame_loss("lost-write", explanation, evidence);
        }
        findings.doubt_missing_reads(finals.gap(self.ops, false));
        Ok(())
    }

    /// The transfers that did not fail.
    fn transfers(&self) -> impl Iterator<Item = &'a Op<'h>> + use<'a, 'h> {
        self.ops.iter().filter(|op| op.f == "transfer" && !op.entry.failed())
    }

    /// Says why the reads could not have shown a mistake in a transfer, if they could not.
    fn lack(&self, reads: &[Snapshot<'a, 'h>], has_given_total: bool) -> Option<&'static str> {
        let Some(last) = reads.last().filter(|_| !self.base.0.is_empty()) else {
            return Some("no read shows an account");
        };
        if self.transfers().next().is_some() && reads.iter().any(|read| read.balances != *self.base) {
            None
        } else if !self.transfers().any(|transfer| transfer.entry.is_ok()) {
            Some("no transfer succeeded")
        } else if !self.transfers().any(|transfer| transfer.acknowledged() < last.op.entry.call) {
            Some("the accounts were never read after a transfer")
        } else if self.source.is_some_and(|source| source.position == last.op.position) && !has_given_total {
            Some("the accounts were read only once, and nothing says what their total should be")
        } else if matches!(self.explain(last), Ok(Explanation::Impossible(_))) {
            Some("no read shows the effect of any transfer")
        } else {
            None
        }
    }

    fn transfer(&self, op: &Op) -> Result<Option<Transfer>> {
        let order = op.argument().unpack();
        let wanted = "a transfer has from, to and a whole amount";
        let has_accounts = !order["from"].is_null() && !order["to"].is_null();
        let amount =
            order["amount"].as_i64().filter(|_| has_accounts).ok_or_else(|| op.input_error(wanted, op.argument()))?;
        let account = |name: &Value| {
            let name = key_name(name);
            self.base.0.keys().position(|account| *account == name)
        };
        let ends = account(&order["from"]).zip(account(&order["to"]));
        Ok(ends.map(|(from, to)| Transfer { from, to, amount: amount.into() }))
    }

    fn explain(&self, read: &Snapshot) -> Result<Explanation> {
        let numbers = |balances: &Balances| -> Option<Vec<i128>> {
            self.base.0.keys().map(|account| Some(i128::from((*balances.0.get(account)?)?))).collect()
        };
        if read.balances.0.is_empty() && !self.base.0.is_empty() {
            return Ok(Explanation::Impossible("has no accounts at all".into()));
        }
        // A read with other accounts or another total is an anomaly of its own.
        let comparable = numbers(self.base).zip(numbers(&read.balances));
        let Some((mut sure, found)) = comparable.filter(|_| read.balances.total() == self.base.total()) else {
            return Ok(Explanation::Explained);
        };
        let base_end = self.source.filter(|source| source.f == "read").map_or(0, |source| source.entry.ret);
        let mut open = Vec::new();
        let mut acknowledged = 0;
        for op in self.transfers().take_while(|op| op.entry.call < read.op.entry.ret.max(base_end)) {
            let Some(transfer) = self.transfer(op)? else { continue };
            let Transfer { from, to, amount } = transfer;
            let may_be_in_base = op.entry.call < base_end;
            if op.acknowledged() < read.op.entry.call && !may_be_in_base {
                acknowledged += 1;
                sure[from] -= amount;
                sure[to] += amount;
                continue;
            }
            open.push(transfer);
            if may_be_in_base && base_end > read.op.entry.call && op.acknowledged() > read.op.entry.call {
                // The base may be the later of the two reads, and hold what this one does not.
                open.push(Transfer { from: to, to: from, amount });
            }
        }
        let changes: Vec<i128> = found.iter().zip(&sure).map(|(found, sure)| found - sure).collect();
        let worst = (0..changes.len()).max_by_key(|&account| changes[account].abs()).unwrap_or(0);
        Ok(match can_explain(&open, changes, self.deadline) {
            Some(true) => Explanation::Explained,
            None => Explanation::Undecided,
            Some(false) => {
                let account = self.base.0.keys().nth(worst).map_or(String::new(), |name| account_in_words(name));
                let others = match open.len() {
                    0 => String::new(),
                    count => format!(", and no choice among the {count} that may have happened explains the balances"),
                };
                let left = format!("the {acknowledged} acknowledged transfers leave {} there{others}", sure[worst]);
                Explanation::Impossible(format!("has {} in the account {account}, but {left}", found[worst]))
            }
        })
    }

    /// A sentence on the earlier state that a final read has gone back to, if the history shows one.
    fn rollback(&self, read: &Snapshot, reads: &[Snapshot]) -> Option<String> {
        let since = |time| self.transfers().filter(move |op| op.entry.is_ok() && op.entry.call > time).count();
        let mut earlier = reads.iter().rev().filter(|earlier| earlier.balances == read.balances);
        match earlier.find(|earlier| !earlier.op.entry.is_final && since(earlier.op.entry.ret) > 0) {
            Some(Snapshot { op, .. }) => Some(format!(
                " These are the balances that {op} read, before the last {} acknowledged transfers.",
                since(op.entry.ret)
            )),
            None => (read.balances == *self.base).then(|| " These are the opening balances.".into()),
        }
    }
}
