//! A set. Every replica must end with every element that is known to be in it.

use super::elements::Elements;
use super::finals::{Clients, Finals};
use super::findings::{Evidence, Findings, likewise};
use super::ops::{Op, in_words};
use crate::history::{Datum, Result};

const REPLICAS_NAMED: usize = 5;

/// What is demanded of the reads that come before the final ones.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum EarlierReads {
    /// They must only invent nothing. This is Jepsen's `set`.
    Ignored,
    /// What one has shown must stay. This is `set-full`.
    Binding,
    /// They must also hold all that was known when they began.
    Fresh,
}

/// All that the reads show of one element. The figures and the anomalies are both taken from this.
#[derive(Clone, Copy, Default)]
struct Sightings<'a, 'h> {
    /// The add that was the first to succeed.
    added: Option<&'a Op<'h>>,
    /// The add or the read that was the first to show that it is in the set.
    known: Option<&'a Op<'h>>,
    last_with: Option<&'a Op<'h>>,
    /// How many of the reads, from the last backwards, all hold it.
    streak: usize,
    is_in_final_state: bool,
    /// The first final state that had to hold it, and does not.
    lost_in: Option<&'a Op<'h>>,
}

impl<'a, 'h> Sightings<'a, 'h> {
    /// The operation because of which this read must hold the element.
    fn owed_to(&self, read: &Op, earlier_reads: EarlierReads) -> Option<&'a Op<'h>> {
        let reads_count = earlier_reads != EarlierReads::Ignored || self.is_in_final_state;
        let is_before = |op: &&Op| op.entry.ret < read.entry.call;
        self.added.filter(is_before).or(self.known.filter(is_before).filter(|_| reads_count))
    }

    fn is_stable(&self) -> bool {
        self.is_in_final_state && self.lost_in.is_none()
    }
}

struct Set<'a, 'h> {
    earlier_reads: EarlierReads,
    elements: Elements<'a, 'h>,
    /// These are in the order of the elements.
    sightings: Vec<Sightings<'a, 'h>>,
    latest_first: Vec<&'a Op<'h>>,
    finals: Finals<'a, 'h>,
}

pub(super) fn check(ops: &[Op], rule: EarlierReads, clients: Clients, findings: &mut Findings) -> Result<()> {
    let mut set = Set::of(ops, rule, clients)?;
    // Maelstrom, whose histories name no nodes, takes each read as a set, however often it lists an element.
    let is_maelstroms = clients == Clients::BoundToNodes && ops.iter().all(|op| op.node.is_none());
    set.elements.report_unexplained(!is_maelstroms, findings);
    if !findings.options.is_unfinished {
        set.judge_final_states(findings)?;
        set.count(findings);
        set.doubt(findings)?;
        findings.doubt_missing_reads(set.finals.gap(ops, clients == Clients::BoundToNodes));
    }
    if rule != EarlierReads::Ignored {
        set.judge_staleness(findings);
    }
    Ok(())
}

