//! What stands out about an anomaly's operations: who answered them in which role, under which faults, how often
//! they were sent, and what came between a write and the read that it went wrong in.

use super::changes::{Changes, Sort};
use super::value::{Sightings, accumulates, subject, written};
use crate::analysis::context::{Card, Context};
use crate::analysis::fault::Fault;
use crate::analysis::incident::Incident;
use crate::analysis::recording::Recording;
use crate::analysis::timeline::Placed;
use crate::analysis::timings::End;
use crate::analysis::words::counted;
use itertools::Itertools;

/// Of more operations, only the marked one and the write that it is about are spoken of.
const MOST_OPS: usize = 5;
const MOST_OTHER_REPEATS: usize = 2;
/// A finding of the harness is set against the changes of this many seconds before it.
const BEFORE_FINDING: u64 = 3;

/// What tells one cause from another with the same kind of anomaly. The most telling comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, derive_more::Display)]
pub enum Circumstance {
    #[display("with no fault before it")]
    NoFault,
    #[display("of a write that was sent again across a shard's move")]
    RepeatAcrossMove,
    #[display("of a write that was sent again")]
    Repeat,
    #[display("at a leader that had been replaced")]
    FormerLeader,
    #[display("of a write that was acknowledged during a fault")]
    WriteDuringFault,
    #[display("across a shard's move")]
    Move,
    #[display("after a fault on the nodes that had the write")]
    FaultAfterWrite,
    #[display("at a node that did not lead")]
    Follower,
    #[display("at a node that forgot it in a restart")]
    Forgotten,
    #[display("at a node that the messages did not bring it to")]
    Undelivered,
}

#[derive(Default)]
pub struct Highlights<'a> {
    pub sentences: Vec<String>,
    pub circumstance: Option<Circumstance>,
    /// The operations that the sentences name beside the anomaly's own.
    pub named: Vec<&'a Placed<'a>>,
}

/// Such as "#12 on n1".
fn located(op: &Placed) -> String {
    format!("#{}{}", op.index(), op.operation.node().map(|node| format!(" on {node}")).unwrap_or_default())
}

