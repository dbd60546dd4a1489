//! A set that is read throughout. Each element's fate follows from the last read with it and the last without.

use super::elements::Elements;
use super::findings::{Evidence, Findings, likewise};
use super::ops::{Op, in_words};
use crate::Error;
use crate::history::Datum;

#[derive(Clone, Copy, Default)]
struct Sightings<'a, 'h> {
    /// The add or the read that was the first to show that it is in the set.
    known: Option<&'a Op<'h>>,
    last_with: Option<&'a Op<'h>>,
    /// How many of the reads, from the last backwards, all hold it.
    streak: usize,
}

/// An element that a read lacked when it was known to be in the set.
struct Absence<'a, 'h> {
    value: &'a Datum,
    known: &'a Op<'h>,
    read: &'a Op<'h>,
    /// The read in which it came back.
    again: Option<&'a Op<'h>>,
}

pub(super) fn check(ops: &[Op], forbids_stale: bool, findings: &mut Findings) -> Result<(), Error> {
    let mut elements = Elements::of(ops, "add");
    let latest_first: Vec<&Op> = ops.iter().rev().filter(|op| op.is_ok("read")).collect();
    let added =
        elements.all.values().map(|element| Sightings { known: element.acknowledged(), ..Sightings::default() });
    let mut sightings: Vec<Sightings> = added.collect();
    for (later_reads, &read) in latest_first.iter().enumerate() {
        for number in elements.admit_read(read)? {
            let seen = &mut sightings[number];
            seen.known = seen.known.filter(|known| known.entry.ret < read.entry.ret).or(Some(read));
            seen.last_with.get_or_insert(read);
            seen.streak += usize::from(seen.streak == later_reads);
        }
    }
    elements.report_strays(findings);

    let mut stale = Vec::new();
    let mut lost = Vec::new();
    for (&value, seen) in elements.all.keys().zip(&sightings) {
        let Some(known) = seen.known else { continue };
        let Some(&read) = latest_first.get(seen.streak).filter(|read| read.entry.call > known.entry.ret) else {
            continue;
        };
        let again = seen.last_with.filter(|_| seen.streak > 0);
        if again.is_some() { &mut stale } else { &mut lost }.push(Absence { value, known, read, again });
    }
    let stable = sightings.iter().filter(|seen| seen.streak > 0).count();
    findings.count("stable", stable);
    findings.count("stale", stale.len());
    findings.count("lost", lost.len());
    findings.count("never-read", sightings.len() - stable - lost.len());
    if stable > 0 {
        findings.observe();
    }
    if latest_first.is_empty() && sightings.iter().any(|seen| seen.known.is_some()) {
        findings.doubt("the set was never read");
    }
    blame("lost-element", &lost, &elements, findings);
    if forbids_stale {
        blame("stale-read", &stale, &elements, findings);
    }
    Ok(())
}

fn blame(kind: &str, absences: &[Absence], elements: &Elements, findings: &mut Findings) {
    let Some(&Absence { value, known, read, again }) = absences.first() else { return };
    let verb = if known.f == "add" { "added" } else { "read" };
    let fate = again.map_or(", and no later read has it".into(), |again| format!(", though {} has it", again.cited()));
    let explanation = format!(
        "{} had {verb} {} when {} began, but that read lacks it{fate}.{}",
        known.cited(),
        in_words(value),
        read.cited(),
        likewise(absences.iter().map(|absence| absence.value))
    );
    let supporting = elements.all[value].attempts.iter().copied().chain(again).collect();
    findings.blame(kind, explanation, Evidence { named: vec![known, read], supporting, element: Some(value) });
}