impl<'a, 'h> Set<'a, 'h> {
    fn of(ops: &'a [Op<'h>], earlier_reads: EarlierReads, clients: Clients) -> Result<Set<'a, 'h>> {
        let mut elements = Elements::of(ops, "add");
        let finals = Finals::of(ops, clients);
        let latest_first: Vec<&Op> = ops.iter().rev().filter(|op| op.is_ok("read")).collect();
        let adds = elements.all.values().map(|element| element.acknowledged());
        let mut sightings: Vec<Sightings> =
            adds.map(|added| Sightings { added, known: added, ..Sightings::default() }).collect();
        for (later_reads, &read) in latest_first.iter().enumerate() {
            let is_state = finals.is_state(read);
            for number in elements.admit_read(read)? {
                let seen = &mut sightings[number];
                seen.known = seen.known.filter(|known| known.entry.ret < read.entry.ret).or(Some(read));
                seen.last_with.get_or_insert(read);
                seen.streak += usize::from(seen.streak == later_reads);
                seen.is_in_final_state |= is_state;
            }
        }
        Ok(Set { earlier_reads, elements, sightings, latest_first, finals })
    }

    /// The numbers of the elements that a read lacks, although they were known when it began.
    fn missing_from(&self, read: &Op) -> Result<Vec<usize>> {
        let mut is_held = vec![false; self.sightings.len()];
        for number in read.elements()?.iter().filter_map(|value| self.elements.all.get_index_of(value)) {
            is_held[number] = true;
        }
        let is_missing = |&number: &usize| self.sightings[number].owed_to(read, self.earlier_reads).is_some();
        Ok((0..is_held.len()).filter(|&number| !is_held[number]).filter(is_missing).collect())
    }

    fn value(&self, number: usize) -> &'a Datum {
        self.elements.all.get_index(number).expect("the numbers are those of the elements").0
    }

    fn judge_final_states(&mut self, findings: &mut Findings) -> Result<()> {
        let mut shortfalls = Vec::new();
        for &read in &self.finals.states {
            let missing = self.missing_from(read)?;
            missing.iter().for_each(|&number| _ = self.sightings[number].lost_in.get_or_insert(read));
            shortfalls.extend((!missing.is_empty()).then(|| format!("{} lacks {}", read.located(), missing.len())));
        }
        let lost: Vec<(usize, &Op)> =
            self.sightings.iter().enumerate().filter_map(|(number, seen)| Some((number, seen.lost_in?))).collect();
        findings.count("lost", lost.len());
        let Some(&(first, read)) = lost.first() else { return Ok(()) };

        let which = if self.finals.is_marked { "final" } else { "last" };
        let (proof, located) = (self.proof(first, read), read.located());
        let mut explanation = format!("{proof} before the {which} read {located} began, and that read lacks it.");
        explanation += &likewise(lost.iter().map(|&(number, _)| self.value(number)));
        let reads = self.finals.states.len();
        if reads > 1 {
            let unnamed = shortfalls.len().saturating_sub(REPLICAS_NAMED);
            shortfalls.truncate(REPLICAS_NAMED);
            shortfalls.extend((unnamed > 0).then(|| format!("and {unnamed} more lack some")));
            explanation += &format!(" Of the {reads} {which} reads, {}.", shortfalls.join(", "));
        }
        findings.blame_loss("lost-element", explanation, self.evidence(first, read));
        Ok(())
    }

    /// A clause on why the read had to hold the element.
    fn proof(&self, number: usize, read: &Op) -> String {
        let known = self.sightings[number].owed_to(read, self.earlier_reads).expect("it is missing from the read");
        let verb = if known.f == "add" { "added" } else { "read" };
        format!("{} had {verb} {}", known.located(), in_words(self.value(number)))
    }

    /// The final states are kept in the witness, since they decide between a lost element and a stale read.
    fn evidence(&self, number: usize, read: &'a Op<'h>) -> Evidence<'a, 'h> {
        let named = self.sightings[number].owed_to(read, self.earlier_reads).into_iter().chain([read]).collect();
        let supporting = [&self.elements.all[number].attempts[..], &self.finals.states].concat();
        Evidence { named, supporting, element: Some(self.value(number)) }
    }

    fn judge_staleness(&self, findings: &mut Findings) {
        let stale_read = |(number, seen): (usize, &Sightings)| {
            let read = *self.latest_first.get(seen.streak)?;
            (seen.is_stable() && seen.owed_to(read, self.earlier_reads).is_some()).then_some((number, read))
        };
        let stale: Vec<(usize, &Op)> = self.sightings.iter().enumerate().filter_map(stale_read).collect();
        findings.count("stale", stale.len());
        let Some(&(first, read)) = stale.first().filter(|_| self.earlier_reads == EarlierReads::Fresh) else { return };
        let (proof, located) = (self.proof(first, read), read.located());
        let later = self.sightings[first].last_with.expect("a final state holds it").located();
        let others = likewise(stale.iter().map(|&(number, _)| self.value(number)));
        let explanation =
            format!("{proof} when {located} began, but that read lacks it, though {later} has it.{others}");
        findings.blame("stale-read", explanation, self.evidence(first, read));
    }

    fn how_many(&self, is_counted: impl Fn(&Sightings) -> bool) -> usize {
        self.sightings.iter().filter(|seen| is_counted(seen)).count()
    }

    /// The acknowledged elements that no final state holds or had to hold.
    fn late(&self) -> usize {
        self.how_many(|seen| seen.added.is_some() && !seen.is_in_final_state && seen.lost_in.is_none())
    }

    fn count(&self, findings: &mut Findings) {
        let stable = self.how_many(|seen| seen.is_stable());
        if self.earlier_reads == EarlierReads::Ignored {
            findings.count("acknowledged", self.how_many(|seen| seen.added.is_some()));
            findings.count("ok", stable);
            findings.count("recovered", self.how_many(|seen| seen.is_stable() && seen.added.is_none()));
            findings.count("never-read", self.late());
        } else {
            findings.count("stable", stable);
            findings.count("never-read", self.how_many(|seen| !seen.is_in_final_state && seen.lost_in.is_none()));
        }
    }

    fn doubt(&self, findings: &mut Findings) -> Result<()> {
        let acknowledged = self.how_many(|seen| seen.added.is_some());
        if !self.latest_first.is_empty() {
            let is_vacuous = !self.sightings.iter().any(Sightings::is_stable);
            findings.observe_unless(is_vacuous.then_some("no last read of the set had to hold an element, or did"));
        }
        let is_too_early = self.earlier_reads == EarlierReads::Ignored && 2 * self.late() > acknowledged;
        let gap = match self.latest_first.first() {
            None => (acknowledged > 0).then(|| "the set was never read".into()),
            Some(last) => is_too_early
                .then(|| format!("most adds were acknowledged after the last read, {last}, began, so it says little")),
        };
        findings.doubt_missing_reads(gap);
        for read in &self.finals.outdated {
            if let (read, missing @ 1..) = (read.located(), self.missing_from(read)?.len()) {
                let doubt = "no later read shows whether that node caught up";
                findings.doubt(format!("{read} lacks {missing} of the elements, and {doubt}"));
            }
        }
        Ok(())
    }
}
