//! Elle's consistency models, in terms of the levels that our checker decides.

use super::checker::Checker;
use crate::history::{History, Result, Value, items};
use crate::options::Consistency::{self, *};
use crate::options::{Builtin, Options};
use crate::report::{Report, Verdict};
use std::str::FromStr;

/// One of the consistency models that Maelstrom takes, by Elle's name for it. It lies between two levels of
/// [`Consistency`], which are the same if it is one of them.
#[derive(Clone)]
pub struct Level {
    name: String,
    /// A history that breaks this breaks the model.
    weaker: Consistency,
    /// A history that keeps this keeps the model.
    stronger: Consistency,
}

fn bounds(name: &str) -> Option<[Consistency; 2]> {
    Some(match name {
        "PL-1" => [ReadUncommitted; 2],
        "PL-2" => [ReadCommitted; 2],
        "PL-2.99" => [RepeatableRead; 2],
        "PL-SI" => [SnapshotIsolation; 2],
        "PL-3" | "conflict-serializable" | "view-serializable" | "1SR" => [Serializable; 2],
        "PL-SS" | "strict-1SR" => [StrictSerializable; 2],
        "monotonic-atomic-view"
        | "monotonic-view"
        | "monotonic-snapshot-read"
        | "cursor-stability"
        | "consistent-view"
        | "forward-consistent-view"
        | "read-atomic"
        | "causal-cerone"
        | "prefix"
        | "parallel-snapshot-isolation"
        | "PL-2L"
        | "PL-2+"
        | "PL-CS"
        | "PL-MSR"
        | "PL-FCV" => [ReadCommitted, SnapshotIsolation],
        "update-serializable" | "update-atomic" | "PL-3U" => [ReadCommitted, Serializable],
        "strong-session-read-uncommitted" | "strong-session-PL-1" => [ReadUncommitted, StrongSessionSnapshotIsolation],
        "strong-session-read-committed" | "strong-session-PL-2" => [ReadCommitted, StrongSessionSnapshotIsolation],
        "strong-read-uncommitted" | "strong-PL-1" => [ReadUncommitted, StrongSnapshotIsolation],
        "strong-read-committed" | "strong-PL-2" => [ReadCommitted, StrongSnapshotIsolation],
        _ => return None,
    })
}

impl FromStr for Level {
    type Err = String;

    fn from_str(text: &str) -> Result<Level, String> {
        let name = text.trim();
        let [weaker, stronger] = bounds(name).map_or_else(|| name.parse().map(|level| [level; 2]), Ok)?;
        Ok(Level { name: name.into(), weaker, stronger })
    }
}

impl Level {
    /// The name that the level was given by.
    pub fn name(&self) -> &str {
        &self.name
    }

    fn check(&self, model: Builtin, history: &History, options: &Options) -> Result<Report> {
        let Level { name, weaker, stronger } = self;
        let check_at = |level| model.check(history, &Options { consistency: Some(level), ..options.clone() });
        let mut report = check_at(*weaker)?;
        let is_open = weaker != stronger && report.verdict == Verdict::Valid;
        if is_open && check_at(*stronger)?.verdict != Verdict::Valid {
            report.doubt(format!(
                "the history keeps {weaker} and not {stronger}, and {name}, which lies between them, is not checked"
            ));
        }
        Ok(report)
    }
}

/// Transactions that must keep each of several levels, as under Maelstrom's `--consistency-models`.
/// [`Options::consistency`] takes the place of them all.
pub struct AtLevels {
    /// It must be a model of transactions.
    pub model: Builtin,
    /// If this is empty, the model's default level holds.
    pub levels: Vec<Level>,
}

impl Checker for AtLevels {
    fn check(&self, history: &History, options: &Options) -> Result<Report> {
        // Maelstrom asks only for isolation, so it accepts a node that never hears of another's write.
        let options = &Options { replicas_may_differ: true, ..options.clone() };
        let levels = self.levels.iter().filter(|_| options.consistency.is_none());
        let reports = levels.map(|level| level.check(self.model, history, options)).collect::<Result<Vec<_>, _>>()?;
        let worst = reports.into_iter().max_by_key(|report| (report.verdict, report.anomalies.len()));
        let mut worst = worst.map_or_else(|| self.model.check(history, options), Ok)?;
        let writes = |steps: &Value| items(steps).iter().any(|step| step[0] != "r");
        if !options.allow_empty && !history.operations().iter().any(|op| op.output().is_some_and(writes)) {
            worst.doubt("no transaction that writes ever succeeded");
        }
        Ok(worst)
    }
}
