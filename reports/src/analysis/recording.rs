//! A history with what the checker ignores: times, nodes, errors, faults and other events.

use crate::analysis::jepsen_faults;
use crate::analysis::timings::Timings;
use crate::analysis::topology::Topology;
use crate::events::{Event, EventKind, FaultEvent, FaultPhase, Note, Notice, Observation};
use anyhow::Result;
use checker::{Annotation, History, Outcome, Report};
use serde_json::Value;
use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

/// In other people's histories, an event's time is its position times this.
const POSITION: u64 = 1000;
const LONGEST_SUMMARY: usize = 1000;
/// The findings whose surroundings a long run's page holds.
const SURROUNDED_FINDINGS: usize = 10;

/// Everything that a report shows.
pub struct Recording {
    /// Those at hand, in the order of `History::operations`.
    pub(crate) ops: Vec<Op>,
    /// Those of every operation, in one of our own runs.
    pub(crate) timings: Timings,
    /// MapReduce's. Leaders and owners are in `topology`.
    pub(crate) observations: Vec<Observed>,
    pub(crate) resends: Vec<Resend>,
    /// The anomalies that the runner noticed, and not the checker.
    pub(crate) findings: Vec<Finding>,
    pub(crate) faults: Vec<Fault>,
    pub(crate) topology: Topology,
    /// `None` where the history does not say.
    pub(crate) load_start: Option<u64>,
    pub(crate) load_end: Option<u64>,
    /// Whether the run got to the end of its final reads.
    pub(crate) has_finished: bool,
    pub(crate) end: u64,
    /// Whether times are nanoseconds, and not positions.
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
    pub shard: Option<u32>,
}

impl Op {
    fn untimed(op: &checker::Operation, has_keys: bool) -> Op {
        let paired_key = || op.output().unwrap_or(&op.input.value).get(0).filter(|_| has_keys);
        let (start, end) = op.interval();
        Op {
            index: op.index,
            process: op.process,
            f: op.input.f.clone(),
            key: op.input.key.as_deref().or_else(paired_key).map(plain),
            outcome: match op.outcome {
                Outcome::Ok(_) => Outcome::Ok(()),
                Outcome::Fail => Outcome::Fail,
                Outcome::Info => Outcome::Info,
            },
            start: start as u64 * POSITION,
            end: end.map(|end| end as u64 * POSITION),
            answer: Answer {
                node: op.node().map(String::from),
                error: op.error().map(String::from),
                ..Answer::default()
            },
        }
    }

    pub fn is_ok(&self) -> bool {
        self.outcome == Outcome::Ok(())
    }

    /// When it ended, or else when it began.
    pub fn last_seen(&self) -> u64 {
        self.end.unwrap_or(self.start)
    }

    pub fn outcome_name(&self) -> &'static str {
        match self.outcome {
            Outcome::Ok(()) => "ok",
            Outcome::Fail => "failed",
            Outcome::Info => "unknown",
        }
    }
}

fn untimed_ops(history: &History, report: &Report) -> Vec<Op> {
    let has_keys = report.keys.iter().any(|key| key.key.is_some());
    history.operations().iter().map(|op| Op::untimed(op, has_keys)).collect()
}

pub(crate) struct Observed {
    pub time: u64,
    pub what: Observation,
}

pub(crate) struct Resend {
    pub time: u64,
    /// The `index` of the write.
    pub of: u64,
}

pub(crate) struct Finding {
    /// Among the events.
    position: usize,
    pub time: u64,
    pub explanation: String,
    /// The nodes at fault, if they are known.
    pub nodes: Vec<String>,
}

pub(crate) fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

fn shortened(text: String) -> String {
    match text.char_indices().nth(LONGEST_SUMMARY) {
        Some((cut, _)) => format!("{}… ({} more characters)", &text[..cut], text[cut..].chars().count()),
        None => text,
    }
}

