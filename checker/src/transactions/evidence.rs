//! Turns what was found into anomalies, with their sentences and witnesses.

use super::accesses::{Access, Accesses, Datatype, in_words};
use super::bad_read::{BadRead, Flaw, RowFlaw};
use super::claims::AssumedEdge;
use super::dependencies::{Dependencies, Dependency, NO_KEY};
use super::reasons::{self, Reason};
use super::write_order::Refutation;
use super::{cycles, row_reasons, witness};
use crate::history::{Error, Packed, Result};
use crate::options::Consistency;
use crate::report::{Anomaly, Edge, MOST_OPS};
use foldhash::HashSet;
use itertools::Itertools;

/// Of the orders of writes that were refuted, the explanation goes through the last few.
const REFUTATIONS_SHOWN: usize = 4;

fn listed(items: &[String]) -> String {
    match items {
        [all @ .., last] if !all.is_empty() && items.len() <= MOST_OPS => format!("{} and {last}", all.join(", ")),
        [only] => only.clone(),
        _ => format!("{} transactions", items.len()),
    }
}

/// The last transaction to succeed is the one that completes the contradiction.
fn with_culprit_last(all: &Accesses, mut txns: Vec<u32>) -> Vec<u32> {
    txns.sort_by_key(|&txn| Some(all.history.entry(txn)).filter(|entry| entry.is_ok()).map(|entry| entry.ret));
    txns
}

pub(super) fn of_cycle(all: &Accesses, cycle: Vec<Dependency>, level: Consistency) -> Result<Anomaly> {
    let preferred: Vec<u32> = cycle.iter().map(|edge| edge.from).take(MOST_OPS).collect();
    let explained = cycle.iter().map(|&edge| Ok((edge, reasons::of(all, edge, &preferred)?)));
    of_explained_cycle(all, &cycles::name(&cycle, level.timing()), explained.collect::<Result<_>>()?)
}

pub(super) fn of_explained_cycle(all: &Accesses, kind: &str, mut cycle: Vec<(Dependency, Reason)>) -> Result<Anomaly> {
    let earliest = cycle.iter().position_min_by_key(|(edge, _)| edge.from).unwrap_or(0);
    cycle.rotate_left(earliest);
    let (cycle, reasons): (Vec<Dependency>, Vec<Reason>) = cycle.into_iter().unzip();
    let members: Vec<u32> = cycle.iter().map(|edge| edge.from).collect();
    if cycle.iter().zip(members.iter().cycle().skip(1)).any(|(edge, &next)| edge.to != next) {
        return Err(Error::Internal("a cycle of transactions does not close".into()));
    }
    let cited: Vec<String> = members.iter().map(|&txn| all.history.cite(txn)).collect();
    let Reason { sentence, supporters } = reasons::joined(&reasons);
    let explanation = format!("{} each had to come before the next: {sentence}.", listed(&cited));

    let mut anomaly = Anomaly::at(all.history, kind, explanation, &with_culprit_last(all, members.clone()));
    let keys = cycle.iter().map(|edge| edge.key).filter(|&key| key != NO_KEY).unique().collect_vec();
    for (Dependency { from, to, relation, key, .. }, reason) in cycle.into_iter().zip(reasons) {
        let [from, to] = [from, to].map(|txn| all.history.entry(txn).index);
        let key = (key != NO_KEY).then(|| all.key_name(key));
        anomaly.cycle.push(Edge { from, to, relation, key, explanation: reason.sentence });
    }
    witness::add(all, anomaly, &witness::keeping_longest_reads(all, [members, supporters].concat(), &keys)?, &[])
}

