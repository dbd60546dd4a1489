//! Folds a run's events into what its verdict rests on, in memory that does not grow with the operations.

use super::service::{Attempts, Service};
use checker::events::{
    ClientError, Doubt, Ending, Event, EventKind, FaultEvent, FaultPhase, MachineLoad, Note, Notice, Observation,
    Outcome, SiteCount, Source, Traffic,
};
use checker::{Anomaly, Counts};
use reports::{Coverage, Settings};
use std::collections::BTreeMap;

/// What a notice says is wrong with the system, if it makes the run invalid.
pub fn finding(notice: Notice) -> Option<String> {
    match notice {
        Notice::Crash { explanation, .. }
        | Notice::NoProgress { explanation, .. }
        | Notice::Violation { explanation, .. } => Some(explanation),
        Notice::LoggedAnomaly(excerpt) => Some(excerpt.explanation()),
        _ => None,
    }
}

/// What came of one fault's steps.
#[derive(Default)]
pub(super) struct FaultTally {
    pub begun: u64,
    /// The steps that began, and then stopped short or touched nothing.
    pub failed: u64,
    /// The failed steps that the run itself said not to count.
    pub void: u64,
    pub skipped: u64,
    pub first_error: Option<String>,
    /// Why the fault's steps, taken together, did not test what it is for.
    pub untested: Option<String>,
}

/// The first operation that went wrong in some way, and how many did.
pub(super) struct Example {
    pub line: u64,
    pub error: String,
    pub count: u64,
}

#[derive(Default)]
pub(super) struct LoadEnd {
    pub time: u64,
    pub ending: Ending,
    pub machine: MachineLoad,
    /// The share of their time that the clients spent starting again.
    pub starting: f64,
}

/// All that a run's events say about its verdict.
#[derive(Default)]
pub struct Tally {
    pub(super) ops: Counts,
    pub(super) functions: BTreeMap<String, Attempts>,
    pub(super) faults: BTreeMap<String, FaultTally>,
    pub(super) coverage: Coverage,
    /// The harness's own anomalies, each with its time.
    pub(super) findings: Vec<(u64, Anomaly)>,
    pub(super) doubts: Vec<Doubt>,
    pub(super) remarks: Vec<String>,
    pub(super) broken_answers: Option<Example>,
    pub(super) dead_clients: Option<Example>,
    pub(super) errors: Option<Example>,
    /// How often each node has exited on purpose.
    pub(super) restarts: BTreeMap<String, u64>,
    /// The version that each node ran last.
    pub(super) versions: BTreeMap<String, String>,
    pub(super) overflows: u64,
    pub(super) traffic: Option<Traffic>,
    pub(super) reached: BTreeMap<String, u64>,
    pub(super) sites: BTreeMap<String, SiteCount>,
    pub(super) during_load: Option<Service>,
    pub(super) during_faults: Option<Service>,
    pub(super) load_end: Option<LoadEnd>,
    /// The seconds for which the plan waited for the system to fail over or to recover.
    pub(super) delay: f64,
    pub(super) last_time: u64,
    pub(super) finished: bool,
    /// The first line whose `index` is not its place.
    pub(super) gap: Option<u64>,
    leaders_rotate: bool,
    lines: u64,
}

fn count(example: &mut Option<Example>, line: u64, error: &str) {
    example.get_or_insert_with(|| Example { line, error: error.into(), count: 0 }).count += 1;
}

impl Tally {
    pub fn take(&mut self, Event { index, time, kind }: Event, settings: &Settings) {
        if index != self.lines {
            self.gap.get_or_insert(self.lines + 1);
        }
        self.lines += 1;
        self.last_time = time;
        match kind {
            EventKind::Invoke { request, .. } => {
                self.during_load.get_or_insert_with(|| Service::new(time, settings));
                self.functions.entry(request.f).or_default().tried += 1;
                self.ops.info += 1;
            }
            EventKind::Complete { request, outcome, source, .. } => self.complete(time, request.f, &outcome, &source),
            EventKind::Note(Note::Fault(event)) => self.fault(time, event, settings),
            EventKind::Note(Note::Observation(observation)) => self.observe(&observation),
            EventKind::Note(Note::Notice(notice)) => self.notice(time, notice, settings),
            EventKind::Note(_) => {}
        }
    }

