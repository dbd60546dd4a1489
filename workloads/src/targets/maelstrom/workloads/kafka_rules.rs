//! What the `kafka` workload demands of its logs.

use super::evidence::{Findings, began, cited, demand_each_node, ended, finals, successes};
use checker::{History, Operation, Outcome, Report, Value};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap, HashSet};

/// By key.
pub(super) type Offsets = BTreeMap<String, i64>;

/// The result of a poll.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Polled {
    /// For each key that had any, its `[offset, message]`s.
    pub msgs: BTreeMap<String, Vec<(i64, Value)>>,
    /// Whether the highest of them were then committed, if that is known.
    pub committed: Option<bool>,
}

impl Polled {
    pub fn highest(&self) -> Offsets {
        let highest = |list: &[(i64, Value)]| list.iter().map(|&(offset, _)| offset).max();
        self.msgs.iter().filter_map(|(key, list)| Some((key.clone(), highest(list)?))).collect()
    }
}

struct Poll<'h> {
    op: &'h Operation,
    result: Polled,
}

/// The first operation to say what is at an offset.
struct Entry<'h> {
    message: Value,
    op: &'h Operation,
    is_polled: bool,
}

struct Commit<'h> {
    op: &'h Operation,
    offset: i64,
    is_acknowledged: bool,
}

/// All that is known of one key.
#[derive(Default)]
struct Log<'h> {
    /// By the text of the message, as is the next.
    sends: HashMap<String, &'h Operation>,
    offsets: HashMap<String, i64>,
    entries: BTreeMap<i64, Entry<'h>>,
    commits: Vec<Commit<'h>>,
}

struct Rules<'h> {
    logs: HashMap<String, Log<'h>>,
    findings: Findings<'h>,
    /// The key and offset of each fault that has been told, so that it is not told for every poll.
    told: HashSet<(&'static str, String, i64)>,
}

pub(super) fn check(history: &History, nodes: &[String]) -> Report {
    let checked = "that each log has one message an offset, polls skip none, and commits are kept";
    let mut rules = Rules { logs: HashMap::new(), findings: Findings::new(history, checked), told: HashSet::new() };
    let read = |op| Some(Poll { op, result: Polled::deserialize(Operation::output(op)?).ok()? });
    let polls: Vec<Poll> =
        ["poll", "drain", "tail"].into_iter().flat_map(|f| successes(history, f)).filter_map(read).collect();

    rules.take_sends();
    polls.iter().for_each(|poll| rules.take_poll(poll));
    polls.iter().for_each(|poll| rules.judge_poll(poll));
    successes(history, "list").for_each(|list| rules.judge_list(list));
    let final_lists = finals(history, "list");
    final_lists.iter().for_each(|list| rules.judge_final_list(list));

    let mut report = rules.findings.report;
    demand_each_node(&mut report, &finals(history, "drain"), nodes);
    demand_each_node(&mut report, &final_lists, nodes);
    report
}

fn key_of(send: &Operation) -> &str {
    send.input.value[0].as_str().unwrap_or_default()
}

