//! Finds the transfer that a read of a bank saw only half of.

use super::value::shown;
use crate::analysis::context::{Card, Context};
use crate::analysis::timeline::Placed;
use crate::analysis::timings::End;
use checker::as_text;
use itertools::Itertools;
use serde_json::Value;
use std::collections::{BTreeMap, HashSet};

/// The ways to choose among the transfers that were under way are tried only up to this many.
const MOST_CHOICES: usize = 20_000;
/// So many of the earlier reads with the right total are tried as the starting point.
const MOST_BASES: usize = 3;
const MOST_SUSPECTS: usize = 4;
const MOST_UNDER_WAY: usize = 24;

type Balances = BTreeMap<String, i128>;

fn balances(value: &Value) -> Option<Balances> {
    value.as_object()?.iter().map(|(account, balance)| Some((account.clone(), balance.as_i64()?.into()))).collect()
}

fn state(op: &Placed) -> Option<Balances> {
    let opened = (&*op.operation.input.f == "open" && op.is_ok()).then_some(&op.operation.input.value);
    balances(shown(op).or(opened)?).filter(|balances| !balances.is_empty())
}

fn total(balances: &Balances) -> i128 {
    balances.values().sum()
}

struct Transfer<'a> {
    op: &'a Placed<'a>,
    from: String,
    to: String,
    amount: i128,
}

impl<'a> Transfer<'a> {
    fn of(op: &'a Placed<'a>) -> Option<Transfer<'a>> {
        let order = Some(&op.operation.input).filter(|input| &*input.f == "transfer" && op.outcome != End::Fail)?;
        let (from, to) = (as_text(order.value.get("from")?), as_text(order.value.get("to")?));
        Some(Transfer { op, from, to, amount: order.value["amount"].as_i64()?.into() })
    }

    fn applied(&self, mut balances: Balances, debits: bool, credits: bool) -> Balances {
        *balances.entry(self.from.clone()).or_default() -= if debits { self.amount } else { 0 };
        *balances.entry(self.to.clone()).or_default() += if credits { self.amount } else { 0 };
        balances
    }
}

/// Whether half of `split`, and some of the others in full, lead from one state to the other.
fn explains(split: &Transfer, all: &[Transfer], before: &Balances, after: &Balances) -> bool {
    let has_gained = total(after) > total(before);
    let mut states = HashSet::from([split.applied(before.clone(), !has_gained, has_gained)]);
    for other in all.iter().filter(|other| other.op.index() != split.op.index()) {
        let next =
            states.iter().take(MOST_CHOICES - states.len()).map(|state| other.applied(state.clone(), true, true));
        let next = next.collect_vec();
        states.extend(next);
    }
    states.contains(after)
}

/// Sentences on a read with the wrong total, and the operations that they name.
pub fn explain<'a>(context: &Context<'a>, card: &Card<'a>) -> Option<(Vec<String>, Vec<&'a Placed<'a>>)> {
    let read = card.culprit().filter(|_| card.anomaly.kind == "wrong-total")?;
    let (after, ops) = (state(read)?, context.on_key_of(read));
    let states = ops.clone().filter_map(|op| Some((op, state(op)?))).collect_vec();
    let source = card.incident.ops.iter().filter(|op| !card.is_culprit(op)).find_map(|op| state(op));
    let totals = states.iter().map(|(_, state)| total(state)).counts();
    let commonest = totals.into_iter().max_by_key(|&(total, count)| (count, total))?.0;
    let expected = source.as_ref().map_or(commonest, total);
    let excess = Some(total(&after) - expected).filter(|&excess| excess != 0)?;

    let bases = states.iter().filter(|(op, state)| total(state) == expected && op.last_seen() < read.start);
    let bases = bases.sorted_by_key(|(op, _)| std::cmp::Reverse(op.start)).take(MOST_BASES).collect_vec();
    let since = |base: &Placed| {
        let is_between = |op: &&Placed| op.start < read.last_seen() && (!op.is_ok() || op.last_seen() > base.start);
        let latest_first = ops.clone().filter(is_between).filter_map(Transfer::of).collect_vec().into_iter().rev();
        latest_first.take(MOST_UNDER_WAY).collect_vec()
    };
    let split_since = |(base, before): &&(&'a Placed<'a>, Balances)| {
        let all = since(base);
        let fitting = all.iter().filter(|one| one.amount == excess.abs() && explains(one, &all, before, &after));
        let fitting = fitting.map(|one| one.op).take(MOST_SUSPECTS).collect_vec();
        (!fitting.is_empty()).then_some((*base, fitting))
    };
    let (index, way) = (read.index(), if excess > 0 { "too much" } else { "too little" });
    let mut sentences = vec![format!("The total should be {expected}, and #{index} has {} {way}.", excess.abs())];
    let mut named = Vec::new();
    if let Some((base, fitting)) = bases.iter().find_map(split_since) {
        let Transfer { op, from, to, amount } = Transfer::of(fitting[0])?;
        let halves = match excess > 0 {
            true => format!("arrive in account {to}, but not leave account {from}"),
            false => format!("leave account {from}, but not arrive in account {to}"),
        };
        let timing = if op.is_ok() && op.last_seen() < read.start { "had ended before it" } else { "ran beside it" };
        let rivals = fitting[1..].iter().map(|op| format!(" Half of #{} would fit as well.", op.index())).join("");
        sentences.push(format!(
            "#{index} has half of the transfer #{}, which {timing}: since #{}, it saw {amount} {halves}.{rivals}",
            op.index(),
            base.index()
        ));
        named.extend(fitting.into_iter().chain([base]));
    } else if let Some((base, before)) = bases.first() {
        let change = |(account, balance): (&String, &i128)| {
            let change = balance - before.get(account).unwrap_or(&0);
            (change != 0).then(|| format!("{account} by {change:+}"))
        };
        let transfers = since(base);
        sentences.push(format!(
            "Half of one transfer does not account for that. Since #{}, which has the right total, these accounts changed: {}.",
            base.index(),
            after.iter().filter_map(change).take(MOST_UNDER_WAY).join(", ")
        ));
        named.extend(transfers.iter().take(2 * MOST_SUSPECTS).map(|one| one.op).chain([*base]));
    }
    let later = states.iter().filter(|(op, _)| op.start > read.last_seen()).collect_vec();
    match later.iter().find(|(_, state)| total(state) == expected) {
        Some((op, _)) => sentences.push(format!("The later read #{} has the right total again.", op.index())),
        None if later.is_empty() => {}
        None => sentences.push("No later read has the right total.".into()),
    }
    Some((sentences, named))
}