    fn complete(&mut self, time: u64, f: String, outcome: &Outcome, source: &Source) {
        let succeeded = matches!(outcome, Outcome::Ok(_));
        if self.load_end.is_none() {
            self.during_load
                .iter_mut()
                .chain(&mut self.during_faults)
                .for_each(|service| service.take(time, &f, succeeded));
        }
        self.functions.entry(f).or_default().succeeded += u64::from(succeeded);
        self.coverage.retries_suppressed += u64::from(source.repeat);
        self.coverage.retries_suppressed_after_move += u64::from(source.is_repeat_after_move());
        if !matches!(outcome, Outcome::Info(_)) {
            self.ops.info = self.ops.info.saturating_sub(1);
            *(if succeeded { &mut self.ops.ok } else { &mut self.ops.fail }) += 1;
        }
        if let Outcome::Fail(error) | Outcome::Info(error) = outcome {
            let example = match source.client_error {
                None => &mut self.errors,
                Some(ClientError::Died) => &mut self.dead_clients,
                Some(_) => &mut self.broken_answers,
            };
            count(example, self.lines, error);
        }
    }

    fn fault(&mut self, time: u64, event: FaultEvent, settings: &Settings) {
        let was_asked_for = settings.nemesis.contains(&event.fault);
        let fault = self.faults.entry(event.fault).or_default();
        match event.phase {
            FaultPhase::Start { .. } => {
                fault.begun += 1;
                if was_asked_for {
                    self.during_faults.get_or_insert_with(|| Service::new(time, settings));
                }
            }
            FaultPhase::Stop { error: Some(error), void } => {
                fault.failed += 1;
                fault.void += u64::from(void);
                fault.first_error.get_or_insert(error);
            }
            FaultPhase::Skip { error, .. } => {
                fault.skipped += 1;
                fault.first_error.get_or_insert(error);
            }
            FaultPhase::Continue { .. } | FaultPhase::Stop { .. } => {}
        }
    }

    fn observe(&mut self, observation: &Observation) {
        match observation {
            Observation::Leader { was: Some(_), .. } if !self.leaders_rotate => self.coverage.leader_changes += 1,
            Observation::Owner { was: Some(_), .. } => self.coverage.shard_moves += 1,
            Observation::Snapshot { count, .. } => self.coverage.snapshots_installed += count,
            Observation::Attempt { attempt: 2.., .. } => self.coverage.tasks_reissued += 1,
            Observation::Reached { marks } => {
                marks.iter().for_each(|(mark, count)| *self.reached.entry(mark.clone()).or_default() += count);
            }
            Observation::Sites { sites, .. } => {
                sites.iter().for_each(|(site, &count)| *self.sites.entry(site.clone()).or_default() += count);
            }
            Observation::Traffic(traffic) => self.traffic = Some((**traffic).clone()),
            Observation::Restart { node, .. } => *self.restarts.entry(node.clone()).or_default() += 1,
            Observation::Version { node, version } => _ = self.versions.insert(node.clone(), version.clone()),
            Observation::Overflow { packets } => self.overflows += packets,
            _ => {}
        }
    }

    fn notice(&mut self, time: u64, notice: Notice, settings: &Settings) {
        match notice {
            Notice::LoadStart {} => self.during_load = Some(Service::new(time, settings)),
            Notice::LoadEnd { ending, machine, starting } => {
                self.load_end = Some(LoadEnd { time, ending, machine, starting })
            }
            Notice::Healed {} => {
                self.load_end.get_or_insert(LoadEnd { time, ..LoadEnd::default() });
            }
            Notice::Delay { seconds } => self.delay = seconds,
            Notice::Untested { fault, explanation } => {
                self.faults.entry(fault).or_default().untested = Some(explanation)
            }
            Notice::Rotation {} => self.leaders_rotate = true,
            Notice::Finish {} => self.finished = true,
            Notice::Crash { explanation, .. } => self.findings.push((time, Anomaly::new("crash", explanation))),
            Notice::NoProgress { explanation, .. } => {
                self.findings.push((time, Anomaly::new("no-progress", explanation)))
            }
            Notice::Violation { kind, explanation, .. } => self.findings.push((time, Anomaly::new(&kind, explanation))),
            Notice::LoggedAnomaly(excerpt) => {
                self.findings.push((excerpt.time, Anomaly::new("logged-anomaly", excerpt.explanation())))
            }
            Notice::Doubt { explanation, kind } => self.doubts.push(Doubt::new(kind, explanation)),
            Notice::Remark { explanation } => self.remarks.push(explanation),
            _ => {}
        }
    }

    /// Whether the run got through its final reads.
    pub fn is_finished(&self) -> bool {
        self.finished
    }

    pub(super) fn load_end_time(&self) -> u64 {
        self.load_end.as_ref().map_or(self.last_time, |end| end.time)
    }
}