impl<'h> Rules<'h> {
    fn log(&mut self, key: &str) -> &mut Log<'h> {
        self.logs.entry(key.into()).or_default()
    }

    fn blame(&mut self, kind: &'static str, key: &str, offset: i64, ops: &[&'h Operation], explanation: String) {
        if self.told.insert((kind, key.into(), offset)) {
            self.findings.blame(kind, ops, format!("In the log of key {key}, {explanation}"));
        }
    }

    fn take_sends(&mut self) {
        let mut latest = HashMap::new();
        for send in self.findings.history.operations().iter().filter(|op| &*op.input.f == "send") {
            let key = key_of(send);
            let message = &send.input.value[1];
            self.log(key).sends.insert(message.to_string(), send);
            let Some(offset) = send.output().and_then(Value::as_i64) else { continue };
            self.place(key, offset, message, send);
            let earlier = latest.insert((send.process, key), (offset, send));
            if let Some((higher, earlier)) = earlier.filter(|&(before, _)| before > offset) {
                let words = format!(
                    "one client got offset {higher} from {}, and then {offset} from {}.",
                    cited(earlier),
                    cited(send)
                );
                self.blame("nonmonotonic-send", key, offset, &[earlier, send], words);
            }
        }
    }

    fn place(&mut self, key: &str, offset: i64, message: &Value, op: &'h Operation) {
        let log = self.log(key);
        let first_offset = *log.offsets.entry(message.to_string()).or_insert(offset);
        let entry =
            log.entries.entry(offset).or_insert_with(|| Entry { message: message.clone(), op, is_polled: false });
        entry.is_polled |= &*op.input.f != "send";
        if entry.message != *message {
            let rival = entry.op;
            let words = format!(
                "{} has {} at offset {offset}, and {} has {message} there.",
                cited(rival),
                entry.message,
                cited(op)
            );
            self.blame("inconsistent-offsets", key, offset, &[rival, op], words);
        } else if first_offset != offset {
            let first = log.entries[&first_offset].op;
            let words = format!(
                "{} has {message} at offset {first_offset}, and {} has it at {offset}.",
                cited(first),
                cited(op)
            );
            self.blame("duplicate-message", key, offset, &[first, op], words);
        }
    }

    fn take_poll(&mut self, Poll { op, result }: &Poll<'h>) {
        for (key, messages) in &result.msgs {
            for (offset, message) in messages {
                self.place(key, *offset, message, op);
                self.judge_origin(key, *offset, message, op);
            }
        }
        for (key, offset) in result.highest().into_iter().filter(|_| result.committed != Some(false)) {
            self.log(&key).commits.push(Commit { op, offset, is_acknowledged: result.committed.is_some() });
        }
    }

    fn judge_origin(&mut self, key: &str, offset: i64, message: &Value, poll: &'h Operation) {
        match self.log(key).sends.get(&message.to_string()).copied().filter(|send| began(send) < ended(poll)) {
            None => {
                let words = format!("{} polled {message}, which nobody had sent.", cited(poll));
                self.blame("unwritten-value", key, offset, &[poll], words);
            }
            Some(send) if send.outcome == Outcome::Fail => {
                let words =
                    format!("{} polled {message}, although its send, {}, had failed.", cited(poll), cited(send));
                self.blame("failed-write-seen", key, offset, &[send, poll], words);
            }
            Some(_) => {}
        }
    }

    fn judge_poll(&mut self, Poll { op, result }: &Poll<'h>) {
        let is_drain = &*op.input.f == "drain";
        let is_final = &*op.input.f != "poll";
        for (key, asked) in Offsets::deserialize(&op.input.value).unwrap_or_default() {
            let mut next = if is_drain { 0 } else { asked };
            for &(offset, _) in result.msgs.get(&key).into_iter().flatten() {
                if offset < next {
                    let words =
                        format!("{} returned offset {offset} where only those from {next} on could come.", cited(op));
                    self.blame("nonmonotonic-poll", &key, offset, &[op], words);
                    continue;
                }
                self.judge_gap(&key, next..offset, op, "poll-skip");
                next = offset.saturating_add(1);
            }
            if is_final && next <= asked {
                self.judge_gap(&key, next..asked.saturating_add(1), op, "unseen");
            }
        }
    }

    /// The poll passed over these offsets.
    fn judge_gap(&mut self, key: &str, gap: std::ops::Range<i64>, poll: &'h Operation, kind: &'static str) {
        let from = gap.start;
        let Some((&offset, Entry { message, op, is_polled })) = self.log(key).entries.range(gap).next() else { return };
        let op = *op;
        let fate = if *is_polled { "" } else { " No poll ever had it." };
        let kind = if *is_polled { kind } else { "lost-write" };
        let words = format!(
            "{} has {message} at offset {offset}, but {}, polling from {from}, lacks it.{fate}",
            cited(op),
            cited(poll)
        );
        self.blame(kind, key, offset, &[op, poll], words);
    }

    /// Zero or less may stand for no commit.
    fn judge_list(&mut self, list: &'h Operation) {
        for (key, offset) in listed(list).into_iter().filter(|&(_, offset)| offset > 0) {
            if !self.log(&key).commits.iter().any(|commit| commit.offset == offset && began(commit.op) < ended(list)) {
                let words = format!("{} lists offset {offset}, which nobody had committed.", cited(list));
                self.blame("uncommitted-offset", &key, offset, &[list], words);
            }
        }
    }

    /// A node may keep the highest commit or the latest, so one is lost only if it is both higher and later.
    fn judge_final_list(&mut self, list: &'h Operation) {
        let offsets = listed(list);
        for key in list.input.value.as_object().into_iter().flat_map(|goals| goals.keys()) {
            let shown = offsets.get(key).copied();
            let commits = &self.log(key).commits;
            let end = |commit: &Commit| if commit.is_acknowledged { ended(commit.op) } else { usize::MAX };
            let last_end = commits.iter().filter(|commit| commit.offset == shown.unwrap_or(0)).map(end).max();
            let supersedes = |commit: &&Commit| commit.offset > shown.unwrap_or(0) && Some(began(commit.op)) > last_end;
            let Some(&Commit { op, offset, .. }) =
                commits.iter().filter(|commit| commit.is_acknowledged).find(supersedes)
            else {
                continue;
            };
            let shown = shown.map_or("none".into(), |offset| offset.to_string());
            let words =
                format!("{} committed offset {offset}, but in the end {} lists {shown}.", cited(op), cited(list));
            self.blame("lost-commit", key, offset, &[op, list], words);
        }
    }
}

fn listed(list: &Operation) -> Offsets {
    list.output().and_then(|offsets| Offsets::deserialize(offsets).ok()).unwrap_or_default()
}
