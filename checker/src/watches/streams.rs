//! Holds what each stream delivered against the revisions.

use super::findings::{Finding, Findings};
use super::ops::{Poll, WatchResponse};
use super::revisions::{Commit, Revisions, change_in_words};
use crate::history::{Operation, Result, Value};
use crate::report::Relation;
use foldhash::{HashMap, HashSet};
use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};

/// A `watch` that succeeded, and each `next` that succeeded in continuing it.
pub(super) struct Stream<'a, 'h> {
    polls: Vec<&'a Poll<'h>>,
    start: u64,
    /// Whether its process asked nothing more about the key.
    is_last: bool,
}

/// Each process has at most one stream open on a key.
pub(super) fn streams<'a, 'h>(polls: &'a [Poll<'h>]) -> Result<Vec<Stream<'a, 'h>>> {
    let mut all: Vec<Stream> = Vec::new();
    // A process's latest stream may have ended, and is then no longer open.
    let (mut open, mut latest) = (HashMap::<i64, usize>::default(), HashMap::<i64, usize>::default());
    for poll in polls {
        let (op, place) = (poll.op, open.get(&poll.op.process).copied());
        latest.get(&op.process).into_iter().for_each(|&place| all[place].is_last = false);
        if op.output().is_none() {
            // What an operation with an unknown outcome took from the stream is not in the history.
            if !op.failed() {
                open.remove(&op.process);
            }
            continue;
        }
        match (place.filter(|_| !poll.opens()), poll.after) {
            (Some(place), _) => {
                all[place].polls.push(poll);
                all[place].is_last = true;
            }
            (None, Some(start)) => {
                open.insert(op.process, all.len());
                latest.insert(op.process, all.len());
                all.push(Stream { polls: vec![poll], start, is_last: true });
            }
            (None, None) => return Err(op.input_error("this process has no open watch on the key to continue")),
        }
        if let Some(WatchResponse::Compacted(_)) = poll.responses.last() {
            open.remove(&op.process);
        }
    }
    Ok(all)
}

