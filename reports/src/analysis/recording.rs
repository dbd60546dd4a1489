//! What a history says that its checker ignores: times, faults, leaders and the harness's own findings.

use super::fault::Fault;
use super::jepsen_faults;
use super::timings::Timings;
use super::topology::Topology;
use super::words::{counted, rounded};
use anyhow::Result;
use checker::events::{Event, EventKind, FaultEvent, FaultPhase, LogExcerpt, Note, Notice, Observation};
use checker::{History, Report};
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::path::PathBuf;

/// A second in nanoseconds, which are the unit of every time in one of our runs.
pub const SECOND: u64 = 1_000_000_000;
/// Other tools' histories need have no times, so there an event's time is its position times this.
pub const POSITION: u64 = 1000;
/// A long run's page holds the operations around this many of the harness's findings.
pub const SURROUNDED_FINDINGS: usize = 10;

/// A fault's summary is cut to this many bytes within a sentence.
const BRIEF_BYTES: usize = 160;

/// The events of a history, gathered for its reports. Memory does not grow with the operations.
#[derive(Default)]
pub struct Recording {
    /// Empty unless the recording is `timed`.
    pub(crate) timings: Timings,
    /// The observations about tasks, restarts, snapshots, resent writes and logged lines, each with its time.
    pub(crate) observations: Vec<(u64, Observation)>,
    /// The stretches of time in which each site and rare path was being reached.
    reached: BTreeMap<String, Vec<Range<u64>>>,
    pub(crate) findings: Vec<Finding>,
    pub(crate) faults: Vec<Fault>,
    pub(crate) topology: Topology,
    load_start: Option<u64>,
    load_end: Option<u64>,
    /// When leaders began to change on request, so that each node answers the final reads.
    pub(crate) rotation: Option<u64>,
    /// Whether the run got to the end of its final reads.
    pub(crate) has_finished: bool,
    pub(crate) end: u64,
    /// Whether times are nanoseconds, and not positions.
    pub(crate) timed: bool,
}

/// An anomaly that the harness noticed, such as a crash, and not the checker.
pub struct Finding {
    /// The finding's place among the events.
    position: usize,
    pub time: u64,
    pub explanation: String,
    /// The nodes at fault, if they are known.
    pub nodes: Vec<String>,
    /// The part of a log that shows it.
    pub excerpt: Option<LogExcerpt>,
}

impl Recording {
    /// An empty recording of one of our runs, whose events go to [`Recording::take`] in order. A long
    /// run needs a temporary file in `folder`.
    pub fn timed(folder: PathBuf) -> Recording {
        Recording { timings: Timings::spooling_in(folder), end: 1, timed: true, ..Recording::default() }
    }

    /// The recording of any history, on an axis of event positions.
    pub(crate) fn untimed(history: &History) -> Recording {
        let time = |position: usize| position as u64 * POSITION;
        let load_start = history.operations().first().map(|op| time(op.interval().0));
        let mut recording = Recording { load_start, ..Recording::default() };
        let mut from_jepsen = Vec::new();
        for annotation in history.annotations() {
            let position = annotation.position;
            match Note::parse(&annotation.process, &annotation.f, annotation.value.clone()) {
                Note::Other { process, .. } if process.contains("nemesis") => {
                    from_jepsen.push((time(position), annotation))
                }
                note => recording.note(position, time(position), &note),
            }
        }
        recording.faults.extend(jepsen_faults::faults(&from_jepsen));
        let ends = history.operations().iter().map(|op| op.interval()).map(|(start, end)| end.unwrap_or(start));
        let last = ends.chain(history.annotations().last().map(|annotation| annotation.position)).max();
        recording.end = time(last.unwrap_or(0) + 1);
        recording
    }

    /// Takes in the next event.
    pub fn take(&mut self, Event { index, time, kind }: &Event) -> Result<()> {
        self.end = self.end.max(*time);
        match kind {
            EventKind::Invoke { process, request } => {
                // The first release did not note the start of the load.
                self.load_start.get_or_insert(*time);
                self.timings.begin(*process, *index, *time, request);
            }
            EventKind::Complete { process, outcome, source, .. } => {
                self.timings.complete(*process, *time, outcome, source)?
            }
            EventKind::Note(note) => self.note(*index as usize, *time, note),
        }
        Ok(())
    }

    /// The positions among the events of the first anomalies that the harness found.
    pub fn first_findings(&self) -> Vec<usize> {
        self.findings.iter().take(SURROUNDED_FINDINGS).map(|finding| finding.position).collect()
    }

    /// When each operation that an anomaly blames was last seen, by its `index`.
    pub fn culprit_times(&self, report: &Report) -> Result<HashMap<u64, u64>> {
        let culprits = report.anomalies.iter().filter_map(|anomaly| anomaly.culprit);
        self.timings.look_up(culprits, |timing| timing.last_seen())
    }

