//! Turns a contradiction into a sentence, a shortest cycle and a witness.

use super::links::{Graph, Id, Members, NONE};
use crate::linearizability::subhistory::{LOST_WRITE, Link, STALE_READ, Timed, Violation};
use crate::report::Relation;
use foldhash::HashSet;
use itertools::Itertools;

/// A sentence names this many links of a chain at most.
const LONGEST_CHAIN: usize = 5;

impl<T> Graph<'_, T> {
    pub fn name(&self, id: Id) -> String {
        if id == self.initial() { "the initial state".into() } else { (self.describe)(self.op(id).id) }
    }

    /// The write that made the version which an operation wrote or read.
    fn version(&self, id: Id) -> Id {
        if self.node(id).is_read { self.node(id).source } else { id }
    }

    /// `named` are the operations that the explanation rests on, and `also` more for the witness.
    pub fn violation(&self, kind: &'static str, text: String, culprit: Id, named: &[Id], also: &[Id]) -> Violation {
        let real = |id: &Id| *id < self.initial();
        // Whatever a kept operation saw is kept too, and so is the proof that a write happened
        // where it did. Otherwise leaving things out would make an anomaly of its own.
        let (mut witness, mut queue) = (HashSet::default(), also.to_vec());
        for &id in named.iter().filter(|id| real(id)) {
            queue.push(id);
            let mut proven = id;
            while !self.node(proven).is_read
                && self.node(proven).seen_by != NONE
                && (!self.op(proven).is_ok() || (self.is_append)(&self.op(proven).op))
            {
                proven = self.node(proven).seen_by;
                if queue.contains(&proven) {
                    break;
                }
                queue.push(proven);
            }
        }
        while let Some(id) = queue.pop() {
            if real(&id) && witness.insert(id) {
                queue.push(self.node(id).source);
            }
        }
        Violation {
            kind,
            explanation: text,
            culprit: self.op(culprit).id,
            ops: named.iter().filter(|id| real(id)).map(|&id| self.op(id).id).collect(),
            links: self.links_among(named),
            witness: witness.into_iter().map(|id| (self.op(id).id, true)).collect(),
            ..Violation::default()
        }
    }

    /// Finds which of the named operations saw or extended which.
    fn links_among(&self, named: &[Id]) -> Vec<Link> {
        let real = || named.iter().copied().filter(|&id| id < self.initial());
        let link = |from: Id, to: Id| {
            let is_linked = from != to && (self.node(to).source == from || self.node(from).seen_by == to);
            let is_write = self.node(to).source == from && !self.node(to).is_read;
            let relation = if is_write { Relation::Ww } else { Relation::Wr };
            is_linked.then(|| (self.op(from).id, self.op(to).id, relation))
        };
        let links = real().cartesian_product(real()).filter_map(|(from, to)| link(from, to));
        links.sorted_by_key(|&(from, to, _)| (from, to)).dedup().collect()
    }

    /// The first of `members` to begin after `ended` had ended, and a read if there is one.
    fn first_after(&self, members: &[Id], ended: Id) -> Id {
        let after = members.iter().copied().filter(|&id| self.op(id).call > self.op(ended).ret);
        after.min_by_key(|&id| (!self.node(id).is_read, id)).expect("the zone says that there is one")
    }

    /// `late` comes after all of `earlier` in its chain, but ended before one of them began.
    pub fn out_of_order(&self, earlier: &[Id], late: Id) -> Violation {
        let early = self.first_after(earlier, late);
        let write = self.version(late);
        let [first, second, writer] = [early, late, write].map(|id| self.name(id));
        let (kind, culprit, text) = if self.node(early).is_read {
            (STALE_READ, early, format!("{first} missed {writer}, {}.", self.already(write, late, early)))
        } else if self.node(late).is_read {
            ("future-read", late, format!("{second} shows the effect of {first}, which had not begun when it ended."))
        } else {
            (
                "reordered-writes",
                early,
                format!("{first} took effect before {second}, which had ended before it began."),
            )
        };
        let mut forced = vec![self.version(early), early, write, late];
        forced.retain(|&id| id != self.initial());
        let proof = if (self.is_append)(&self.op(write).op) { self.node(write).seen_by } else { NONE };
        let named = [&forced[..], &[proof]].concat();
        let cycle = self.shortest_cycle(&forced);
        Violation { cycle, links: Vec::new(), ..self.violation(kind, text, culprit, &named, &[]) }
    }

    /// A clause on why `write` had certainly taken effect when `missed_by` began.
    fn already(&self, write: Id, proof: Id, missed_by: Id) -> String {
        match self.op(write).ret < self.op(missed_by).call {
            true => "which was acknowledged before it began".into(),
            false => format!("which {} had already seen before it began", self.name(proof)),
        }
    }

    /// Explains two chains of which each has an operation that ended before one of the other began.
    pub fn interleaved(&self, one: Members, other: Members) -> Violation {
        // Until the later of the two clashing operations ends, nothing is wrong.
        let shows_at = |op: &Timed<T>| if op.is_ok() { op.ret } else { op.call };
        let clash = |of: Members, with: Members| {
            let ops = of.ids.iter().filter(|&&id| id != self.initial()).map(|&id| self.op(id));
            ops.filter(|op| op.call > with.zone.first_end.0).map(shows_at).min()
        };
        let is_initial = one.zone.first_end.1 == NONE;
        match !is_initial && clash(other, one) > clash(one, other) {
            true => self.went_back(other, one),
            false => self.went_back(one, other),
        }
    }

    /// An operation shows the `old` chain although the `new` one had replaced it.
    fn went_back(&self, old: Members, new: Members) -> Violation {
        let new_first = new.zone.first_end.1;
        let culprit = self.first_after(old.ids, new_first);
        let (seen, missed) = (self.version(culprit), self.version(new_first));
        let [blamed, write] = [culprit, missed].map(|id| self.name(id));
        let what = match self.node(missed).saw_a_gap {
            true => format!("a delete, which {write} had already seen before it began"),
            false => format!("{write}, {}", self.already(missed, new_first, culprit)),
        };
        let lost = (self.is_append)(&self.op(missed).op) && self.node(missed).seen_by == NONE;
        let mut text = match (lost, self.node(culprit).is_read) {
            (true, true) => {
                format!("{write} was acknowledged, but {blamed}, which began later, lacks it, and no read ever saw it.")
            }
            (_, true) => format!("{blamed} missed {what}."),
            (_, false) => format!("{blamed} built on a value without {what}."),
        };
        let mut forced = vec![seen, culprit, missed, new_first];
        forced.retain(|&id| id != self.initial());
        let mut named = forced.clone();
        let mut links = Vec::new();
        if let Some((ended, began)) = self.proof_of_age(old, seen, new, missed) {
            named.extend([ended, began]);
            links.push((self.op(ended).id, self.op(began).id, Relation::Realtime));
            if !lost {
                let [first, second] = [ended, began].map(|id| self.name(id));
                text += &format!(" The value that it saw is the older one: {first} had ended before {second} began.");
                text += &self.chain_sentence(old, ended, seen);
                text += &self.chain_sentence(new, began, missed);
            }
        }
        let kind = if lost || !self.node(culprit).is_read { LOST_WRITE } else { STALE_READ };
        Violation { cycle: self.shortest_cycle(&forced), links, ..self.violation(kind, text, culprit, &named, &[]) }
    }

    /// An operation of `old` that ended before one of `new` began, on the two versions themselves if there is
    /// such a pair. `None` if `old` is the initial chain, which needs no proof.
    fn proof_of_age(&self, old: Members, seen: Id, new: Members, missed: Id) -> Option<(Id, Id)> {
        let first_to_end = Some(old.zone.first_end.1).filter(|&id| id != NONE)?;
        let on_seen = old.ids.iter().copied().filter(|&id| self.version(id) == seen).min_by_key(|&id| self.op(id).ret);
        let on_missed = new.ids.iter().copied().filter(|&id| self.version(id) == missed);
        on_seen.into_iter().chain([first_to_end]).find_map(|ended| {
            let is_after = |&id: &Id| self.op(id).call > self.op(ended).ret;
            Some((ended, on_missed.clone().chain(new.ids.iter().copied()).find(is_after)?))
        })
    }

    /// A sentence on why an operation that mentions another value says anything about `version`.
    fn chain_sentence(&self, chain: Members, cited: Id, version: Id) -> String {
        let writes: Vec<Id> = chain.ids.iter().copied().filter(|&id| !self.node(id).is_read).collect();
        let place = |id: Id| writes.iter().position(|&write| write == id);
        let (Some(one), Some(other)) = (place(self.version(cited)), place(version)) else { return String::new() };
        let steps = &writes[one.min(other)..=one.max(other)];
        let mut names: Vec<String> = steps.iter().map(|&id| self.name(id)).collect();
        match names.len() {
            1 => return String::new(),
            ..=LONGEST_CHAIN => {}
            count => drop(names.splice(2..count - 1, [format!("{} more", count - 3)])),
        }
        format!(" No other write can come inside the chain {}, in which each builds on the last.", names.join(", "))
    }

    /// Some kept operations are in no chain, so their links form a loop.
    pub fn circular(&self, members: &[Id]) -> Violation {
        let members: HashSet<Id> = members.iter().copied().collect();
        let stray =
            (0..self.initial()).find(|id| self.is_kept(*id) && !members.contains(id)).expect("one was left out");
        let start = self.version(stray);
        let ring: Vec<Id> =
            std::iter::successors(Some(start), |&id| Some(self.node(id).child).filter(|&next| next != start)).collect();
        let names: Vec<String> = ring.iter().take(6).map(|&id| self.name(id)).collect();
        let more = if ring.len() > 6 { format!(" and {} more", ring.len() - 6) } else { String::new() };
        let text =
            format!("{}{more} each need the value that another of them wrote, so none can be first.", names.join(", "));
        let mut violation =
            self.violation("circular-writes", text, start, &ring[..names.len()], &[&ring[..], &[stray]].concat());
        if ring.len() <= 6 {
            let edge = |&id: &Id| (self.op(id).id, self.op(self.node(id).child).id, Relation::Ww);
            violation.cycle = ring.iter().map(edge).collect();
        }
        violation
    }

    /// `forced` is in the order that the values dictate, which real time contradicts.
    fn shortest_cycle(&self, forced: &[Id]) -> Vec<Link> {
        let forced: Vec<Id> = forced.iter().copied().unique().collect();
        let link = |(one, next): (usize, usize)| {
            let (from, to) = (forced[one], forced[next]);
            let relation = match (self.node(from).is_read, self.node(to).is_read) {
                _ if one > next => (self.op(from).ret < self.op(to).call).then_some(Relation::Realtime)?,
                (false, false) => Relation::Ww,
                (true, false) => Relation::Rw,
                (false, true) if self.version(to) == from => Relation::Wr,
                _ => return None,
            };
            Some((self.op(from).id, self.op(to).id, relation))
        };
        // There are four operations at most, so every order of some of them can be tried.
        let mut orders = (2..=forced.len()).flat_map(|length| (0..forced.len()).permutations(length));
        orders.find_map(|order| order.into_iter().circular_tuple_windows().map(link).collect()).unwrap_or_default()
    }

    /// `observer` saw `value`, which only the failed operation at that place in the history, if any, wrote.
    pub fn unwritten(&self, observer: Id, value: String, failed: Option<u32>, also: &[Id]) -> Violation {
        let saw = format!("{} saw {value}", self.name(observer));
        let (kind, text) = match failed.map(self.describe) {
            Some(write) => ("failed-write-seen", format!("{saw}, but {write} was reported as certainly not done.")),
            None => ("unwritten-value", format!("{saw}, which nobody wrote.")),
        };
        let mut violation = self.violation(kind, text, observer, &[observer], also);
        violation.ops.extend(failed);
        violation.links.extend(failed.map(|write| (write, self.op(observer).id, Relation::Wr)));
        violation.witness.extend(failed.map(|write| (write, true)));
        violation
    }
}
