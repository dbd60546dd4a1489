//! `results.json`: the verdict on a run, and what the run exercised.

use crate::recording::Recording;
use crate::{Settings, folder::FORMAT};
use checker::{Anomaly, Counts, Report, Verdict};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The outcome of a run. Every figure comes from the history, and none from the plan.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Results {
    format: u32,
    /// The verdict.
    pub verdict: Verdict,
    /// The seed.
    pub seed: u64,
    /// How the operations ended.
    pub ops: Counts,
    /// How often each fault happened.
    pub faults: BTreeMap<String, u64>,
    /// What the faults brought about.
    pub coverage: Coverage,
    /// How long the check took, without parsing.
    pub check_seconds: f64,
    /// The checker's, and the runner's own `crash` and `no-progress`.
    pub anomalies: Vec<Anomaly>,
    /// Seconds into the run at which each of `anomalies` showed.
    pub anomaly_seconds: Vec<f64>,
    /// Why the verdict is unknown, and what was not exercised.
    pub notes: Vec<String>,
}

/// The hard paths that a run reached.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Coverage {
    /// Times that a shard was seen serving at a new group.
    pub shard_moves: u64,
    /// Times that a group was seen with a new leader.
    pub leader_changes: u64,
    /// Snapshots that followers took from leaders.
    pub snapshots_installed: u64,
    /// Writes answered from a duplicate table.
    pub retries_suppressed: u64,
    /// Those among them answered by a group that no earlier attempt had reached.
    pub retries_suppressed_after_move: u64,
    /// MapReduce tasks that were handed out again.
    pub tasks_reissued: u64,
}

impl Coverage {
    /// Each figure that is not zero, with its name in words.
    pub fn listed(&self) -> Vec<(u64, &'static str)> {
        let all = [
            (self.shard_moves, "shard move", "shard moves"),
            (self.leader_changes, "leader change", "leader changes"),
            (self.snapshots_installed, "snapshot installed", "snapshots installed"),
            (self.retries_suppressed, "retry suppressed", "retries suppressed"),
            (self.retries_suppressed_after_move, "of them by a shard's new owner", "of them by a shard's new owner"),
            (self.tasks_reissued, "task re-issued", "tasks re-issued"),
        ];
        all.into_iter()
            .filter(|&(count, ..)| count > 0)
            .map(|(count, one, many)| (count, if count == 1 { one } else { many }))
            .collect()
    }
}

impl Results {
    /// Judges a run. `functions` are the kinds of operation that must each have succeeded.
    #[doc(hidden)]
    pub fn new(
        settings: &Settings,
        functions: &[&str],
        recording: &Recording,
        report: &Report,
        check_seconds: f64,
    ) -> Results {
        let mut faults = BTreeMap::new();
        for fault in &recording.faults {
            *faults.entry(fault.name.clone()).or_default() += 1;
        }
        let coverage = recording.coverage();
        let shown_at = |anomaly: &Anomaly| {
            anomaly.culprit.and_then(|index| recording.op(index)).map_or(0, |op| op.end.unwrap_or(op.start))
        };
        let checked = report.anomalies.iter().map(|anomaly| (shown_at(anomaly), anomaly.clone()));
        let noticed = recording.findings().map(|note| (note.time, Anomaly::new(&note.f, note.text("explanation"))));
        let mut found: Vec<_> = checked.chain(noticed).collect();
        found.sort_by_key(|&(time, _)| time);

        let mut doubts: Vec<String> = Vec::new();
        let succeeded = |f: &&&str| recording.ops.iter().any(|op| op.is_ok() && &*op.f == **f);
        doubts.extend(functions.iter().filter(|f| !succeeded(f)).map(|f| format!("no {f} ever succeeded")));
        let obstacle = |name: &str| {
            let skip = recording.notes.iter().find(|note| note.f.strip_prefix("skip-") == Some(name));
            skip.map_or(String::new(), |note| format!(": {}", note.text("error")))
        };
        let missing = settings.nemesis.iter().filter(|name| !faults.contains_key(*name));
        doubts.extend(missing.map(|name| format!("the {name} fault never happened{}", obstacle(name))));
        if settings.reconfig && !faults.contains_key("reconfigure") && coverage.shard_moves == 0 {
            doubts.push(match &*settings.target {
                "shardkv" => "reconfiguration was on, but no shard moved".into(),
                _ => format!("the reconfigure command never succeeded{}", obstacle("reconfigure")),
            });
        }
        let mishaps = recording.notes.iter().filter(|note| note.process == "harness" && note.f == "doubt");
        let mishaps: Vec<String> = mishaps.map(|note| note.text("explanation")).collect();
        doubts.extend(mishaps.clone());
        let finished = recording.notes.iter().any(|note| note.process == "harness" && note.f == "finish");
        doubts.extend((!finished).then(|| "the run was cut short before its final reads".into()));
        let verdict = match (found.is_empty(), doubts.is_empty()) {
            (false, _) => Verdict::Invalid,
            (true, false) => Verdict::Unknown,
            (true, true) => report.verdict,
        };
        let mut notes = if verdict == Verdict::Invalid { mishaps } else { doubts };
        for name in &settings.nemesis {
            let errors = recording.faults.iter().filter(|fault| fault.name == *name).map(|fault| fault.error.as_ref());
            if let Some([error, ..]) = errors.collect::<Option<Vec<_>>>().as_deref() {
                notes.push(format!("every {name} fault began, but stopped short: {error}"));
            }
        }
        let misbehaved =
            |error: &&String| error.starts_with("the client") || error.starts_with("cannot start the client");
        let errors = || recording.ops.iter().filter_map(|op| op.answer.error.as_ref());
        let first = errors().find(misbehaved).or(errors().next().filter(|_| report.ops.ok == 0));
        notes.extend(first.map(|error| format!("an operation went wrong: {error}")));
        let overflows: u64 = recording.observed("overflow").filter_map(|note| note.value["packets"].as_u64()).sum();
        notes.extend(
            (overflows > 0).then(|| {
                format!("the machine was too busy to forward {overflows} packets, which no fault asked to lose")
            }),
        );
        notes.extend(report.notes.iter().filter(|note| !note.contains("Knossos")).cloned());
        if verdict != Verdict::Invalid && settings.target == "shardkv" && coverage.retries_suppressed_after_move == 0 {
            notes.push("duplicate suppression was not exercised: no retry crossed a shard move".into());
        }
        let (anomaly_seconds, anomalies) =
            found.into_iter().map(|(time, anomaly)| (time as f64 / 1e9, anomaly)).unzip();
        Results {
            format: FORMAT,
            verdict,
            seed: settings.seed,
            ops: report.ops,
            faults,
            coverage,
            check_seconds,
            anomalies,
            anomaly_seconds,
            notes,
        }
    }

    /// The anomalies by kind, in the order of each kind's first.
    pub fn by_kind(&self) -> Vec<Vec<&Anomaly>> {
        by_kind(&self.anomalies)
    }
}

pub(crate) fn by_kind(anomalies: &[Anomaly]) -> Vec<Vec<&Anomaly>> {
    let mut groups: Vec<Vec<&Anomaly>> = Vec::new();
    for anomaly in anomalies {
        match groups.iter_mut().find(|group| group[0].kind == anomaly.kind) {
            Some(group) => group.push(anomaly),
            None => groups.push(vec![anomaly]),
        }
    }
    groups
}
