//! What is demanded of the logs.

use super::ops::{Listing, Ops, Poll, Send};
use crate::history::{Error, History, Operation, Outcome, Result, Value, brief};
use crate::options::Options;
use crate::report::{Anomaly, Report, Verdict};
use foldhash::{HashMap, HashSet};
use std::collections::BTreeMap;
use std::ops::Range;

/// A wrong program gets most operations wrong, and so many examples are enough.
const MOST_OF_A_KIND: u64 = 20;

/// The kinds of anomaly in which something acknowledged is gone.
const LOSSES: [&str; 3] = ["lost-write", "unseen", "lost-commit"];

/// The first operation to say what is at an offset.
#[derive(Clone, Copy)]
struct Record<'a> {
    message: &'a Value,
    op: &'a Operation,
    is_polled: bool,
}

impl Record<'_> {
    fn in_words(&self, offset: i64) -> String {
        format!("{} has {} at offset {offset}", self.op.located(), brief(self.message))
    }
}

struct Commit<'a> {
    op: &'a Operation,
    offset: i64,
    is_acknowledged: bool,
}

/// All that is known of one key.
#[derive(Default)]
struct Log<'a> {
    sends: HashMap<&'a Value, &'a Operation>,
    /// The first offset at which each message was seen.
    offsets: HashMap<&'a Value, i64>,
    entries: BTreeMap<i64, Record<'a>>,
    commits: Vec<Commit<'a>>,
}

struct Rules<'a> {
    history: &'a History,
    options: &'a Options,
    logs: BTreeMap<&'a str, Log<'a>>,
    report: Report,
    /// The kind, key and offset of each anomaly, so that it is not counted again for every poll.
    found: HashSet<(&'static str, &'a str, i64)>,
}

pub(crate) fn check(history: &History, options: &Options) -> Result<Report> {
    let ops = Ops::of(history)?;
    let mut report = Report::of_operations(history);
    report.summary.checked =
        Some("that each log has one message an offset, polls skip none, and no commit is invented or forgotten".into());
    let mut rules = Rules { history, options, logs: BTreeMap::new(), report, found: HashSet::default() };

    rules.take_sends(&ops.sends);
    ops.polls.iter().for_each(|poll| rules.take_poll(poll));
    if let Some(wanted) = options.key.as_deref().filter(|wanted| !rules.logs.contains_key(wanted)) {
        return Err(Error::no_key(wanted));
    }
    ops.polls.iter().for_each(|poll| rules.judge_poll(poll));
    let has_known_commits = |listing: &&Listing| ops.first_open_poll.is_none_or(|poll| poll > listing.op.ret);
    ops.listings.iter().filter(has_known_commits).for_each(|listing| rules.judge_listing(listing));
    if !options.is_unfinished {
        rules.judge_final_listings(&ops.listings);
        if ops.has_micro_ops {
            rules.judge_unpolled(&ops.polls);
        }
    }

    let mut report = rules.report;
    if let Some(lack) = lack(history, &ops).filter(|_| report.verdict == Verdict::Valid && !options.allow_empty) {
        report.doubt(lack);
    }
    Ok(report)
}

/// Says why the history does not show what the logs ended with, if it does not.
fn lack(history: &History, ops: &Ops) -> Option<String> {
    if ops.polls.iter().all(|poll| poll.result.highest().is_empty()) {
        return Some("no poll returned a message, so the history proves nothing".into());
    }
    if ops.has_micro_ops {
        return None;
    }
    let is_drain = |op: &Operation| &*op.input.f == "drain";
    let is_final_listing = |op: &Operation| &*op.input.f == "list" && op.input.value.is_object();
    if !ops.polls.iter().any(|poll| is_drain(poll.op)) {
        return Some("no drain succeeded, so what the logs ended with is not known".into());
    }
    let unanswered = |is_of_kind: &dyn Fn(&Operation) -> bool| {
        let attempts = || history.operations().iter().filter(|op| is_of_kind(op));
        let answered: HashSet<_> = attempts().filter(|op| op.output().is_some()).map(Operation::node).collect();
        attempts().filter_map(Operation::node).find(|&node| !answered.contains(&Some(node)))
    };
    let node = unanswered(&is_drain).or_else(|| unanswered(&is_final_listing))?;
    Some(format!("{} answered no final read, so what it ended with is not known", node.escape_debug()))
}

