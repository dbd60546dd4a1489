//! Turns what was found into anomalies, with their sentences and witnesses.

use super::accesses::{Access, Accesses, Datatype, in_words};
use super::bad_read::{BadRead, Flaw};
use super::dependencies::{Dependencies, Dependency, NO_KEY};
use super::reasons::{self, Reason};
use super::write_order::{AssumedEdge, Refutation};
use super::{cycles, witness};
use crate::history::{Error, Packed};
use crate::options::Consistency;
use crate::report::{Anomaly, Edge, MOST_OPS};
use foldhash::HashSet;

/// Of the orders of writes that were refuted, the explanation goes through the last few.
const REFUTATIONS_SHOWN: usize = 4;

fn listed(items: &[String]) -> String {
    match items {
        [all @ .., last] if !all.is_empty() && items.len() <= MOST_OPS => format!("{} and {last}", all.join(", ")),
        [only] => only.clone(),
        _ => format!("{} transactions", items.len()),
    }
}

pub(super) fn joined(sentences: &[&str]) -> String {
    match sentences.len().checked_sub(MOST_OPS) {
        Some(more @ 1..) => format!("{}; and {more} more such edges", sentences[..MOST_OPS].join("; ")),
        _ => sentences.join("; "),
    }
}

/// The last transaction to succeed is the one that completes the contradiction.
fn with_culprit_last(all: &Accesses, mut txns: Vec<u32>) -> Vec<u32> {
    txns.sort_by_key(|&txn| Some(all.history.entry(txn)).filter(|entry| entry.is_ok()).map(|entry| entry.ret));
    txns
}

pub(super) fn of_cycle(all: &Accesses, mut cycle: Vec<Dependency>, level: Consistency) -> Result<Anomaly, Error> {
    let earliest = (0..cycle.len()).min_by_key(|&place| cycle[place].from).unwrap_or(0);
    cycle.rotate_left(earliest);
    let members: Vec<u32> = cycle.iter().map(|edge| edge.from).collect();
    if cycle.iter().zip(members.iter().cycle().skip(1)).any(|(edge, &next)| edge.to != next) {
        return Err(Error::Internal("a cycle of transactions does not close".into()));
    }
    let preferred = &members[..members.len().min(MOST_OPS)];
    let reasons: Vec<Reason> = cycle.iter().map(|&edge| reasons::of(all, edge, preferred)).collect::<Result<_, _>>()?;
    let cited: Vec<String> = members.iter().map(|&txn| all.history.cite(txn)).collect();
    let sentences: Vec<&str> = reasons.iter().map(|reason| &*reason.sentence).collect();
    let explanation = format!("{} each had to come before the next: {}.", listed(&cited), joined(&sentences));

    let kind = cycles::name(&cycle, level.timing());
    let mut anomaly = Anomaly::at(all.history, &kind, explanation, &with_culprit_last(all, members.clone()));
    anomaly.cycle = cycle.iter().zip(&reasons).map(|(edge, reason)| explained(all, edge, reason)).collect();
    let supporters = reasons.into_iter().flat_map(|reason| reason.supporters);
    anomaly.witness = witness::of(all, supporters.chain(members).collect(), &[])?;
    Ok(anomaly)
}

fn explained(all: &Accesses, edge: &Dependency, reason: &Reason) -> Edge {
    Edge {
        from: all.history.entry(edge.from).index,
        to: all.history.entry(edge.to).index,
        relation: edge.relation,
        key: (edge.key != NO_KEY).then(|| all.key_name(edge.key)),
        explanation: reason.sentence.clone(),
    }
}

/// Explains a history in which each order of some writes closes another cycle.
pub(super) fn of_refutations(
    all: &Accesses,
    found: &Dependencies,
    refutations: &[Refutation],
    level: Consistency,
) -> Result<Anomaly, Error> {
    let mut members = Vec::new();
    let mut supporters = Vec::new();
    let mut cases = Vec::new();
    for Refutation { assumed, known, consequent, .. } in refutations {
        let assumed_edges = || [assumed].into_iter().chain(consequent);
        members
            .extend(assumed_edges().flat_map(|AssumedEdge { edge, first_writer }| [edge.from, edge.to, *first_writer]));
        members.extend(known.iter().flat_map(|edge| [edge.from, edge.to]));
        let of_orders = assumed_edges().map(|&assumed| reasons::of_assumed(all, assumed));
        let of_history = known.iter().map(|&edge| reasons::of(all, edge, &[]));
        let reasons: Vec<Reason> = of_orders.chain(of_history).collect::<Result<_, _>>()?;
        supporters.extend(reasons.iter().flat_map(|reason| &reason.supporters));
        cases.push(case(all, assumed, &reasons));
    }
    members.sort_unstable();
    members.dedup();
    let untold = cases.len().saturating_sub(REFUTATIONS_SHOWN);
    let more =
        if untold > 0 { format!(" {untold} more such cycles rule out the other orders.") } else { String::new() };
    let explanation = format!("every order of the writes closes a cycle. {}{more}", cases[untold..].join(" "));

    let kind = format!("{level}-cycle-exists");
    let mut anomaly = Anomaly::at(all.history, &kind, explanation, &with_culprit_last(all, members.clone()));
    supporters.extend(members.iter().filter_map(|txn| found.seen_by.get(txn)));
    anomaly.witness = witness::of(all, [members, supporters].concat(), &[])?;
    Ok(anomaly)
}

