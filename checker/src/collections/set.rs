//! A set. Every replica must end with every element that is known to be in it.

use super::elements::{Elements, Unexplained};
use super::finals::{Clients, Finals};
use super::findings::{Alike, Evidence, Findings};
use super::ops::{Op, Ops, in_words};
use crate::history::{Datum, NEVER, Result};
use foldhash::HashMap;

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

/// One class of the elements.
struct Set<'a, 'h> {
    earlier_reads: EarlierReads,
    elements: Elements<'a, 'h>,
    /// These are in the order of the elements.
    sightings: Vec<Sightings<'a, 'h>>,
    latest_first: Vec<&'a Op<'h>>,
    finals: &'a Finals<'a>,
}

/// What the reads show of all the elements.
#[derive(Default)]
struct Totals {
    unexplained: Unexplained,
    lost: Alike,
    stale: Alike,
    /// How many elements each final or outdated read lacks, by its invocation.
    shortfalls: HashMap<u32, usize>,
    acknowledged: usize,
    stable: usize,
    /// The stable elements that were not acknowledged.
    recovered: usize,
    /// The elements that no final state holds or had to hold, and the acknowledged ones among them.
    never_read: usize,
    late: usize,
}

pub(super) fn check(ops: Ops, rule: EarlierReads, clients: Clients, findings: &mut Findings) -> Result<()> {
    let (finals, is_finished) = (Finals::of(ops, clients), !findings.options.is_unfinished);
    let mut totals = Totals::default();
    ops.by_element(finals.reads, |class| {
        let mut set = Set::of(class, rule, &finals)?;
        set.elements.add_unexplained(|read| NEVER - read.entry.call, &mut totals.unexplained);
        if is_finished {
            set.add_losses(&mut totals)?;
        }
        set.add_stale(&mut totals.stale);
        set.count(&mut totals);
        Ok(())
    })?;
    // Maelstrom, whose histories name no nodes, takes each read as a set, however often it lists an element.
    let is_maelstroms = clients == Clients::BoundToNodes && !finals.names_nodes;
    std::mem::take(&mut totals.unexplained).report(!is_maelstroms, findings);
    if is_finished {
        totals.report_losses(&finals, findings);
        totals.count(rule, findings);
        totals.doubt(rule, &finals, findings);
        findings.doubt_missing_reads(finals.gap(clients == Clients::BoundToNodes));
    }
    if rule != EarlierReads::Ignored {
        findings.count("stale", totals.stale.count);
    }
    if let Some((explanation, evidence)) = totals.stale.explained().filter(|_| rule == EarlierReads::Fresh) {
        findings.blame("stale-read", explanation, evidence);
    }
    Ok(())
}