impl<'a> Rules<'a> {
    fn log(&mut self, key: &'a str) -> &mut Log<'a> {
        self.logs.entry(key).or_default()
    }

    /// The last of the operations is the one that went wrong.
    fn blame(&mut self, kind: &'static str, key: &'a str, offset: i64, ops: &[&Operation], words: String) {
        let is_wanted = self.options.key.as_deref().is_none_or(|wanted| wanted == key);
        if !is_wanted || !self.found.insert((kind, key, offset)) {
            return;
        }
        self.report.summary.count(kind, 1);
        if self.report.summary.figures[kind] <= MOST_OF_A_KIND {
            let anomaly = Anomaly::new(kind, format!("In the log of key {}, {words}", key.escape_debug()));
            let anomaly = anomaly.involving(self.history, ops.iter().copied());
            self.report.add(Anomaly { is_loss: LOSSES.contains(&kind), ..anomaly });
        }
    }

    fn take_sends(&mut self, sends: &'a [Send]) {
        let mut latest = HashMap::default();
        for &Send { op, ref key, message, offset } in sends {
            // Of several sends of one message, any that did not fail explains it.
            let send = self.log(key).sends.entry(message).or_insert(op);
            if send.outcome == Outcome::Fail {
                *send = op;
            }
            let Some(offset) = offset else { continue };
            self.place(key, offset, Record { message, op, is_polled: false });
            let earlier = latest.insert((op.process, key), (offset, op));
            if let Some((higher, earlier)) = earlier.filter(|&(before, _)| before > offset) {
                let [first, second] = [earlier, op].map(Operation::located);
                let words = format!("one client got offset {higher} from {first}, and then {offset} from {second}.");
                self.blame("nonmonotonic-send", key, offset, &[earlier, op], words);
            }
        }
    }

    fn place(&mut self, key: &'a str, offset: i64, new: Record<'a>) {
        let Record { message, op, is_polled } = new;
        let log = self.log(key);
        let first_offset = *log.offsets.entry(message).or_insert(offset);
        let entry = log.entries.entry(offset).or_insert(new);
        entry.is_polled |= is_polled;
        if entry.message != message {
            let rival = entry.op;
            let words = format!("{}, and {} has {} there.", entry.in_words(offset), op.located(), brief(message));
            self.blame("inconsistent-offsets", key, offset, &[rival, op], words);
        } else if first_offset != offset {
            let first = Record { message, ..log.entries[&first_offset] };
            let words = format!("{}, and {} has it at {offset}.", first.in_words(first_offset), op.located());
            self.blame("duplicate-message", key, offset, &[first.op, op], words);
        }
    }

    fn take_poll(&mut self, &Poll { op, ref result, .. }: &'a Poll) {
        for (key, messages) in &result.msgs {
            for (offset, message) in messages {
                self.place(key, *offset, Record { message, op, is_polled: true });
                self.judge_origin(key, *offset, message, op);
            }
            let highest = messages.iter().map(|&(offset, _)| offset).max().filter(|_| result.committed != Some(false));
            let commit = highest.map(|offset| Commit { op, offset, is_acknowledged: result.committed.is_some() });
            self.log(key).commits.extend(commit);
        }
    }

    fn judge_origin(&mut self, key: &'a str, offset: i64, message: &Value, poll: &Operation) {
        let polled = || format!("{} polled {}", poll.located(), brief(message));
        match self.log(key).sends.get(message).copied().filter(|send| send.call < poll.ret) {
            None => {
                let words = format!("{}, which nobody had sent.", polled());
                self.blame("unwritten-value", key, offset, &[poll], words);
            }
            Some(send) if send.outcome == Outcome::Fail => {
                let words = format!("{}, although its send, {}, had failed.", polled(), send.located());
                self.blame("failed-write-seen", key, offset, &[send, poll], words);
            }
            Some(_) => {}
        }
    }

    fn judge_poll(&mut self, &Poll { op, ref from, ref through, ref result }: &'a Poll) {
        let unanswered = through.keys().filter(|key| !result.msgs.contains_key(*key));
        for key in result.msgs.keys().chain(unanswered) {
            let messages = result.msgs.get(key).map_or(&[][..], Vec::as_slice);
            let Some(mut next) = from.get(key).copied().or(messages.first().map(|&(offset, _)| offset)) else {
                continue;
            };
            for &(offset, _) in messages {
                if offset < next {
                    let poll = op.located();
                    let words = format!("{poll} returned offset {offset} where only those from {next} on could come.");
                    self.blame("nonmonotonic-poll", key, offset, &[op], words);
                    continue;
                }
                self.judge_gap(key, next..offset, op, "poll-skip");
                next = offset.saturating_add(1);
            }
            if let Some(last) = through.get(key).filter(|&&last| next <= last) {
                self.judge_gap(key, next..last.saturating_add(1), op, "unseen");
            }
        }
    }

    /// The poll passed over these offsets.
    fn judge_gap(&mut self, key: &'a str, gap: Range<i64>, poll: &Operation, kind: &'static str) {
        let from = gap.start;
        let passed: Vec<(i64, Record)> = self.log(key).entries.range(gap).map(|(&at, &entry)| (at, entry)).collect();
        for (offset, record) in passed {
            let (kind, fate) = if record.is_polled { (kind, "") } else { ("lost-write", " No poll ever had it.") };
            let words =
                format!("{}, but {}, polling from {from}, lacks it.{fate}", record.in_words(offset), poll.located());
            self.blame(kind, key, offset, &[record.op, poll], words);
        }
    }

    /// Maelstrom ends a test by polling until it has seen every message, so one that no poll had is gone.
    fn judge_unpolled(&mut self, polls: &[Poll]) {
        let mut unpolled = Vec::new();
        for (&key, log) in &self.logs {
            let furthest = log.entries.iter().rfind(|(_, entry)| entry.is_polled).map(|(&offset, _)| offset);
            let entries = log.entries.iter().filter(|(_, entry)| !entry.is_polled);
            unpolled.extend(entries.map(|(&offset, &entry)| (key, offset, entry, furthest.filter(|&at| at > offset))));
        }
        let last_poll = polls.last().map(|poll| poll.op);
        for (key, offset, record @ Record { op, .. }, further) in unpolled {
            let (kind, beyond) = match further {
                Some(further) => ("lost-write", format!(", though one had offset {further}")),
                None => ("unseen", String::new()),
            };
            let words = format!("{}, and no poll ever had it{beyond}.", record.in_words(offset));
            let ops: Vec<&Operation> = [op].into_iter().chain(last_poll.filter(|poll| poll.call > op.ret)).collect();
            self.blame(kind, key, offset, &ops, words);
        }
    }

    /// After a commit of offset 2, a client may be told to start at 3 or anywhere lower. A start that is
    /// higher would skip messages that nobody has processed.
    fn judge_listing(&mut self, &Listing { op, ref offsets, .. }: &'a Listing) {
        for (key, &listed) in offsets {
            let log = self.log(key);
            let commits = log.commits.iter().filter(|commit| commit.op.call < op.ret);
            let committed = commits.map(|commit| commit.offset).max();
            let unprocessed = committed.map_or(i64::MIN, |offset| offset.saturating_add(1));
            // Offsets may be sparse, so it is as safe to start at the next message.
            let next_message = log.entries.range(unprocessed..).next().map(|(&offset, _)| offset);
            if next_message.or(committed.map(|_| unprocessed)).is_some_and(|safe| listed > safe.max(0)) {
                let reach = committed.map_or("any".into(), |offset| format!("beyond {offset}"));
                let words = format!("{} lists offset {listed}, but nobody had committed {reach}.", op.located());
                self.blame("uncommitted-offset", key, listed, &[op], words);
            }
        }
    }

    /// A node may list a lower offset than the latest, and leave out a key that it does not hold. So a commit
    /// is lost only if in the end no node lists anything for its key.
    fn judge_final_listings(&mut self, listings: &'a [Listing]) {
        let mut finals = BTreeMap::<&str, Vec<&Listing>>::new();
        for listing in listings {
            listing.final_keys.iter().for_each(|key| finals.entry(key).or_default().push(listing));
        }
        for (key, listings) in finals {
            if listings.iter().any(|listing| listing.offsets.contains_key(key)) {
                continue;
            }
            let last = listings[listings.len() - 1].op;
            // Some programs take an offset of 0 for no commit.
            let counts = |commit: &&Commit| commit.is_acknowledged && commit.offset > 0 && commit.op.ret < last.call;
            let Some(&Commit { op, offset, .. }) = self.log(key).commits.iter().rfind(counts) else { continue };
            let [commit, listing] = [op, last].map(Operation::located);
            let words = format!(
                "{commit} committed offset {offset}, but in the end neither {listing} nor any other listing has one."
            );
            self.blame("lost-commit", key, offset, &[op, last], words);
        }
    }
}