impl<'a> Highlights<'a> {
    /// With `follows_reads`, the write that the anomaly is about is followed through the reads of its key.
    pub fn of(context: &Context<'a>, card: &Card<'a>, follows_reads: bool) -> Highlights<'a> {
        let mut all = Highlights::default();
        let (incident, recording, write) = (&card.incident, context.recording, subject(card));
        if incident.work.is_some() || incident.showed.is_none() {
            return all;
        }
        if incident.ops.is_empty() {
            let from = incident.to.saturating_sub(BEFORE_FINDING * recording.second());
            let (length, before) = (recording.length(from, incident.to), Changes::between(incident, from, incident.to));
            all.sentences.extend(
                (!before.is_empty()).then(|| format!("In the {length} before it was noticed, there came {before}.")),
            );
            return all;
        }
        for op in &incident.ops {
            let (is_write, is_culprit) = (write.is_some_and(|write| write.index() == op.index()), card.is_culprit(op));
            // How often a write was sent says nothing about why it is missing.
            if op.outcome == End::Fail || (card.is_duplicate() && (write.is_none() || is_write)) {
                all.tell_attempts(context, incident, op);
            }
            if op.is_ok() && (is_write || is_culprit || (write.is_none() && incident.ops.len() <= MOST_OPS)) {
                all.tell_role(incident, op, is_culprit);
                all.tell_fault(incident, op, is_write);
            }
        }
        if follows_reads && let Some(culprit) = card.culprit() {
            let ends = write.map(|write| all.tell_sightings(context, card, write).unwrap_or([write, culprit]));
            match write.zip(ends) {
                Some((write, ends)) => all.tell_interval(context, card, write, ends),
                None => all.tell_overlap(incident),
            }
            all.tell_other_repeats(context, card, ends.map_or(culprit, |[_, first_wrong]| first_wrong));
        }
        if context.run.is_some() && recording.faults.iter().all(|fault| fault.is_routine || fault.start > incident.to) {
            all.sentences.push("No fault had been caused by then.".into());
            if incident.moves(incident.from, incident.to).is_empty() {
                all.note(Circumstance::NoFault);
            }
        }
        all
    }

    fn note(&mut self, circumstance: Circumstance) {
        self.circumstance = Some(self.circumstance.map_or(circumstance, |other| other.min(circumstance)));
    }

    /// Spells each fault out only where it is first named.
    pub fn shorten(&mut self, recording: &Recording) {
        for fault in recording.faults.iter().filter(|fault| !fault.is_routine) {
            let whole = recording.brief(fault);
            for sentence in self.sentences.iter_mut().filter(|sentence| sentence.contains(&whole)).skip(1) {
                *sentence = sentence
                    .replace(&whole, &format!("the {} fault from {}", fault.name, recording.clock(fault.start)));
            }
        }
    }

    fn tell_attempts(&mut self, context: &Context, incident: &Incident, op: &Placed) {
        let (recording, index) = (incident.recording, op.index());
        if op.outcome == End::Fail {
            let error = op.operation.error().map(|error| format!(", with “{error}”")).unwrap_or_default();
            let sent =
                op.groups.first().map(|_| format!(" It had been sent {}, and not refused.", context.attempts(op)));
            let (after, sent) = (recording.length(op.start, op.last_seen()), sent.unwrap_or_default());
            self.sentences.push(format!("#{index} was reported as certainly not done after {after}{error}.{sent}"));
        } else if op.groups.len() > 1 {
            let answer = match (op.is_ok(), op.is_repeat) {
                (false, _) => "No attempt was answered",
                (true, true) => "The last attempt was recognised as a repeat",
                (true, false) => "The last attempt was answered as a new write, and not as a repeat",
            };
            let (attempts, meanwhile) = (context.attempts(op), Changes::between(incident, op.start, op.last_seen()));
            self.sentences
                .push(format!("The client sent #{index} {attempts}. {answer}. Meanwhile there came {meanwhile}."));
            self.note(if op.groups.iter().all_equal() { Circumstance::Repeat } else { Circumstance::RepeatAcrossMove });
        }
        if let Some(&time) = incident.late_copies(op).last() {
            let (between, after) = (Changes::between(incident, op.start, time), recording.length(op.last_seen(), time));
            let copy =
                format!("A late copy of #{index} was sent at {}, {after} after its answer", recording.clock(time));
            self.sentences
                .push(format!("{copy}, and should have changed nothing. Between the two there came {between}."));
            let has_moved = between.sorts().contains(&Sort::Move);
            self.note(if has_moved { Circumstance::RepeatAcrossMove } else { Circumstance::Repeat });
        }
    }

    /// A write that replaces the value and takes effect twice wipes out others, and the checker may name only those.
    fn tell_other_repeats(&mut self, context: &Context<'a>, card: &Card<'a>, until: &'a Placed<'a>) {
        let incident = &card.incident;
        let times = incident.from..=until.last_seen();
        let came_again = |op: &&Placed| {
            let is_beside = op.start <= *times.end() && op.last_seen() >= *times.start();
            let retry = (op.groups.len() > 1 && !op.is_repeat && is_beside).then(|| op.last_seen());
            let last = incident.late_copies(op).into_iter().filter(|time| times.contains(time)).chain(retry).max();
            last.is_some_and(|time| {
                Changes::between(incident, op.start, time).sorts().any(|sort| sort != Sort::Failover)
            })
        };
        let is_told = |op: &Placed| card.is_duplicate() && card.anomaly.ops.contains(&op.index());
        let replaces = |op: &&Placed| op.key.is_some() && !op.groups.is_empty() && !accumulates(op) && !is_told(op);
        let repeats = context.on_key_of(until).filter(replaces).filter(came_again).tail(MOST_OTHER_REPEATS);
        let circumstance = self.circumstance;
        for op in repeats {
            let words =
                format!("#{} ({}) on the same key was sent more than once.", op.index(), op.operation.summary());
            self.sentences.push(words);
            self.tell_attempts(context, incident, op);
            self.named.push(op);
        }
        // Such a write may be there by chance, so it tells no causes apart.
        self.circumstance = circumstance;
    }

    /// The monitor sees a change late, so a node that is about to be seen leading may lead already.
    fn tell_role(&mut self, incident: &Incident, op: &Placed, is_culprit: bool) {
        let recording = incident.recording;
        let topology = &recording.topology;
        let Some((node, group)) = op.operation.node().and_then(|node| Some((node, topology.group_of(node)?))) else {
            return;
        };
        let (index, soon) = (op.index(), op.start..=op.last_seen() + recording.monitor_lag());
        if let Some(shard) = op.shard
            && let owners @ [owner, ..] = topology.owners(shard, &soon)
            && owner.time <= op.start
            && owners.iter().all(|owner| owner.value != group)
        {
            let (own, other, since) = (topology.name(group), topology.name(owner.value), recording.clock(owner.time));
            self.sentences.push(format!("#{index} was answered by {node} of {own}, although {other} had been serving shard {shard} since {since}."));
        }
        let leaders = topology.leaders(group, &soon);
        let Some(leader) = leaders.first().filter(|leader| leader.time <= op.start) else { return };
        if op.operation.is_final() {
            return;
        }
        let (other, again) = (&leader.value, leaders.iter().find(|leader| leader.value == node));
        if topology.leaders(group, &(0..=leader.time)).iter().rev().nth(1).is_some_and(|was| was.value == node) {
            let since = recording.length(leader.time, op.start);
            let again = again.map(|again| format!(" {node} was next seen leading at {}.", recording.clock(again.time)));
            self.sentences.push(format!(
                "#{index} was answered by {node}, the former leader. {other} had been seen leading in its place {since} \
                 before the operation began.{}",
                again.unwrap_or_default()
            ));
            self.note(Circumstance::FormerLeader);
        } else if again.is_none() && is_culprit && op.is_read() {
            self.sentences.push(format!("#{index} was answered by {node}, which was not the leader. {other} was."));
            self.note(Circumstance::Follower);
        } else if let [_, next, ..] = leaders
            && leader.value == node
            && recording.rotation.is_none_or(|rotation| next.time < rotation)
        {
            let (other, at) = (&next.value, recording.clock(next.time));
            self.sentences.push(format!("#{index} was answered by {node} around the end of its time as leader. {other} was seen leading in its place at {at}."));
        }
    }

    /// A fault on other nodes of the group matters for a write, which those nodes should have had a part in.
    fn tell_fault(&mut self, incident: &Incident, op: &Placed, is_write: bool) {
        let recording = incident.recording;
        let Some(node) = op.operation.node() else { return };
        let group = recording.topology.group_of(node);
        let since = if op.is_read() { op.start } else { op.last_seen() };
        let is_in_force =
            |fault: &&Fault| !fault.is_routine && fault.start <= op.last_seen() && recording.end_of(fault) >= since;
        let in_force = || recording.faults.iter().rev().filter(is_in_force);
        let is_peer = |other: &String| is_write && group.is_some() && recording.topology.group_of(other) == group;
        let on_node = in_force().find(|fault| fault.nodes.iter().any(|own| own == node));
        let Some(fault) = on_node.or_else(|| in_force().find(|fault| fault.nodes.iter().any(is_peer))) else { return };
        let (index, words) = (op.index(), recording.brief(fault));
        self.sentences.push(match op.is_read() {
            true => format!("{node} served #{index} during {words}."),
            false => {
                format!("{node} acknowledged #{index} {} into {words}.", recording.length(fault.start, op.last_seen()))
            }
        });
        if is_write && on_node.is_some() {
            self.note(Circumstance::WriteDuringFault);
        }
    }

    /// Says which reads have the value, and gives the two operations between whose answers it went wrong.
    fn tell_sightings(
        &mut self,
        context: &Context<'a>,
        card: &Card<'a>,
        write: &'a Placed<'a>,
    ) -> Option<[&'a Placed<'a>; 2]> {
        let Sightings { times, before, first, is_first, again, later } = Sightings::of(context, card, write)?;
        let (value, read) = (written(write)?, if context.is_whole() { "read" } else { "read on this page" });
        let at = |op: &Placed| format!("{}, at {}", located(op), context.recording.clock(op.last_seen()));
        let how_often = |times| if times == 1 { "once".into() } else { format!("{times} times") };
        self.sentences.extend(match (before, times) {
            (Some((op, _)), 0) if is_first => {
                Some(format!("The last {read} with {value} is {}. The first without it is {}.", at(op), at(first)))
            }
            (Some((op, _)), 0) => Some(format!("{value} had been read by {}.", at(op))),
            (None, 0) => is_first.then(|| {
                format!(
                    "No {read} had shown {value}. The first that began after its answer is {}, and lacks it.",
                    at(first)
                )
            }),
            (Some((op, own)), _) => Some(format!(
                "{value} is there {} in {}. The first {read} that has it {} is {}.",
                how_often(own),
                at(op),
                how_often(times),
                at(first)
            )),
            (None, _) => {
                (times > 1).then(|| format!("The first {read} that has {value} {} is {}.", how_often(times), at(first)))
            }
        });
        self.sentences.extend(match again {
            Some(op) => Some(format!("{value} was not gone for good, since a later read has it: {}.", at(op))),
            None => (times == 0 && later > 0 && is_first).then(|| format!("No later {read} has it either.")),
        });
        let ends = [before.map_or(write, |(op, _)| op), first];
        self.named.extend(ends.into_iter().chain(again));
        Some(ends)
    }

    /// Says what happened between the two operations, which is when the write went wrong.
    fn tell_interval(&mut self, context: &Context, card: &Card, write: &Placed, [from, to]: [&Placed; 2]) {
        let (incident, recording) = (&card.incident, context.recording);
        if write.outcome == End::Fail || from.last_seen() > to.last_seen() {
            return;
        }
        let between = Changes::between(incident, from.last_seen(), to.last_seen());
        let (first, last, length) = (from.index(), to.index(), recording.length(from.last_seen(), to.last_seen()));
        // What a duplicate needs is a change between its attempts, and not one between the reads.
        if !(card.is_duplicate() && between.is_empty()) {
            self.sentences
                .push(format!("In the {length} from the answer to #{first} to that to #{last}, there came {between}."));
        }
        match between.sorts().find(|sort| matches!(sort, Sort::Strike | Sort::Move)) {
            Some(Sort::Move) => self.note(Circumstance::Move),
            Some(_) => self.note(Circumstance::FaultAfterWrite),
            None => {}
        }
        if !card.is_duplicate() {
            self.tell_handover(context, incident, write, to);
        }
    }

    /// Says how late in its group's time with the shard a write came.
    fn tell_handover(&mut self, context: &Context, incident: &Incident, write: &Placed, read: &Placed) {
        let recording = context.recording;
        let topology = &recording.topology;
        let group_of = |op: &Placed| topology.group_of(op.operation.node()?);
        let moves = incident.moves(write.start, read.last_seen());
        let Some(&(shard, was, now)) =
            moves.first().filter(|(_, was, _)| write.is_ok() && group_of(write) == Some(*was))
        else {
            return;
        };
        let is_later = |op: &&Placed| {
            op.shard == Some(shard)
                && op.is_ok()
                && (write.last_seen()..now.time).contains(&op.start)
                && !op.is_read()
                && group_of(op) == Some(was)
        };
        let place = match context.timeline.ops.iter().filter(is_later).count() {
            _ if !context.is_whole() => String::new(),
            0 => " It acknowledged no later write to that shard.".into(),
            later => format!(" It acknowledged {} to that shard.", counted(later, "later write")),
        };
        if now.time > write.last_seen() {
            let (before, old, new) =
                (recording.length(write.last_seen(), now.time), topology.name(was), topology.name(now.value));
            self.sentences.push(format!(
                "The old owner, {old}, acknowledged #{} {before} before {new} was seen serving shard {shard}.{place}",
                write.index()
            ));
        }
    }

    /// For an anomaly that is about no single write, such as a cycle of transactions.
    fn tell_overlap(&mut self, incident: &Incident) {
        let ops = &incident.ops;
        if ops.len() < 2 {
            return;
        }
        let overlap = ops.iter().map(|op| op.start).max() < ops.iter().map(|op| op.last_seen()).min();
        if let ([node], true) = (&incident.nodes[..], overlap) {
            self.sentences.push(format!("These {} operations all ran at the same time, on {node}.", ops.len()));
        }
        let between = Changes::between(incident, incident.from, incident.to);
        if !between.is_empty() {
            self.sentences.push(format!("From the first of the operations to the last, there came {between}."));
        }
    }
}
