//! Accounts between which money moves. Every read shows them all, with the same total.

use super::balances::{Balances, Reads, Snapshot, account_in_words as name, snapshot};
use super::chart::Points;
use super::findings::{Evidence, Findings, other_reads};
use super::ledger::Ledger;
use super::ops::{Op, Ops};
use crate::history::{Error, IndexMap, Result, Value};
use std::time::Instant;

/// What every read must show.
struct Expected<'a, 'h> {
    accounts: Balances,
    total: i128,
    /// The operation that says so, unless the options do.
    source: Option<&'a Op<'h>>,
}

/// The reads, sorted into kinds by their accounts and their total.
#[derive(Default)]
struct Kinds<'h> {
    /// The first read of each kind, in order.
    firsts: IndexMap<(Vec<String>, i128), Snapshot<'h>>,
    /// The kind and the length of each run of reads.
    runs: Vec<(usize, usize)>,
}

pub(super) fn check(ops: Ops, deadline: Instant, findings: &mut Findings) -> Result<()> {
    let options = findings.options;
    // Most histories have no open on any key, and need no pass to look for one.
    let may_open = ops.0.held.names.functions.contains("open");
    let has_open = may_open && ops.iter().any(|op| op.f == "open");
    let reads = Reads::of(ops, has_open)?;
    let kinds = Kinds::of(reads)?;
    let opening = has_open.then(|| ops.iter().find(|op| op.f == "open" && !op.entry.failed())).flatten();
    let opening = opening.map(snapshot).transpose()?;
    findings.count("reads", kinds.runs.iter().map(|&(_, length)| length).sum());
    let Some(expected) = expected(&options.initial, opening.as_ref(), &kinds, ops)? else {
        findings.observe_unless(Some("the accounts were never read"));
        return Ok(());
    };
    if let Some(source) = expected.source.filter(|source| source.f == "read" && options.initial.is_null()) {
        let shown = if findings.key.name.is_none() { format!("{source} shows") } else { "early reads show".into() };
        findings.report.note(format!("the accounts and their total are those that {shown}; --initial gives them"));
    }
    let points = judge(reads, &expected, options.allow_negative_balances, findings)?;
    if !findings.options.is_unfinished {
        Ledger { reads, base: &expected.accounts, source: expected.source, deadline }.judge(findings)?;
    }
    findings.draw("The total of the accounts", ["read", "expected"], points);
    Ok(())
}

fn expected<'a, 'h>(
    initial: &Value,
    opening: Option<&'a Snapshot<'h>>,
    kinds: &'a Kinds<'h>,
    ops: Ops,
) -> Result<Option<Expected<'a, 'h>>> {
    if !initial.is_null() && !initial.is_i64() {
        let refusal = || Error::Input("a bank's initial value is its total, or a map of whole balances".into());
        let accounts = Balances::of(initial.clone()).ok_or_else(refusal)?;
        return Ok((!kinds.runs.is_empty()).then(|| Expected { total: accounts.total(), accounts, source: None }));
    }
    let of_snapshot = |snapshot: &'a Snapshot<'h>| Expected {
        accounts: snapshot.balances.clone(),
        total: initial.as_i64().map_or(snapshot.balances.total(), i128::from),
        source: Some(&snapshot.op),
    };
    Ok(kinds.reference(ops).map(|read| of_snapshot(opening.unwrap_or(read))))
}

impl<'h> Kinds<'h> {
    fn of(reads: Reads<'h>) -> Result<Kinds<'h>> {
        let mut kinds = Kinds::default();
        for read in reads.iter() {
            let read = read?;
            let entry = kinds.firsts.entry((read.balances.0.keys().cloned().collect(), read.balances.total()));
            let kind = entry.index();
            entry.or_insert(read);
            match kinds.runs.last_mut().filter(|(last, _)| *last == kind) {
                Some((_, length)) => *length += 1,
                None => kinds.runs.push((kind, 1)),
            }
        }
        Ok(kinds)
    }

    fn has_accounts(&self, kind: usize) -> bool {
        !self.firsts[kind].balances.0.is_empty()
    }

    /// The read whose accounts and total the others are held to. A total that changes and stays changed is wrong
    /// from the change on, so earlier reads count for more than many reads do.
    fn reference(&self, ops: Ops) -> Option<&Snapshot<'h>> {
        let mut chosen = self.commonest_before(self.firsts.len())?.0;
        let first = &self.firsts[(0..self.firsts.len()).find(|&kind| self.has_accounts(kind)).unwrap_or(chosen)];
        let mut begun = ops.iter().take_while(|op| op.entry.call < first.op.entry.ret);
        let overlaps = |op: Op| op.f == "transfer" && !op.entry.failed() && op.acknowledged() > first.op.entry.call;
        let is_whole = first.balances.0.values().all(Option::is_some)
            && self.firsts[chosen].balances.first_not_in(&first.balances).is_none();
        // No transfer was under way to tear this read.
        if is_whole && !begun.any(overlaps) {
            return Some(first);
        }
        while let Some((earlier, 2..)) = self.commonest_before(chosen).filter(|&(kind, _)| self.has_accounts(kind)) {
            chosen = earlier;
        }
        Some(&self.firsts[chosen])
    }

    /// The kind that most reads have before the first of another kind, and how many have it.
    fn commonest_before(&self, other: usize) -> Option<(usize, usize)> {
        let mut counts = vec![0; other];
        self.runs.iter().take_while(|&&(kind, _)| kind != other).for_each(|&(kind, length)| counts[kind] += length);
        counts.into_iter().enumerate().rev().max_by_key(|&(kind, count)| (self.has_accounts(kind), count))
    }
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

/// Gives each read's total, with the expected one.
fn judge(reads: Reads, expected: &Expected, may_be_negative: bool, findings: &mut Findings) -> Result<Points<2>> {
    let (mut by_kind, mut points) = (IndexMap::<&str, (Op, String, usize)>::default(), Points::default());
    for read in reads.iter() {
        let Snapshot { op, balances } = read?;
        points.add(op.entry.index, [balances.total(), expected.total]);
        if let Some((kind, clause)) = mistake(&balances, expected, may_be_negative) {
            by_kind.entry(kind).or_insert((op, clause, 0)).2 += 1;
        }
    }
    findings.count("wrong", by_kind.values().map(|(.., count)| count).sum());
    for (kind, (op, clause, count)) in by_kind {
        let explanation = format!("{op} read {clause}.{}", other_reads(count));
        let source = expected.source.filter(|_| !matches!(kind, "nil-balance" | "negative-value"));
        findings.blame(kind, explanation, Evidence::naming(source.into_iter().chain([&op])));
    }
    Ok(points)
}