    fn note(&mut self, position: usize, time: u64, note: &Note) {
        use Observation::{
            Attempt, AttemptEnd, Group, Leader, Logged, Output, Owner, Resend, Restart, Snapshot, Version,
        };
        let mut found = |explanation: &String, nodes: &[String]| {
            self.findings.push(Finding {
                position,
                time,
                explanation: explanation.clone(),
                nodes: nodes.into(),
                excerpt: None,
            })
        };
        match note {
            Note::Notice(Notice::Crash { explanation, node }) => found(explanation, node.as_slice()),
            Note::Notice(Notice::NoProgress { explanation, nodes } | Notice::Violation { explanation, nodes, .. }) => {
                found(explanation, nodes)
            }
            Note::Notice(Notice::LoggedAnomaly(excerpt)) => self.findings.push(Finding {
                position,
                time: excerpt.time,
                explanation: excerpt.explanation(),
                nodes: vec![excerpt.node.clone()],
                excerpt: Some(excerpt.clone()),
            }),
            Note::Notice(Notice::LoadStart {}) => self.load_start = Some(time),
            Note::Notice(Notice::LoadEnd { .. } | Notice::Healed {}) => self.load_end = self.load_end.or(Some(time)),
            Note::Notice(Notice::Rotation {}) => self.rotation = self.rotation.or(Some(time)),
            Note::Notice(Notice::Finish {}) => self.has_finished = true,
            Note::Observation(Observation::Reached { marks }) => self.reach(time, marks.keys()),
            Note::Observation(Observation::Sites { sites, .. }) => self.reach(time, sites.keys()),
            Note::Fault(event) => self.fault(time, event),
            Note::Observation(seen @ (Group { .. } | Leader { .. } | Owner { .. } | Version { .. })) => {
                self.topology.take(time, seen)
            }
            Note::Observation(
                seen @ (Logged { .. }
                | Restart { .. }
                | Resend { .. }
                | Snapshot { .. }
                | Output { .. }
                | Attempt { .. }
                | AttemptEnd { .. }),
            ) => self.observations.push((time, seen.clone())),
            _ => {}
        }
    }

    /// Counts are noted every second or two, for the time since the last.
    fn reach<'n>(&mut self, time: u64, names: impl Iterator<Item = &'n String>) {
        let since = time.saturating_sub(self.monitor_lag());
        for name in names {
            let stretches = self.reached.entry(name.clone()).or_default();
            match stretches.last_mut().filter(|last| last.end + SECOND >= since) {
                Some(last) => last.end = time,
                None => stretches.push(since..time),
            }
        }
    }

    /// The sites and the rare paths that may have been reached between two times.
    pub(crate) fn reached_between(&self, from: u64, to: u64) -> impl Iterator<Item = &String> {
        let overlaps = move |stretch: &Range<u64>| stretch.start <= to && stretch.end >= from;
        self.reached.iter().filter(move |(_, stretches)| stretches.iter().any(overlaps)).map(|(name, _)| name)
    }

    fn fault(&mut self, time: u64, event: &FaultEvent) {
        let step = Some(event.step);
        match (event.phase.clone(), self.faults.iter_mut().rfind(|fault| fault.step == step)) {
            (FaultPhase::Start { summary, nodes, .. }, _) => {
                let (name, is_routine) = (event.fault.clone(), event.is_routine());
                self.faults.push(Fault { name, summary, nodes, start: time, step, is_routine, ..Fault::default() });
            }
            (FaultPhase::Continue { summary, nodes, .. }, Some(fault)) => {
                fault.summary += &format!("; {summary}");
                fault.nodes.extend(nodes);
            }
            (FaultPhase::Stop { error, .. }, Some(fault)) => {
                fault.healed = Some(time);
                fault.summary.extend(error.iter().map(|error| format!("; stopped short: {error}")));
            }
            _ => {}
        }
    }

    /// A fault that was never healed lasts until the history ends.
    pub(crate) fn end_of(&self, fault: &Fault) -> u64 {
        fault.healed.unwrap_or(self.end)
    }

    /// From the start of the load to its end.
    pub(crate) fn load(&self) -> Range<u64> {
        self.load_start.unwrap_or(0)..self.load_end.unwrap_or(self.end)
    }

    /// A second, or what stands for one on an axis of positions.
    pub(crate) fn second(&self) -> u64 {
        if self.timed { SECOND } else { 100 * POSITION }
    }

    /// How late the monitor may see a new leader or owner. It has to ask nodes that may be slow to answer.
    pub(crate) fn monitor_lag(&self) -> u64 {
        2 * self.second()
    }

    /// A fault as a part of a sentence.
    pub(crate) fn brief(&self, fault: &Fault) -> String {
        let (summary, rest) = fault.summary.split_at(fault.summary.floor_char_boundary(BRIEF_BYTES));
        let (span, more) = (self.span(fault.start, self.end_of(fault)), if rest.is_empty() { "" } else { "…" });
        format!("the {} fault ({span}: {summary}{more})", fault.name)
    }

    /// How long it is from one time to another, as the report writes it.
    pub(crate) fn length(&self, from: u64, to: u64) -> String {
        match to.saturating_sub(from) {
            length if !self.timed => counted((length / POSITION) as usize, "event"),
            length @ ..SECOND => format!("{} ms", rounded(length as f64 / 1e6)),
            length => format!("{} s", rounded(length as f64 / 1e9)),
        }
    }

    /// A time as the report writes it.
    pub(crate) fn clock(&self, time: u64) -> String {
        if self.timed { format!("{:.4} s", time as f64 / 1e9) } else { format!("event {}", time / POSITION) }
    }

    /// A stretch of time as the report writes it.
    pub(crate) fn span(&self, from: u64, to: u64) -> String {
        match self.timed {
            true if to.abs_diff(from) < SECOND / 100 => format!("at {:.2} s", from as f64 / 1e9),
            true => format!("{:.2}–{:.2} s", from as f64 / 1e9, to as f64 / 1e9),
            false => format!("events {}–{}", from / POSITION, to / POSITION),
        }
    }
}
