//! Accounts between which money moves. Every read shows them all, with the same total.

use super::findings::{Evidence, Findings, other_reads};
use super::ledger::{Balances, Ledger, Snapshot, account_in_words as name, snapshot};
use super::ops::Op;
use crate::history::{Error, IndexMap, NEVER, Result, Value};
use std::time::Instant;

/// What every read must show.
struct Expected<'a, 'h> {
    accounts: Balances,
    total: i128,
    /// The operation that says so, unless the options do.
    source: Option<&'a Op<'h>>,
}

pub(super) fn check(ops: &[Op], deadline: Instant, findings: &mut Findings) -> Result<()> {
    let options = findings.options;
    let mut reads: Vec<Snapshot> = ops.iter().filter(|op| op.is_ok("read")).map(snapshot).collect::<Result<_, _>>()?;
    let opening = ops.iter().find(|op| op.f == "open" && !op.entry.failed()).map(snapshot).transpose()?;
    if ops.iter().any(|op| op.f == "open") {
        let with_accounts = reads.iter().filter(|read| !read.balances.0.is_empty()).map(|read| read.op);
        let opened = ops.iter().filter(|op| op.f == "open").chain(with_accounts).map(Op::acknowledged).min();
        reads.retain(|read| !read.balances.0.is_empty() || read.op.entry.call > opened.unwrap_or(NEVER));
    }
    findings.count("reads", reads.len());
    let Some(expected) = expected(&options.initial, opening.as_ref(), &reads, ops)? else {
        findings.observe_unless(Some("the accounts were never read"));
        return Ok(());
    };
    if let Some(source) = expected.source.filter(|source| source.f == "read" && options.initial.is_null()) {
        let shown = if findings.key.name.is_none() { format!("{source} shows") } else { "early reads show".into() };
        findings.report.note(format!("the accounts and their total are those that {shown}; --initial gives them"));
    }
    judge(&reads, &expected, options.allow_negative_balances, findings);
    if !findings.options.is_unfinished {
        Ledger { ops, base: &expected.accounts, source: expected.source, deadline }.judge(&reads, findings)?;
    }
    let curve = |total: &dyn Fn(&Snapshot) -> i128| {
        reads.iter().map(|read| (read.op.entry.index, total(read) as f64)).collect()
    };
    let curves = vec![("read", curve(&|read| read.balances.total())), ("expected", curve(&|_| expected.total))];
    findings.draw("The total of the accounts", curves);
    Ok(())
}

fn expected<'a, 'h>(
    initial: &Value,
    opening: Option<&Snapshot<'a, 'h>>,
    reads: &[Snapshot<'a, 'h>],
    ops: &[Op],
) -> Result<Option<Expected<'a, 'h>>> {
    if !initial.is_null() && !initial.is_i64() {
        let refusal = || Error::Input("a bank's initial value is its total, or a map of whole balances".into());
        let accounts = Balances::of(initial.clone()).ok_or_else(refusal)?;
        return Ok((!reads.is_empty()).then(|| Expected { total: accounts.total(), accounts, source: None }));
    }
    let of_snapshot = |snapshot: &Snapshot<'a, 'h>| Expected {
        accounts: snapshot.balances.clone(),
        total: initial.as_i64().map_or(snapshot.balances.total(), i128::from),
        source: Some(snapshot.op),
    };
    Ok(reference(reads, ops).map(|read| of_snapshot(opening.unwrap_or(read))))
}

/// The read whose accounts and total the others are held to. A total that changes and stays changed is wrong
/// from the change on, so earlier reads count for more than many reads do.
fn reference<'s, 'a, 'h>(reads: &'s [Snapshot<'a, 'h>], ops: &[Op]) -> Option<&'s Snapshot<'a, 'h>> {
    let mut chosen = commonest(reads)?.0;
    let first = reads.iter().find(|read| !read.balances.0.is_empty()).unwrap_or(&reads[chosen]);
    let is_beside = |op: &Op| op.entry.call < first.op.entry.ret && op.acknowledged() > first.op.entry.call;
    let overlaps = |op: &Op| op.f == "transfer" && !op.entry.failed() && is_beside(op);
    let is_whole = first.balances.0.values().all(Option::is_some)
        && reads[chosen].balances.first_not_in(&first.balances).is_none();
    // No transfer was under way to tear this read.
    if is_whole && !ops.iter().any(overlaps) {
        return Some(first);
    }
    while let Some((earlier, 2..)) = commonest(&reads[..chosen]).filter(|&(at, _)| !reads[at].balances.0.is_empty()) {
        chosen = earlier;
    }
    Some(&reads[chosen])
}

/// The position of the first read with the accounts and the total that most have, and how many have them.
fn commonest(reads: &[Snapshot]) -> Option<(usize, usize)> {
    let mut alike = IndexMap::<(Vec<&String>, i128), (usize, usize)>::default();
    for (at, read) in reads.iter().enumerate() {
        alike.entry((read.balances.0.keys().collect(), read.balances.total())).or_insert((at, 0)).1 += 1;
    }
    alike.into_values().rev().max_by_key(|&(at, count)| (!reads[at].balances.0.is_empty(), count))
}

/// The first thing that is wrong with a read: its kind, and a clause.
fn mistake(read: &Balances, expected: &Expected, may_be_negative: bool) -> Option<(&'static str, String)> {
    let with = |is_wrong: fn(Option<i64>) -> bool| read.0.iter().find(|(_, balance)| is_wrong(**balance));
    if let Some(account) = read.first_not_in(&expected.accounts) {
        return Some(("unexpected-key", format!("the account {}, which does not exist", name(account))));
    }
    if let Some((account, _)) = with(|balance| balance.is_none()) {
        return Some(("nil-balance", format!("no balance in the account {}", name(account))));
    }
    if read.total() != expected.total {
        return Some(("wrong-total", format!("a total of {}, and not {}", read.total(), expected.total)));
    }
    if let Some((account, balance)) = with(|balance| balance < Some(0)).filter(|_| !may_be_negative) {
        return Some(("negative-value", format!("{} in the account {}", balance.unwrap_or_default(), name(account))));
    }
    expected.accounts.first_not_in(read).map(|account| ("missing-account", format!("no account {}", name(account))))
}

fn judge(reads: &[Snapshot], expected: &Expected, may_be_negative: bool, findings: &mut Findings) {
    let mut by_kind = IndexMap::<&str, Vec<(&Op, String)>>::default();
    for read in reads {
        if let Some((kind, clause)) = mistake(&read.balances, expected, may_be_negative) {
            by_kind.entry(kind).or_default().push((read.op, clause));
        }
    }
    findings.count("wrong", by_kind.values().map(Vec::len).sum());
    for (kind, wrong) in by_kind {
        let (op, clause) = &wrong[0];
        let explanation = format!("{op} read {clause}.{}", other_reads(wrong.len()));
        let source = expected.source.filter(|_| !matches!(kind, "nil-balance" | "negative-value"));
        let named = source.into_iter().chain([*op]).collect();
        findings.blame(kind, explanation, Evidence { named, ..Evidence::default() });
    }
}
