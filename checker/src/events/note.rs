//! The events that are no client's.

use super::doubt::DoubtKind;
use super::sites::SiteCount;
use super::traffic::Traffic;
use crate::history::key_name;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// An event whose `process` is a name.
#[derive(Clone, Debug, PartialEq, derive_more::From)]
#[non_exhaustive]
pub enum Note {
    /// From the `nemesis`.
    Fault(FaultEvent),
    /// From the `monitor`.
    Observation(Observation),
    /// From the `harness`.
    Notice(Notice),
    /// A note that this version does not know.
    #[allow(missing_docs, reason = "each is the field of the same name")]
    #[from(skip)]
    Other { process: String, f: String, value: Value },
}

/// What one step of the plan has come to.
#[derive(Clone, Debug, PartialEq)]
pub struct FaultEvent {
    /// The step's place in `plan.json`, from 1.
    pub step: usize,
    /// Such as `partition`.
    pub fault: String,
    /// What happened.
    pub phase: FaultPhase,
}

impl FaultEvent {
    /// Whether it is a plain reconfiguration, which is ordinary use of a system although the nemesis makes it.
    /// The name is reserved, so no target's own fault has it.
    pub fn is_routine(&self) -> bool {
        self.fault == "reconfig"
    }
}

/// The `f` of a fault's event is the variant's name and the fault's, as in `start-partition`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "f", content = "value", rename_all = "kebab-case")]
#[allow(missing_docs, reason = "the fields are those of the plan, and words for a reader")]
pub enum FaultPhase {
    /// The fault has hit these nodes.
    Start {
        #[serde(default)]
        variant: String,
        summary: String,
        #[serde(default)]
        nodes: Vec<String>,
    },
    /// The fault has gone on to another stage.
    Continue { variant: String, summary: String, nodes: Vec<String> },
    /// The fault has been healed. With an error it had stopped short, and if `void` it is not counted.
    Stop {
        error: Option<String>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        void: bool,
    },
    /// The fault could not begin.
    Skip { variant: String, error: String },
}

/// What was seen of the system.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "f", content = "value", rename_all = "kebab-case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Observation {
    /// These nodes make up a group as the load begins. Only a group with a role of its own has a name.
    Group {
        group: u32,
        nodes: Vec<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        name: Option<String>,
    },
    /// A node leads a group, which another `was` leading.
    Leader {
        group: u32,
        node: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        term: Option<u64>,
        was: Option<String>,
    },
    /// A group serves a shard as of a configuration, which another `was` serving.
    Owner { shard: u32, group: u32, config: u64, was: Option<u32> },
    /// A node runs this version of the system from now on.
    Version { node: String, version: String },
    /// A node has exited on purpose, and is started again.
    Restart { node: String, cause: String },
    /// A node has installed more snapshots from a leader.
    Snapshot { node: String, count: u64 },
    /// The harness's switch was too slow for these packets.
    Overflow { packets: u64 },
    /// What the run's messages came to.
    Traffic(Box<Traffic>),
    /// The nodes have taken these rare paths so many more times.
    Reached { marks: BTreeMap<String, u64> },
    /// A node has reached these sites, and been struck at them, so many more times.
    Sites { node: String, sites: BTreeMap<String, SiteCount> },
    /// The acknowledged write whose invocation has this `index` is sent once more, which must change nothing.
    Resend { of: u64 },
    /// A key stands for a file in the run's folder, which a MapReduce task writes.
    Output { key: String, job: String, task: String, file: String },
    /// A node has logged a line that is worth a mark on the timeline. `time` is when, on the history's clock.
    Logged { node: String, time: u64, line: String },
    /// A MapReduce worker was given a task.
    Attempt { worker: String, job: String, task: String, attempt: u32 },
    /// A MapReduce worker has reported on its task.
    AttemptEnd { worker: String, outcome: Value },
}