fn case(all: &Accesses, assumed: &AssumedEdge, reasons: &[Reason]) -> String {
    let [first, second] = [assumed.first_writer, assumed.edge.to].map(|txn| all.history.cite(txn));
    let sentences: Vec<&str> = reasons.iter().map(|reason| &*reason.sentence).collect();
    format!("If {first} wrote {} before {second}: {}.", all.key_in_words(assumed.edge.key), joined(&sentences))
}

pub(super) fn of_bad_read(all: &Accesses, bad_read: &BadRead) -> Result<Anomaly, Error> {
    let BadRead { key, read, flaw } = *bad_read;
    let others = match flaw {
        Flaw::Unwritten { .. } | Flaw::Future { .. } | Flaw::Internal { .. } => vec![],
        Flaw::Duplicate { write }
        | Flaw::Aborted { write }
        | Flaw::Intermediate { write, .. }
        | Flaw::OutOfOrder { write, .. } => vec![write.txn],
        Flaw::DirtyUpdate { aborted, update } => vec![aborted.txn, update.txn],
        Flaw::Incompatible { other } => vec![other.txn],
        Flaw::LostUpdate { other } => vec![other],
    };
    let members = [others, vec![read.txn]].concat();
    let mut anomaly = Anomaly::at(all.history, flaw.kind(), sentence(all, bad_read), &members);
    anomaly.key = Some(all.key_name(key));
    let telling = telling_values(all, bad_read);
    let writers = telling.iter().filter_map(|&value| all.writer(key, value, read.txn));
    let keyed: Vec<_> = telling.iter().map(|&value| [all.key(key), value]).collect();
    anomaly.witness = witness::of(all, writers.chain(members).collect(), &keyed)?;
    Ok(anomaly)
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

fn sentence(all: &Accesses, &BadRead { key, read, flaw }: &BadRead) -> String {
    let cite = |access: Access| all.history.cite(access.txn);
    let value = |access: Access| in_words(access.value);
    let wrote = if all.datatype == Datatype::Lists { "appended" } else { "wrote" };
    let reader = cite(read);
    let whole = value(read);
    let saw = |part: Packed| match all.datatype {
        Datatype::Lists => format!("{reader} read {whole}, with {}", in_words(part)),
        Datatype::Registers => format!("{reader} read {whole}"),
    };
    match flaw {
        Flaw::Unwritten { value } => format!("{}, which nobody {wrote}.", saw(value)),
        Flaw::Duplicate { write } => format!("{} twice, but {} appended it once.", saw(write.value), cite(write)),
        Flaw::Aborted { write } => {
            format!("{}, which only {} {wrote}, and that failed.", saw(write.value), cite(write))
        }
        Flaw::DirtyUpdate { aborted, update } => format!(
            "{} appended {} on top of the {} of {}, which failed: {reader} read {whole}.",
            cite(update),
            value(update),
            value(aborted),
            cite(aborted)
        ),
        Flaw::Intermediate { write, next } => format!(
            "{reader} read {whole}, from the middle of {}, which {wrote} {} and then {}.",
            cite(write),
            value(write),
            in_words(next)
        ),
        Flaw::Future { value } => format!("{}, which it {wrote} only afterwards.", saw(value)),
        Flaw::Incompatible { other } => {
            let differing: Vec<String> = divergence(&read, &other).into_iter().map(in_words).collect();
            let differing = differing.join(" where the other has ");
            format!("{reader} read {whole} and {} read {}: the one has {differing}.", cite(other), value(other))
        }
        Flaw::OutOfOrder { write, earlier } => {
            format!(
                "{} but no {} before it, which {} appended first.",
                saw(write.value),
                in_words(earlier),
                cite(write)
            )
        }
        Flaw::Internal { earlier } => {
            let did = if earlier.is_write { wrote } else { "read" };
            format!("{reader} {did} {} and then read {whole}, which its own steps do not explain.", value(earlier))
        }
        Flaw::LostUpdate { other } => {
            let written = |txn| all.by(txn, key).iter().rfind(|access| access.is_write).copied().map(value);
            let [first, second] = [other, read.txn].map(|txn| written(txn).unwrap_or_default());
            let other = all.history.cite(other);
            format!(
                "{other} and {reader} both read {whole}, and then {wrote} {first} and {second}, so one missed the other."
            )
        }
    }
}