/// Follows one stream.
pub(super) struct Watcher<'a, 'h> {
    stream: &'a Stream<'a, 'h>,
    known: &'a Revisions<'a, 'h>,
    /// The revision up to which the stream has said that it delivered everything.
    pub position: u64,
    /// The event with the highest revision so far, and the operation that delivered it.
    highest: Option<(Commit<'a, 'h>, &'h Operation)>,
    delivered: HashMap<(&'a str, &'a Value), &'h Operation>,
    /// The updates, by their invocations, of which the stream ever delivers an event, and of which it has so far.
    ever: HashSet<u32>,
    so_far: HashSet<u32>,
    /// The operation that got `compacted`, the revision that it named, and the position before it.
    pub refusal: Option<(&'h Operation, u64, u64)>,
}

impl<'a, 'h> Watcher<'a, 'h> {
    pub fn follow(stream: &'a Stream<'a, 'h>, known: &'a Revisions<'a, 'h>, findings: &mut Findings<'h>) -> Self {
        let events = stream.polls.iter().flat_map(|poll| poll.events());
        let commits = events.filter_map(|(_, key, value)| known.commit_of(key, value));
        let mut watcher = Watcher {
            stream,
            known,
            position: stream.start,
            highest: None,
            delivered: HashMap::default(),
            ever: commits.map(|commit| commit.update.op.call).collect(),
            so_far: HashSet::default(),
            refusal: None,
        };
        stream.polls.iter().for_each(|poll| watcher.take_poll(poll, findings));
        watcher
    }

    fn take_poll(&mut self, poll: &'a Poll<'h>, findings: &mut Findings<'h>) {
        // A part of a history may lack the operations that brought the stream this far.
        self.position = self.position.max(poll.after.unwrap_or(0));
        let context = findings.context(poll.op);
        (context.opener, context.position) = (Some(self.stream.polls[0].op), Some(self.position));
        for response in &poll.responses {
            match *response {
                WatchResponse::Events(ref events) => self.take_events(poll.op, events, findings),
                WatchResponse::Progress(revision) => self.take_progress(poll.op, revision, findings),
                WatchResponse::Compacted(revision) => self.refusal = Some((poll.op, revision, self.position)),
            }
        }
    }

    fn owed(&self) -> impl Iterator<Item = Commit<'a, 'h>> + use<'a, 'h> {
        self.known.by_revision.range((Excluded(self.position), Unbounded)).map(|(_, &commit)| commit)
    }

    fn take_events(&mut self, op: &'h Operation, events: &'a [(u64, String, Value)], findings: &mut Findings<'h>) {
        let mut begun = BTreeMap::new();
        for (revision, key, value) in events {
            // An event that contradicts the updates has been reported, and says nothing more about the stream.
            let agrees = |commit: &Commit| commit.revision == *revision && commit.update.op.call < op.ret;
            let Some(commit) = self.known.commit_of(key, value).filter(agrees) else {
                continue;
            };
            if let Some(&first) = self.delivered.get(&(key.as_str(), value)) {
                findings.blame("duplicate-event", commit.revision, || repeated(commit, first, op));
                continue;
            }
            self.delivered.insert((key, value), op);
            if self.so_far.insert(commit.update.op.call) {
                begun.insert(commit.revision, commit);
            }
            // The rest of a revision that an earlier response began has been reported as split.
            if begun.contains_key(&commit.revision) {
                self.take_revision(op, commit, findings);
            }
        }
        for commit in begun.into_values() {
            let is_missing = |(key, value): &&(String, &Value)| !self.delivered.contains_key(&(key.as_str(), *value));
            if let Some((key, value)) = commit.update.changes.iter().find(is_missing) {
                let (who, lacking) = (op.located(), change_in_words(key, value));
                findings.blame("split-revision", commit.revision, || Finding {
                    explanation: format!("{who} got a part of {} in a response without {lacking}.", commit.in_words()),
                    ops: vec![commit.update.op, op],
                    links: vec![(commit.update.op, Relation::Wr, op)],
                });
            }
        }
    }

    /// Judges the place of an event in the stream.
    fn take_revision(&mut self, op: &'h Operation, commit: Commit<'a, 'h>, findings: &mut Findings<'h>) {
        let (opener, start) = (self.stream.polls[0].op, self.stream.start);
        if commit.revision <= start {
            return findings.blame("old-event", commit.revision, || Finding {
                explanation: format!(
                    "#{} asked for the events after revision {start}, but {} delivered {}.",
                    opener.index,
                    op.located(),
                    commit.in_words()
                ),
                ops: vec![commit.update.op, opener, op],
                links: vec![(commit.update.op, Relation::Wr, op)],
            });
        }
        if let Some((higher, earlier)) = self.highest.filter(|(higher, _)| higher.revision > commit.revision) {
            return findings.blame("reordered-event", commit.revision, || Finding {
                explanation: format!("{} delivered {} after {}.", op.located(), commit.in_words(), higher.in_words()),
                ops: vec![commit.update.op, higher.update.op, earlier, op],
                links: vec![
                    (commit.update.op, Relation::Ww, higher.update.op),
                    (higher.update.op, Relation::Wr, earlier),
                ],
            });
        }
        let mut passed = self.owed().take_while(|owed| owed.revision < commit.revision);
        if let Some(missed) = passed.find(|owed| !self.ever.contains(&owed.update.op.call)) {
            let is_at_start = self.position == start && self.stream.polls[0].opens();
            let kind = if is_at_start { "resume-gap" } else { "missed-event" };
            findings.blame(kind, missed.revision, || self.skipped(op, missed, commit, is_at_start));
        }
        self.highest = Some((commit, op));
        self.position = self.position.max(commit.revision);
    }

    fn skipped(
        &self,
        op: &'h Operation,
        missed: Commit<'a, 'h>,
        got: Commit<'a, 'h>,
        is_at_start: bool,
    ) -> Finding<'h> {
        let (who, position) = (op.located(), self.position);
        let (stood, before) = if is_at_start {
            (format!("The watch began after revision {position}"), Some(self.stream.polls[0].op))
        } else {
            (format!("The watch had reached revision {position}"), self.highest.map(|(_, earlier)| earlier))
        };
        Finding {
            explanation: format!("{stood}. {who} then delivered {}, and never {}.", got.in_words(), missed.in_words()),
            ops: before.into_iter().chain([missed.update.op, missed.source, got.update.op, op]).collect(),
            links: vec![
                (missed.update.op, Relation::Wr, missed.source),
                (missed.update.op, Relation::Ww, got.update.op),
                (got.update.op, Relation::Wr, op),
            ],
        }
    }

    fn take_progress(&mut self, op: &'h Operation, revision: u64, findings: &mut Findings<'h>) {
        if let Some(missed) = self.owed().next().filter(|owed| owed.revision <= revision) {
            findings.blame("early-progress", missed.revision, || Finding {
                explanation: format!(
                    "{} was told that it had every event up to revision {revision}, but it had not been given {}.",
                    op.located(),
                    missed.in_words()
                ),
                ops: vec![missed.update.op, missed.source, op],
                links: vec![(missed.update.op, Relation::Wr, missed.source)],
            });
        }
        self.position = self.position.max(revision);
    }

    /// Returns the stream's last operation if that is final and leaves it behind, but may have been followed by more.
    pub fn judge_end(&self, findings: &mut Findings<'h>) -> Option<&'h Operation> {
        let last = self.stream.polls.last().filter(|last| self.stream.is_last && last.op.is_final)?;
        let gone = self.refusal.map_or(0, |(_, revision, _)| revision);
        let missed = self.owed().find(|owed| owed.revision > gone && owed.source.ret < last.op.call)?;
        if last.events().next().is_some() || self.refusal.is_some() {
            return Some(last.op);
        }
        findings.blame("stalled-watch", missed.revision, || Finding {
            explanation: format!(
                "{} is its watcher's last try to catch up. It got no event, and is still at revision {}, without {}.",
                last.op.located(),
                self.position,
                missed.in_words()
            ),
            ops: vec![missed.update.op, missed.source, last.op],
            links: vec![(missed.update.op, Relation::Wr, missed.source), (missed.source, Relation::Realtime, last.op)],
        });
        None
    }
}

fn repeated<'h>(commit: Commit<'_, 'h>, first: &'h Operation, again: &'h Operation) -> Finding<'h> {
    let (who, event) = (again.located(), commit.in_words());
    let (explanation, polls) = if first.call == again.call {
        (format!("{who} delivered {event} twice."), vec![again])
    } else {
        (
            format!("{who} delivered {event}, which the same watch had delivered in #{}.", first.index),
            vec![first, again],
        )
    };
    let links = polls.iter().map(|&poll| (commit.update.op, Relation::Wr, poll)).collect();
    Finding { explanation, ops: [commit.update.op].into_iter().chain(polls).collect(), links }
}