pub(crate) struct Fault {
    pub name: String,
    pub summary: String,
    /// Empty if it names none, as when it cuts clients off or moves shards.
    pub nodes: Vec<String>,
    pub start: u64,
    /// `None` if it was never healed.
    healed: Option<u64>,
    /// Its place in the plan, from 1. `None` in other people's histories.
    pub step: Option<usize>,
    /// It was over when the nemesis had done it, as a compaction is, and needed no healing.
    pub is_one_off: bool,
}

impl From<jepsen_faults::Act> for Fault {
    fn from(jepsen_faults::Act { name, value, start, end, is_one_off }: jepsen_faults::Act) -> Fault {
        Fault { name, summary: shortened(plain(&value)), nodes: Vec::new(), start, healed: end, step: None, is_one_off }
    }
}

impl Fault {
    /// Plain joins, leaves and moves are ordinary use.
    pub fn is_harmful(&self) -> bool {
        self.name != "reconfig"
    }

    pub fn end(&self, recording: &Recording) -> u64 {
        self.healed.unwrap_or(recording.end)
    }
}

impl Recording {
    /// For one of our own runs. Give its events to [`Recording::take`] in order, and then call
    /// [`Recording::show`]. A long run needs a temporary file in `folder`.
    pub fn timed(folder: PathBuf) -> Recording {
        Recording {
            ops: Vec::new(),
            timings: Timings::spooling_in(folder),
            observations: Vec::new(),
            resends: Vec::new(),
            findings: Vec::new(),
            faults: Vec::new(),
            topology: Topology::default(),
            load_start: None,
            load_end: None,
            has_finished: false,
            end: 1,
            timed: true,
        }
    }

    /// Any history, on an axis of event positions.
    pub(crate) fn untimed(history: &History, report: &Report) -> Recording {
        let mut recording =
            Recording { timed: false, ops: untimed_ops(history, report), ..Recording::timed(PathBuf::new()) };
        for Annotation { position, process, f, value, .. } in history.annotations() {
            recording.note(*position, *position as u64 * POSITION, &Note::parse(process, f, value.clone()));
        }
        let of_nemesis = history.annotations().iter().filter(|note| note.process.contains("nemesis"));
        let is_foreign =
            |note: &&Annotation| matches!(Note::parse(&note.process, &note.f, note.value.clone()), Note::Other { .. });
        let notes: Vec<_> = of_nemesis.filter(is_foreign).map(|note| (note.position as u64 * POSITION, note)).collect();
        recording.faults.extend(jepsen_faults::faults(&notes).into_iter().map(Fault::from));
        let last_op = recording.ops.iter().map(Op::last_seen).max();
        let last_note = history.annotations().last().map(|note| note.position as u64 * POSITION);
        recording.end = last_op.max(last_note).unwrap_or(0) + POSITION;
        recording
    }

    /// Takes in the next event.
    pub fn take(&mut self, Event { index, time, kind }: &Event) -> Result<()> {
        self.end = self.end.max(*time);
        match kind {
            EventKind::Invoke { process, request } => self.timings.begin(*process, *index, *time, request),
            EventKind::Complete { process, outcome, source, .. } => {
                self.timings.complete(*process, *time, outcome, source)?
            }
            EventKind::Note(note) => self.note(*index as usize, *time, note),
        }
        Ok(())
    }

    /// The positions of the first things that the runner found.
    pub fn first_findings(&self) -> Vec<usize> {
        self.findings.iter().take(SURROUNDED_FINDINGS).map(|finding| finding.position).collect()
    }

    /// Chooses the operations to show: those of `history`, which is all or a part of the run's.
    pub fn show(&mut self, history: &History, report: &Report) -> Result<()> {
        self.ops = untimed_ops(history, report);
        let positions: HashMap<u64, usize> =
            self.ops.iter().enumerate().map(|(position, op)| (op.index, position)).collect();
        self.timings.each(|timing| {
            if let Some(&position) = positions.get(&timing.index) {
                let op = &mut self.ops[position];
                op.start = timing.start;
                op.end = timing.end();
                op.answer.shard = timing.shard;
            }
        })
    }

