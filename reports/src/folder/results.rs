//! `results.json`: the verdict on a run, and what the run exercised.

use super::info::Format;
use checker::events::{Doubt, SiteCount, Traffic};
use checker::{Anomaly, Counts, Summary, Verdict};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

/// The outcome of a run. Every figure comes from the history, and none from the plan. The default is unknown,
/// with every figure zero.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Results {
    format: Format,
    /// The verdict.
    pub verdict: Verdict,
    /// The seed.
    pub seed: u64,
    /// How the operations ended.
    pub ops: Counts,
    /// How often each fault had an effect.
    pub faults: BTreeMap<String, u64>,
    /// How many of each fault's planned steps never ran.
    #[serde(default)]
    pub skipped: BTreeMap<String, u64>,
    /// What the faults brought about.
    pub coverage: Coverage,
    /// How long the check took, without parsing.
    pub check_seconds: f64,
    /// What the checker found, and what the harness did, such as `crash` and `no-progress`.
    pub anomalies: Vec<Anomaly>,
    /// Seconds into the run at which each of `anomalies` showed.
    pub anomaly_seconds: Vec<f64>,
    /// Why the verdict is unknown, and what was not exercised.
    pub notes: Vec<String>,
    /// The reasons for the verdict unknown, by kind.
    #[serde(default)]
    pub doubts: Vec<Doubt>,
    /// Seconds into the run at which the load began.
    #[serde(default)]
    pub load_start_seconds: f64,
    /// How long the load lasted.
    #[serde(default)]
    pub ran_seconds: f64,
    /// How long the load was meant to last.
    #[serde(default)]
    pub time_limit_seconds: f64,
    /// Whether SIGINT or SIGTERM ended the run.
    #[serde(default)]
    pub interrupted: bool,
    /// Whether the run was made in virtual time, so that none of its times was measured.
    #[serde(default)]
    pub simulated: bool,
    /// The limits and shares that the run had.
    #[serde(default)]
    pub knobs: BTreeMap<String, u64>,
    /// How often each of the target's rare paths was taken, with zeros.
    #[serde(default)]
    pub reached: BTreeMap<String, u64>,
    /// How often the nodes reached each site of their programs, and how often they were struck there.
    #[serde(default)]
    pub sites: BTreeMap<String, SiteCount>,
    /// What the messages came to, where the harness carried them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub net: Option<Traffic>,
    /// What the checker measured.
    #[serde(flatten)]
    pub summary: Summary,
    /// The path of `report.html`. It is not kept in the file, since folders move.
    #[serde(skip)]
    pub report: PathBuf,
}

/// The verdict, the first anomaly of each kind, the notes, and what was exercised.
impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}; checked in {:.2} s", self.verdict.to_string().to_uppercase(), self.ops, self.check_seconds)?;
        for group in self.by_kind() {
            write!(f, "\n  {}", group[0])?;
            if group.len() > 1 {
                write!(f, " ({} more of this kind)", group.len() - 1)?;
            }
        }
        let faults = listed(self.faults.iter().map(|(name, &count)| (count, &**name)));
        let skipped = listed(self.skipped.iter().map(|(name, &count)| (count, &**name)));
        let exercised = listed(self.coverage.named().into_iter().filter(|&(count, _)| count > 0));
        let (reached, all) = (self.reached.values().filter(|&&count| count > 0).count(), self.reached.len());
        let struck = self.sites.values().filter(|count| count.struck > 0).count();
        let lines = itertools::chain!(
            self.simulated.then(|| ("simulated", "in virtual time, so its times measure no speed".into())),
            self.summary.lines(),
            self.net.iter().flat_map(Traffic::lines),
            self.notes.iter().map(|note| ("note", note.clone())),
            [("faults", faults.unwrap_or("none".into()))],
            skipped.map(|list| ("never ran", list)),
            exercised.map(|list| ("exercised", list)),
            (all > 0).then(|| ("reached", format!("{reached} of {all} rare paths and failpoints"))),
            (!self.sites.is_empty()).then(|| ("sites", format!("{struck} of {} struck", self.sites.len()))),
        );
        lines.into_iter().try_for_each(|(label, line)| write!(f, "\n{:11}{line}", format!("{label}:")))
    }
}

/// Counts as a list, such as "2 kill, 1 pause", if there are any.
fn listed<'a>(counts: impl Iterator<Item = (u64, &'a str)>) -> Option<String> {
    counts.map(|(count, name)| format!("{count} {name}")).reduce(|list, next| format!("{list}, {next}"))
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
    /// The suppressed retries that were answered by a group that no earlier attempt had reached.
    pub retries_suppressed_after_move: u64,
    /// MapReduce tasks that were handed out again.
    pub tasks_reissued: u64,
}

impl Coverage {
    /// Each figure with its name in words.
    pub(crate) fn named(&self) -> [(u64, &'static str); 6] {
        let all = [
            (self.shard_moves, "shard move", "shard moves"),
            (self.leader_changes, "leader change", "leader changes"),
            (self.snapshots_installed, "snapshot installed", "snapshots installed"),
            (self.retries_suppressed, "retry suppressed", "retries suppressed"),
            (self.retries_suppressed_after_move, "of them by a shard's new owner", "of them by a shard's new owner"),
            (self.tasks_reissued, "task re-issued", "tasks re-issued"),
        ];
        all.map(|(count, one, many)| (count, if count == 1 { one } else { many }))
    }
}

impl Results {
    /// Panics unless the verdict is valid, with the anomalies or doubts, the seed and the report's path.
    #[track_caller]
    pub fn assert_valid(&self) {
        let (seed, report) = (self.seed, self.report.display());
        assert!(self.verdict == Verdict::Valid, "{self}\nseed:      {seed}\nreport:    {report}");
    }

    /// The anomalies by kind, in the order of each kind's first.
    pub fn by_kind(&self) -> Vec<Vec<&Anomaly>> {
        by_kind(&self.anomalies)
    }
}

/// Groups anomalies by kind, in the order of each kind's first.
pub(crate) fn by_kind(anomalies: &[Anomaly]) -> Vec<Vec<&Anomaly>> {
    let mut groups = IndexMap::<&str, Vec<_>>::new();
    anomalies.iter().for_each(|anomaly| groups.entry(&anomaly.kind).or_default().push(anomaly));
    groups.into_values().collect()
}
