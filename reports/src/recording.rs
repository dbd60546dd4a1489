//! A history with what the checker ignores: times, nodes, errors, faults and other events.

use crate::Coverage;
use anyhow::{Context, Result};
use checker::{History, Outcome, Report};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::sync::Arc;

/// Everything that a report shows.
pub struct Recording {
    /// In the order of `History::operations`.
    pub(crate) ops: Vec<Op>,
    pub(crate) notes: Vec<Note>,
    pub(crate) faults: Vec<Fault>,
    pub(crate) end: u64,
    /// Whether times are nanoseconds. In other people's histories they are positions, times 1,000.
    pub(crate) timed: bool,
}

pub(crate) struct Op {
    pub index: u64,
    pub process: i64,
    pub f: Arc<str>,
    pub key: Option<String>,
    pub outcome: Outcome<()>,
    pub start: u64,
    pub end: Option<u64>,
    pub answer: Answer,
}

#[derive(Default)]
pub(crate) struct Answer {
    pub node: Option<String>,
    pub error: Option<String>,
    pub shard: Option<u64>,
    pub timeout: bool,
    repeat: bool,
    after_move: bool,
}

impl Op {
    pub fn is_ok(&self) -> bool {
        self.outcome == Outcome::Ok(())
    }

    pub fn outcome_name(&self) -> &'static str {
        match self.outcome {
            Outcome::Ok(()) => "ok",
            Outcome::Fail => "failed",
            Outcome::Info => "unknown",
        }
    }
}

/// An event whose process is a name.
pub(crate) struct Note {
    pub time: u64,
    pub process: String,
    pub f: String,
    pub value: Value,
}

impl Note {
    pub fn text(&self, field: &str) -> String {
        plain(&self.value[field])
    }
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

pub(crate) struct Fault {
    pub name: String,
    pub summary: String,
    pub start: u64,
    pub end: u64,
    /// Why it did not do all that it set out to.
    pub error: Option<String>,
    step: Value,
}

impl Fault {
    /// Plain joins, leaves and moves are ordinary use.
    pub fn is_harmful(&self) -> bool {
        self.name != "reconfig"
    }
}

#[derive(Deserialize)]
struct Line<'a> {
    time: u64,
    process: Value,
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    f: std::borrow::Cow<'a, str>,
    #[serde(borrow)]
    value: Option<&'a RawValue>,
    node: Option<String>,
    error: Option<String>,
    shard: Option<u64>,
    #[serde(default)]
    groups: Vec<u32>,
    #[serde(default)]
    repeat: bool,
    #[serde(default)]
    timeout: bool,
}

impl Recording {
    /// Any history, on an axis of event positions.
    pub(crate) fn untimed(history: &History, report: &Report) -> Recording {
        let paired = report.keys.iter().any(|key| key.key.is_some());
        let op = |op: &checker::Operation| Op {
            index: op.index,
            process: op.process,
            f: op.input.f.clone(),
            key: op
                .input
                .key
                .as_deref()
                .or_else(|| op.output().unwrap_or(&op.input.value).get(0).filter(|_| paired))
                .map(plain),
            outcome: match op.outcome {
                Outcome::Ok(_) => Outcome::Ok(()),
                Outcome::Fail => Outcome::Fail,
                Outcome::Info => Outcome::Info,
            },
            start: op.interval().0 as u64 * 1000,
            end: op.interval().1.map(|end| end as u64 * 1000),
            answer: Answer::default(),
        };
        let ops: Vec<Op> = history.operations().iter().map(op).collect();
        let end = ops.iter().map(|op| op.end.unwrap_or(op.start)).max().unwrap_or(0) + 1000;
        Recording { ops, notes: Vec::new(), faults: Vec::new(), end, timed: false }
    }