impl<'a, 'h> Set<'a, 'h> {
    fn of(ops: &'a [Op<'h>], earlier_reads: EarlierReads, finals: &'a Finals<'a>) -> Result<Set<'a, 'h>> {
        let mut elements = Elements::of(ops, "add");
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

    /// The same read as it is in this class.
    fn own(&self, read: &Op) -> &'a Op<'h> {
        self.latest_first[self.latest_first.partition_point(|other| other.entry.call > read.entry.call)]
    }

    /// Elements are explained in the order of their first adds.
    fn order(&self, number: usize) -> u32 {
        self.elements.all[number].attempts[0].entry.call
    }

    fn add_losses(&mut self, totals: &mut Totals) -> Result<()> {
        for read in self.finals.states.iter().chain(&self.finals.outdated) {
            let read = self.own(read);
            let missing = self.missing_from(read)?;
            *totals.shortfalls.entry(read.entry.call).or_default() += missing.len();
            if self.finals.is_state(read) {
                missing.iter().for_each(|&number| _ = self.sightings[number].lost_in.get_or_insert(read));
            }
        }
        for (number, read) in self.sightings.iter().enumerate().filter_map(|(at, seen)| Some((at, seen.lost_in?))) {
            totals.lost.add(self.order(number), self.value(number), || {
                let (proof, which, located) = (self.proof(number, read), which(self.finals), read.located());
                let explanation = format!("{proof} before the {which} read {located} began, and that read lacks it.");
                (explanation, self.evidence(number, read))
            });
        }
        Ok(())
    }

    /// A clause on why the read had to hold the element.
    fn proof(&self, number: usize, read: &Op) -> String {
        let known = self.sightings[number].owed_to(read, self.earlier_reads).expect("it is missing from the read");
        let verb = if known.f == "add" { "added" } else { "read" };
        format!("{} had {verb} {}", known.located(), in_words(self.value(number)))
    }

    /// The final states are kept in the witness, since they decide between a lost element and a stale read.
    fn evidence(&self, number: usize, read: &'a Op<'h>) -> Evidence {
        let named = self.sightings[number].owed_to(read, self.earlier_reads).into_iter().chain([read]);
        let attempts = self.elements.all[number].attempts.iter().copied();
        Evidence::naming(named).supported_by(attempts).supported_by(&self.finals.states).about(self.value(number))
    }

    fn add_stale(&self, stale: &mut Alike) {
        for (number, seen) in self.sightings.iter().enumerate().filter(|(_, seen)| seen.is_stable()) {
            let is_owed = |read: &&&Op| seen.owed_to(read, self.earlier_reads).is_some();
            let Some(&read) = self.latest_first.get(seen.streak).filter(is_owed) else { continue };
            stale.add(self.order(number), self.value(number), || {
                let (proof, located) = (self.proof(number, read), read.located());
                let later = seen.last_with.expect("a final state holds it").located();
                let explanation =
                    format!("{proof} when {located} began, but that read lacks it, though {later} has it.");
                (explanation, self.evidence(number, read))
            });
        }
    }

    fn count(&self, totals: &mut Totals) {
        for seen in &self.sightings {
            let (is_acknowledged, is_unread) =
                (seen.added.is_some(), !seen.is_in_final_state && seen.lost_in.is_none());
            totals.acknowledged += usize::from(is_acknowledged);
            totals.stable += usize::from(seen.is_stable());
            totals.recovered += usize::from(seen.is_stable() && !is_acknowledged);
            totals.never_read += usize::from(is_unread);
            totals.late += usize::from(is_unread && is_acknowledged);
        }
    }
}

fn which(finals: &Finals) -> &'static str {
    if finals.is_marked { "final" } else { "last" }
}

impl Totals {
    fn shortfall(&self, read: &Op) -> Option<usize> {
        self.shortfalls.get(&read.entry.call).copied().filter(|&missing| missing > 0)
    }

    fn report_losses(&mut self, finals: &Finals, findings: &mut Findings) {
        findings.count("lost", self.lost.count);
        let Some((mut explanation, evidence)) = std::mem::take(&mut self.lost).explained() else { return };
        let reads = finals.states.len();
        if reads > 1 {
            let in_words = |read: &Op| Some(format!("{} lacks {}", read.located(), self.shortfall(read)?));
            let mut shortfalls: Vec<String> = finals.states.iter().filter_map(in_words).collect();
            let unnamed = shortfalls.len().saturating_sub(REPLICAS_NAMED);
            shortfalls.truncate(REPLICAS_NAMED);
            shortfalls.extend((unnamed > 0).then(|| format!("and {unnamed} more lack some")));
            explanation += &format!(" Of the {reads} {} reads, {}.", which(finals), shortfalls.join(", "));
        }
        findings.blame_loss("lost-element", explanation, evidence);
    }

    fn count(&self, rule: EarlierReads, findings: &mut Findings) {
        if rule == EarlierReads::Ignored {
            findings.count("acknowledged", self.acknowledged);
            findings.count("ok", self.stable);
            findings.count("recovered", self.recovered);
            findings.count("never-read", self.late);
        } else {
            findings.count("stable", self.stable);
            findings.count("never-read", self.never_read);
        }
    }

    fn doubt(&self, rule: EarlierReads, finals: &Finals, findings: &mut Findings) {
        if finals.last_read.is_some() {
            findings
                .observe_unless((self.stable == 0).then_some("no last read of the set had to hold an element, or did"));
        }
        let is_too_early = rule == EarlierReads::Ignored && 2 * self.late > self.acknowledged;
        let gap = match &finals.last_read {
            None => (self.acknowledged > 0).then(|| "the set was never read".into()),
            Some(last) => is_too_early
                .then(|| format!("most adds were acknowledged after the last read, {last}, began, so it says little")),
        };
        findings.doubt_missing_reads(gap);
        for read in &finals.outdated {
            if let Some(missing) = self.shortfall(read) {
                let doubt = "no later read shows whether that node caught up";
                findings.doubt(format!("{} lacks {missing} of the elements, and {doubt}", read.located()));
            }
        }
    }
}