/// Explains a history in which each order of some writes closes another cycle.
pub(super) fn of_refutations(
    all: &Accesses,
    found: &Dependencies,
    refutations: &[Refutation],
    level: Consistency,
) -> Result<Anomaly> {
    let case = |Refutation { assumed, known, consequent, .. }: &Refutation| {
        let assumed_edges = || [assumed].into_iter().chain(consequent);
        let members = assumed_edges().flat_map(|AssumedEdge { edge, first, .. }| [edge.from, edge.to, *first]);
        let members = members.chain(known.iter().flat_map(|edge| [edge.from, edge.to])).collect();
        let of_orders = assumed_edges().map(|&assumed| reasons::of_assumed(all, assumed));
        let of_history = known.iter().map(|&edge| reasons::of(all, edge, &[]));
        let reason = reasons::joined(&of_orders.chain(of_history).collect::<Result<Vec<_>, _>>()?);
        let [first, second] = [assumed.first, assumed.edge.to].map(|txn| all.history.cite(txn));
        let condition = match assumed.is_of_open_read {
            true => format!("{first} came before {second}"),
            false => format!("{first} wrote {} before {second}", all.key_in_words(assumed.edge.key)),
        };
        Ok(Case { condition, reason, members })
    };
    let cases = refutations.iter().map(case).collect::<Result<_>>()?;
    of_cases(all, found, &format!("{level}-cycle-exists"), "the writes", cases)
}

/// The cycle that closes if some transactions come in a certain order.
pub(super) struct Case {
    pub condition: String,
    pub reason: Reason,
    pub members: Vec<u32>,
}

/// The cases together must leave no order of what is `ordered`.
pub(super) fn of_cases(
    all: &Accesses,
    found: &Dependencies,
    kind: &str,
    ordered: &str,
    cases: Vec<Case>,
) -> Result<Anomaly> {
    let untold = cases.len().saturating_sub(REFUTATIONS_SHOWN);
    let told = cases[untold..].iter().map(|case| format!("If {}: {}.", case.condition, case.reason.sentence)).join(" ");
    let more =
        if untold > 0 { format!(" {untold} more such cycles rule out the other orders.") } else { String::new() };
    let explanation = format!("every order of {ordered} closes a cycle. {told}{more}");

    let members: Vec<u32> = cases.iter().flat_map(|case| &case.members).copied().sorted().dedup().collect();
    let anomaly = Anomaly::at(all.history, kind, explanation, &with_culprit_last(all, members.clone()));
    let supporters = cases.iter().flat_map(|case| &case.reason.supporters);
    let readers = members.iter().filter_map(|txn| found.seen_by.get(txn));
    witness::add(all, anomaly, &members.iter().chain(supporters).chain(readers).copied().collect_vec(), &[])
}

pub(super) fn of_bad_read(all: &Accesses, bad_read: &BadRead) -> Result<Anomaly> {
    let BadRead { key, read, flaw } = *bad_read;
    let (sentence, mut members) = explain(all, bad_read);
    members.push(read.txn);
    let anomaly = Anomaly { key: Some(all.key_name(key)), ..Anomaly::at(all.history, flaw.kind(), sentence, &members) };
    let telling = telling_values(all, bad_read);
    members.extend(telling.iter().filter_map(|&value| all.writer(key, value, read.txn)));
    witness::add(all, anomaly, &members, &telling.iter().map(|&value| [all.key(key), value]).collect_vec())
}

/// The first elements in which two lists differ.
fn divergence<'h>(one: &Access<'h>, other: &Access<'h>) -> Vec<Packed<'h>> {
    let common = one.list().zip(other.list()).take_while(|(one, other)| one == other).count();
    [one, other].into_iter().filter_map(|read| read.list().nth(common)).collect()
}

/// The values that the fault rests on, beyond those of the transactions that it names.
fn telling_values<'h>(all: &Accesses, &BadRead { key, read, flaw }: &BadRead<'h>) -> Vec<Packed<'h>> {
    match (flaw, all.datatype) {
        (Flaw::Unwritten { value }, _) => vec![value],
        (Flaw::Incompatible { other }, _) => divergence(&read, &other),
        (Flaw::Internal { earlier }, Datatype::Lists) => {
            let own: HashSet<Packed> = all.by(read.txn, key).iter().map(|access| access.value).collect();
            let last_of_others = |access: Access<'h>| access.list().filter(|element| !own.contains(element)).last();
            let ends = [read, earlier].into_iter().filter_map(last_of_others);
            divergence(&read, &earlier).into_iter().chain(ends).collect()
        }
        (Flaw::Internal { earlier }, Datatype::Registers) => vec![read.value, earlier.value],
        (Flaw::LostUpdate { .. }, Datatype::Registers) => vec![read.value],
        _ => Vec::new(),
    }
}