    /// One of our own histories, which `history` was read from.
    pub fn read(path: &Path, history: &History, report: &Report) -> Result<Recording> {
        let mut recording = Recording { timed: true, end: 1, ..Self::untimed(history, report) };
        let (mut invoked, mut open) = (0..recording.ops.len(), HashMap::new());
        let mut lines = BufReader::new(File::open(path)?).split(b'\n').zip(1..).peekable();
        while let Some((bytes, number)) = lines.next() {
            let bytes = bytes?;
            let line: Line = match serde_json::from_slice(&bytes) {
                // The checker has already warned of a last line that is cut short.
                Err(_) if lines.peek().is_none() || bytes.trim_ascii().is_empty() => continue,
                line => line.with_context(|| format!("{}, line {number}", path.display()))?,
            };
            recording.end = recording.end.max(line.time);
            match (line.process.as_i64(), line.kind) {
                (Some(process), "invoke") => {
                    let Some(position) = invoked.next() else { break };
                    (recording.ops[position].start, recording.ops[position].end) = (line.time, None);
                    open.insert(process, position);
                }
                (Some(process), _) => {
                    let Some(op) = open.remove(&process).map(|position| &mut recording.ops[position]) else { continue };
                    let after_move = line.repeat
                        && line
                            .groups
                            .split_last()
                            .is_some_and(|(last, earlier)| !earlier.is_empty() && !earlier.contains(last));
                    op.end = Some(line.time.max(op.start));
                    op.answer = Answer {
                        node: line.node,
                        error: line.error,
                        shard: line.shard,
                        timeout: line.timeout,
                        repeat: line.repeat,
                        after_move,
                    };
                }
                (None, _) => {
                    let value = line.value.map(|raw| serde_json::from_str(raw.get())).transpose()?.unwrap_or_default();
                    recording.note(Note { time: line.time, process: plain(&line.process), f: line.f.into(), value });
                }
            }
        }
        let end = recording.end;
        recording.faults.iter_mut().for_each(|fault| fault.end = fault.end.min(end));
        Ok(recording)
    }

    fn note(&mut self, note: Note) {
        let same_step = self.faults.iter_mut().rfind(|fault| fault.step == note.value["step"]);
        match (note.f.split_once('-').filter(|_| note.process == "nemesis"), same_step) {
            (Some(("start", name)), _) => {
                self.faults.push(Fault {
                    name: name.into(),
                    summary: note.text("summary"),
                    start: note.time,
                    end: u64::MAX,
                    error: None,
                    step: note.value["step"].clone(),
                });
            }
            (Some(("continue", _)), Some(fault)) => fault.summary += &format!("; {}", note.text("summary")),
            (Some(("stop", _)), Some(fault)) => {
                (fault.end, fault.error) = (note.time, note.value["error"].as_str().map(String::from));
                fault.summary.extend(fault.error.iter().map(|error| format!("; stopped short: {error}")));
            }
            _ => self.notes.push(note),
        }
    }

    pub(crate) fn position(&self, index: u64) -> Option<usize> {
        let found = self.ops.binary_search_by_key(&index, |op| op.index).ok();
        found.or_else(|| self.ops.iter().position(|op| op.index == index))
    }

    pub(crate) fn op(&self, index: u64) -> Option<&Op> {
        self.position(index).map(|position| &self.ops[position])
    }

    pub(crate) fn observed(&self, f: &'static str) -> impl Iterator<Item = &Note> {
        self.notes.iter().filter(move |note| note.process == "monitor" && note.f == f)
    }

    /// The anomalies that the runner noticed, and not the checker.
    pub(crate) fn findings(&self) -> impl Iterator<Item = &Note> {
        self.notes.iter().filter(|note| note.process == "harness" && matches!(&*note.f, "crash" | "no-progress"))
    }

    pub(crate) fn coverage(&self) -> Coverage {
        let changes = |f| self.observed(f).filter(|note| !note.value["was"].is_null()).count() as u64;
        let answers = |wanted: fn(&Answer) -> bool| self.ops.iter().filter(|op| wanted(&op.answer)).count() as u64;
        Coverage {
            shard_moves: changes("owner"),
            leader_changes: changes("leader"),
            snapshots_installed: self.observed("snapshot").filter_map(|note| note.value["count"].as_u64()).sum(),
            retries_suppressed: answers(|answer| answer.repeat),
            retries_suppressed_after_move: answers(|answer| answer.after_move),
            tasks_reissued: self.observed("attempt").filter(|note| note.value["attempt"].as_u64() > Some(1)).count()
                as u64,
        }
    }

    /// A time as the report writes it.
    pub(crate) fn clock(&self, time: u64) -> String {
        if self.timed { format!("{:.4} s", time as f64 / 1e9) } else { format!("event {}", time / 1000) }
    }
}