/// What the harness has to say.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "f", content = "value", rename_all = "kebab-case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Notice {
    /// The load and the faults begin.
    LoadStart {},
    /// The load and the faults end. `starting` is the share of their time that the clients spent starting again.
    LoadEnd { ending: Ending, machine: MachineLoad, starting: f64 },
    /// The plan was put off for this long in all, while steps waited for the system to fail over or to recover.
    Delay { seconds: f64 },
    /// A fault's steps have run, and have not tested what it is for, which makes the run unknown.
    Untested { fault: String, explanation: String },
    /// Every fault has been healed.
    Healed {},
    /// Leaders now change on request, so that each node answers the final reads.
    Rotation {},
    /// The final reads are done.
    Finish {},
    /// A node ended unasked, which makes the run invalid.
    Crash {
        explanation: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        node: Option<String>,
    },
    /// The system stood still with all that it needed, which makes the run invalid.
    NoProgress {
        explanation: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        nodes: Vec<String>,
    },
    /// These nodes broke an invariant that clients cannot see, which makes the run invalid.
    Violation { kind: String, explanation: String, nodes: Vec<String> },
    /// A node has logged a line that marks an anomaly, which makes the run invalid.
    LoggedAnomaly(LogExcerpt),
    /// Something other than the system failed, which makes the run unknown.
    Doubt {
        explanation: String,
        #[serde(default)]
        kind: DoubtKind,
    },
    /// Something that a reader should know, and that changes no verdict.
    Remark { explanation: String },
}

/// A line of a node's log, with those around it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogExcerpt {
    /// The node's name.
    pub node: String,
    /// When the line was written, on the history's clock.
    pub time: u64,
    /// The lines before it, the oldest first.
    pub before: Vec<String>,
    /// The line itself.
    pub line: String,
    /// The lines after it.
    pub after: Vec<String>,
}

impl LogExcerpt {
    /// The anomaly in words.
    pub fn explanation(&self) -> String {
        format!("{} logged at {:.2} s: {}", self.node, self.time as f64 / 1e9, self.line)
    }
}

/// Why the load ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Ending {
    /// It had lasted as long as it should.
    #[default]
    TimeLimit,
    /// Ctrl-C, or SIGTERM.
    Interrupt,
    /// `--stop-on-anomaly`.
    Anomaly,
    /// The workload could not go on.
    Failure,
}

/// How busy the machine was.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MachineLoad {
    /// The mean number of threads that were running or waiting to.
    pub load: f64,
    /// The cores that those threads shared.
    pub cores: usize,
    /// The share of the time for which the harness itself was held up.
    pub stalled: f64,
    /// The share of the time for which a cgroup's CPU quota held the whole run back.
    #[serde(default)]
    pub throttled: f64,
}

impl std::fmt::Display for MachineLoad {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (MachineLoad { load, cores, .. }, stalled) = (self, self.stalled * 100.0);
        if self.throttled > self.stalled {
            return write!(f, "a CPU quota that held the run back for {:.0}% of the time", self.throttled * 100.0);
        }
        write!(f, "a load of {load:.0} on {cores} cores, which held the harness up for {stalled:.0}% of the time")
    }
}

impl Note {
    /// Reads the three fields of an event.
    pub fn parse(process: &str, f: &str, value: Value) -> Note {
        let fields = if value.is_null() { &json!({}) } else { &value };
        let tagged = |f: &str| json!({"f": f, "value": fields});
        let fault = || {
            let (phase, fault) = f.split_once('-')?;
            let phase = FaultPhase::deserialize(tagged(phase)).ok()?;
            Some(FaultEvent { step: value["step"].as_u64()? as usize, fault: fault.into(), phase })
        };
        let known = match process {
            "nemesis" => fault().map(Note::Fault),
            "monitor" => Observation::deserialize(tagged(f)).ok().map(Note::Observation),
            "harness" => Notice::deserialize(tagged(f)).ok().map(Note::Notice),
            _ => None,
        };
        known.unwrap_or_else(|| Note::Other { process: process.into(), f: f.into(), value })
    }

    /// The `process`, `f` and `value` of its line.
    pub(super) fn fields(&self) -> (&str, String, Value) {
        let (process, mut tagged) = match self {
            Note::Fault(event) => ("nemesis", json!(event.phase)),
            Note::Observation(observation) => ("monitor", json!(observation)),
            Note::Notice(notice) => ("harness", json!(notice)),
            Note::Other { process, f, value } => return (process, f.clone(), value.clone()),
        };
        let (f, mut value) = (key_name(&tagged["f"]), tagged["value"].take());
        let Note::Fault(FaultEvent { step, fault, .. }) = self else { return (process, f, value) };
        value["step"] = json!(step);
        (process, format!("{f}-{fault}"), value)
    }
}