/// The sentence on a bad read, and the other transactions that it names.
fn explain(all: &Accesses, &BadRead { key, read, flaw }: &BadRead) -> (String, Vec<u32>) {
    let others = match flaw {
        Flaw::Unwritten { .. } | Flaw::Future { .. } | Flaw::Internal { .. } => vec![],
        Flaw::Duplicate { write } | Flaw::Aborted { write } | Flaw::Incompatible { other: write } => vec![write.txn],
        Flaw::Intermediate { write, .. } | Flaw::OutOfOrder { write, .. } => vec![write.txn],
        Flaw::DirtyUpdate { aborted, update } => vec![aborted.txn, update.txn],
        Flaw::LostUpdate { other } => vec![other],
        Flaw::OfRow(
            RowFlaw::Missed { first: write } | RowFlaw::Aborted { write } | RowFlaw::Intermediate { write },
            _,
        ) => vec![write.txn],
        Flaw::OfRow(..) => vec![],
    };
    let [reader, other] = [read.txn, *others.first().unwrap_or(&read.txn)].map(|txn| all.history.cite(txn));
    let whole = in_words(read.value);
    let wrote = if all.datatype == Datatype::Lists { "appended" } else { "wrote" };
    let saw = |part: Packed| match all.datatype {
        Datatype::Lists => format!("{reader} read {whole}, with {}", in_words(part)),
        _ => format!("{reader} read {whole}"),
    };
    let sentence = match flaw {
        Flaw::OfRow(flaw, predicate) => row_reasons::of_flaw(all, read, flaw, predicate),
        Flaw::Unwritten { value } => format!("{}, which nobody {wrote}.", saw(value)),
        Flaw::Duplicate { write } => format!("{} twice, but {other} appended it once.", saw(write.value)),
        Flaw::Aborted { write } => format!("{}, which only {other} {wrote}, and that failed.", saw(write.value)),
        Flaw::DirtyUpdate { aborted, update } => {
            let ([old, new], updater) = ([aborted.value, update.value].map(in_words), all.history.cite(update.txn));
            format!("{updater} appended {new} on top of the {old} of {other}, which failed: {reader} read {whole}.")
        }
        Flaw::Intermediate { write, next } => {
            let [first, next] = [write.value, next].map(in_words);
            format!("{reader} read {whole}, from the middle of {other}, which {wrote} {first} and then {next}.")
        }
        Flaw::Future { value } => format!("{}, which it {wrote} only afterwards.", saw(value)),
        Flaw::Incompatible { other: rival } => {
            let differing = divergence(&read, &rival).into_iter().map(in_words).join(" where the other has ");
            format!("{reader} read {whole} and {other} read {}: the one has {differing}.", in_words(rival.value))
        }
        Flaw::OutOfOrder { write, earlier } => {
            format!("{} but no {} before it, which {other} appended first.", saw(write.value), in_words(earlier))
        }
        Flaw::Internal { earlier } => {
            let (did, value) = (if earlier.is_write { wrote } else { "read" }, in_words(earlier.value));
            format!("{reader} {did} {value} and then read {whole}, which its own steps do not explain.")
        }
        Flaw::LostUpdate { other: rival } => {
            let written = |txn| all.by(txn, key).iter().rfind(|access| access.is_write).map(|write| write.value);
            let values = [rival, read.txn].into_iter().filter_map(written).map(in_words).join(" and ");
            format!("{other} and {reader} both read {whole}, and then {wrote} {values}, so one missed the other.")
        }
    };
    (sentence, others)
}