    /// When each operation that an anomaly blames was last seen, by its `index`.
    pub fn culprit_times(&self, report: &Report) -> Result<HashMap<u64, u64>> {
        let culprits = report.anomalies.iter().filter_map(|anomaly| anomaly.culprit);
        let mut times: HashMap<u64, u64> = culprits.map(|index| (index, 0)).collect();
        if !times.is_empty() {
            self.timings
                .each(|timing| times.get_mut(&timing.index).into_iter().for_each(|time| *time = timing.last_seen()))?;
        }
        Ok(times)
    }

    fn observe(&mut self, time: u64, what: &Observation) {
        match what {
            Observation::Resend { of } => self.resends.push(Resend { time, of: *of }),
            Observation::Output { .. } | Observation::Attempt { .. } | Observation::AttemptEnd { .. } => {
                self.observations.push(Observed { time, what: what.clone() })
            }
            _ => self.topology.take(time, what),
        }
    }

    fn note(&mut self, position: usize, time: u64, note: &Note) {
        match note {
            Note::Fault(event) => self.own_fault(time, event),
            Note::Observation(what) => self.observe(time, what),
            Note::Notice(Notice::Finish {}) => self.has_finished = true,
            Note::Notice(Notice::LoadStart {}) => self.load_start = Some(time),
            Note::Notice(Notice::LoadEnd { .. } | Notice::Healed {}) => self.load_end = self.load_end.or(Some(time)),
            Note::Notice(Notice::Crash { explanation, node }) => {
                self.findings.push(Finding {
                    position,
                    time,
                    explanation: explanation.clone(),
                    nodes: node.iter().cloned().collect(),
                });
            }
            Note::Notice(Notice::NoProgress { explanation, nodes } | Notice::Violation { explanation, nodes, .. }) => {
                self.findings.push(Finding { position, time, explanation: explanation.clone(), nodes: nodes.clone() });
            }
            Note::Notice(_) | Note::Other { .. } => {}
        }
    }

    fn own_fault(&mut self, time: u64, event: &FaultEvent) {
        let step = Some(event.step);
        match (&event.phase, self.faults.iter_mut().rfind(|fault| fault.step == step)) {
            (FaultPhase::Start { summary, nodes, .. }, _) => {
                self.faults.push(Fault {
                    name: event.fault.clone(),
                    summary: summary.clone(),
                    nodes: nodes.clone(),
                    start: time,
                    healed: None,
                    step,
                    is_one_off: false,
                });
            }
            (FaultPhase::Continue { summary, nodes, .. }, Some(fault)) => {
                fault.summary += &format!("; {summary}");
                fault.nodes.extend_from_slice(nodes);
            }
            (FaultPhase::Stop { error, .. }, Some(fault)) => {
                fault.healed = Some(time);
                fault.summary.extend(error.iter().map(|error| format!("; stopped short: {error}")));
            }
            _ => {}
        }
    }

    pub(crate) fn position(&self, index: u64) -> Option<usize> {
        let found = self.ops.binary_search_by_key(&index, |op| op.index).ok();
        found.or_else(|| self.ops.iter().position(|op| op.index == index))
    }

    /// From the start of the load to its end.
    pub(crate) fn load(&self) -> Range<u64> {
        self.load_start.or(self.ops.first().map(|op| op.start)).unwrap_or(0)..self.load_end.unwrap_or(self.end)
    }

    /// A second, or what stands for one on an axis of positions.
    pub(crate) fn second(&self) -> u64 {
        if self.timed { 1_000_000_000 } else { 100 * POSITION }
    }

    /// A time as the report writes it.
    pub(crate) fn clock(&self, time: u64) -> String {
        if self.timed { format!("{:.4} s", time as f64 / 1e9) } else { format!("event {}", time / POSITION) }
    }

    /// The same for a stretch of time.
    pub(crate) fn span(&self, from: u64, to: u64) -> String {
        match self.timed {
            true if to.abs_diff(from) < 10_000_000 => format!("at {:.2} s", from as f64 / 1e9),
            true => format!("{:.2}–{:.2} s", from as f64 / 1e9, to as f64 / 1e9),
            false => format!("events {}–{}", from / POSITION, to / POSITION),
        }
    }
}
