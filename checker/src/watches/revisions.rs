//! Works out which update has which revision, from the acknowledgements and the events, which must all agree.

use super::findings::{Finding, Findings};
use super::ops::{Update, Watched};
use crate::history::{Operation, Result, Value, brief};
use crate::report::Relation;
use foldhash::HashMap;
use std::collections::BTreeMap;

/// That an update took effect, and with which revision.
#[derive(Clone, Copy)]
pub(super) struct Commit<'a, 'h> {
    pub update: &'a Update<'h>,
    pub revision: u64,
    /// The first operation to end that gave this revision: the update itself, or one that delivered its event.
    pub source: &'h Operation,
}

impl Commit<'_, '_> {
    pub fn in_words(&self) -> String {
        format!("revision {} ({})", self.revision, update_in_words(self.update))
    }

    fn claim(&self) -> String {
        let verb = if self.source.call == self.update.op.call { "was acknowledged" } else { "delivered it" };
        format!("{} {verb} with revision {}", self.source.located(), self.revision)
    }
}

pub(super) fn change_in_words(key: &str, value: &Value) -> String {
    format!("{} = {}", key.escape_debug(), brief(value))
}

fn update_in_words(update: &Update) -> String {
    let (key, value) = &update.changes[0];
    let others = if update.changes.len() > 1 { " and more" } else { "" };
    format!("{}{others}, written by #{}", change_in_words(key, value), update.op.index)
}

/// All that is known to have happened to one watched key or prefix.
pub(super) struct Revisions<'a, 'h> {
    writers: HashMap<(&'a str, &'a Value), &'a Update<'h>>,
    /// By the position of the update's invocation.
    by_update: BTreeMap<u32, Commit<'a, 'h>>,
    pub by_revision: BTreeMap<u64, Commit<'a, 'h>>,
}

impl<'a, 'h> Revisions<'a, 'h> {
    pub fn of(watched: &'a Watched<'h>, findings: &mut Findings<'h>) -> Result<Revisions<'a, 'h>> {
        let mut known =
            Revisions { writers: writers(watched)?, by_update: BTreeMap::new(), by_revision: BTreeMap::new() };
        for update in &watched.updates {
            if let Some(revision) = update.acknowledged {
                known.take(Commit { update, revision, source: update.op }, findings);
            }
        }
        for poll in &watched.polls {
            poll.events().for_each(|event| known.take_event(poll.op, event, findings));
        }
        known.order(findings);
        known.judge_real_time(findings);
        Ok(known)
    }

    /// What an event stands for, unless it is an anomaly in itself.
    pub fn commit_of(&self, key: &str, value: &Value) -> Option<Commit<'a, 'h>> {
        self.by_update.get(&self.writers.get(&(key, value))?.op.call).copied()
    }

    fn take_event(&mut self, op: &'h Operation, event: &'a (u64, String, Value), findings: &mut Findings<'h>) {
        let &(revision, ref key, ref value) = event;
        let finding = |but: String, ops: Vec<&'h Operation>| {
            let (who, change) = (op.located(), change_in_words(key, value));
            let explanation = format!("{who} delivered {change} at revision {revision}, but {but}.");
            Finding { explanation, ops, links: Vec::new() }
        };
        let Some(&update) = self.writers.get(&(key.as_str(), value)) else {
            let but = || finding("no update of what it watches wrote that".into(), vec![op]);
            return findings.blame("unexpected-event", revision, but);
        };
        findings.context(op).needs.push(update.op);
        let writer = update.op.index;
        if update.op.failed() {
            let but = || finding(format!("#{writer}, which wrote that, failed"), vec![update.op, op]);
            findings.blame("failed-write-seen", revision, but);
        } else if update.op.call > op.ret {
            let but = || finding(format!("#{writer}, which wrote that, had not begun"), vec![update.op, op]);
            findings.blame("unexpected-event", revision, but);
        } else {
            self.take(Commit { update, revision, source: op }, findings);
        }
    }

    fn take(&mut self, claim: Commit<'a, 'h>, findings: &mut Findings<'h>) {
        let first = self.by_update.entry(claim.update.op.call).or_insert(claim);
        if first.revision != claim.revision {
            findings.context(claim.source).needs.push(first.source);
            findings.blame("inconsistent-revision", first.revision, || {
                let update = update_in_words(claim.update);
                Finding {
                    explanation: format!("{update}, has two revisions: {}, and {}.", first.claim(), claim.claim()),
                    ops: vec![claim.update.op, first.source, claim.source],
                    links: [first.source, claim.source].map(|source| (claim.update.op, Relation::Wr, source)).into(),
                }
            });
        } else if claim.source.ret < first.source.ret {
            first.source = claim.source;
        }
    }

    fn order(&mut self, findings: &mut Findings<'h>) {
        for &commit in self.by_update.values() {
            let first = *self.by_revision.entry(commit.revision).or_insert(commit);
            if first.update.op.call != commit.update.op.call {
                let both = [first, commit];
                let [one, other] = both.map(|commit| update_in_words(commit.update));
                findings.blame("shared-revision", commit.revision, || Finding {
                    explanation: format!("Two updates have revision {}: {one}, and {other}.", commit.revision),
                    ops: both.iter().flat_map(|commit| [commit.update.op, commit.source]).collect(),
                    links: both.map(|commit| (commit.update.op, Relation::Wr, commit.source)).into(),
                });
            }
        }
    }

    fn judge_real_time(&self, findings: &mut Findings<'h>) {
        // Among the higher revisions, this is the one that was known first.
        let mut soonest: Option<Commit> = None;
        for &commit in self.by_revision.values().rev() {
            if let Some(higher) = soonest.filter(|higher| higher.source.ret < commit.update.op.call) {
                findings.blame("nonmonotonic-revision", commit.revision, || Finding {
                    explanation: format!(
                        "{} began after #{} had shown {}, and yet got the lower revision {}.",
                        commit.update.op.located(),
                        higher.source.index,
                        higher.in_words(),
                        commit.revision
                    ),
                    ops: vec![higher.update.op, higher.source, commit.source, commit.update.op],
                    links: vec![
                        (higher.update.op, Relation::Wr, higher.source),
                        (higher.source, Relation::Realtime, commit.update.op),
                        (commit.update.op, Relation::Ww, higher.update.op),
                    ],
                });
            }
            if soonest.is_none_or(|higher| commit.source.ret < higher.source.ret) {
                soonest = Some(commit);
            }
        }
    }
}

/// An update that failed may be tried again with the same value.
fn writers<'a, 'h>(watched: &'a Watched<'h>) -> Result<HashMap<(&'a str, &'a Value), &'a Update<'h>>> {
    let mut writers = HashMap::default();
    for update in &watched.updates {
        for (key, value) in &update.changes {
            let writer = writers.entry((key.as_str(), *value)).or_insert(update);
            if writer.op.failed() {
                *writer = update;
            } else if writer.op.call != update.op.call && !update.op.failed() {
                let (change, other) = (change_in_words(key, value), writer.op.index);
                let reason = format!("#{other} also writes {change}, and the values of a key must be unique");
                return Err(update.op.input_error(reason));
            }
        }
    }
    Ok(writers)
}
