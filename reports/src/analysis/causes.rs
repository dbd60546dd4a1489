//! A batch's failures, grouped by what their stories have in common.

use super::passing::{Comparison, Passing};
use crate::folder::digest::Digest;
use crate::{Batch, Entry, Results, RunFolder};
use checker::Verdict;
use itertools::Itertools;
use std::collections::BTreeSet;
use std::path::Path;

const MOST_SHARED: usize = 12;
/// Each comparison reads the logs of other runs.
const MOST_COMPARED: usize = 10;

/// The failures with the same kind of anomaly, in the same circumstances.
pub struct Cause {
    /// That of the first of the runs, which stands for them all.
    pub(crate) digest: Digest,
    /// That run's `story.md`.
    pub(crate) story: String,
    /// The names of the runs, the one that failed soonest first.
    pub(crate) runs: Vec<String>,
    /// The faults that were near the anomaly in each of them.
    pub(crate) near: Vec<String>,
    /// What each of them had and some other run had not, with the number of valid runs that had it too.
    pub(crate) shared: Vec<(String, usize)>,
    pub(crate) comparison: Option<Comparison>,
}

struct Run<'a> {
    entry: &'a Entry,
    results: &'a Results,
    folder: RunFolder,
    traits: BTreeSet<String>,
}

impl<'a> Run<'a> {
    fn open(entry: &'a Entry, batch: &Path) -> Option<Run<'a>> {
        let (results, folder) = (entry.results.as_ref()?, RunFolder::open(&batch.join(&entry.name)).ok()?);
        let settings = &folder.info.settings;
        let faults =
            results.faults.iter().filter(|&(_, &count)| count > 0).map(|(name, _)| format!("the fault {name}"));
        let knobs = results.knobs.iter().map(|(name, value)| format!("the knob {name}={value}"));
        let plant = settings.plant.iter().map(|bug| format!("the planted bug {bug}"));
        let traits = faults.chain(knobs).chain(plant).chain([format!("the workload {}", settings.workload)]).collect();
        Some(Run { entry, results, folder, traits })
    }

    fn seconds_to_fail(&self) -> f64 {
        self.results.anomaly_seconds.iter().copied().fold(f64::MAX, f64::min) - self.results.load_start_seconds
    }
}

fn cause(group: &[(&Run, Digest)], all: &[Run], compares: bool) -> Cause {
    let (first, digest) = &group[0];
    let is_near_all = |fault: &&String| group.iter().all(|(_, digest)| digest.faults.contains(fault));
    let is_telling = |name: &&String| {
        group.iter().all(|(run, _)| run.traits.contains(*name)) && !all.iter().all(|run| run.traits.contains(*name))
    };
    let valid_with =
        |name| all.iter().filter(|run| run.results.verdict == Verdict::Valid && run.traits.contains(name)).count();
    // One run shares everything with itself.
    let shared = first.traits.iter().filter(|_| group.len() > 1).filter(is_telling);
    let shared = shared.map(|name| (name.clone(), valid_with(name))).sorted_by_key(|&(_, valid)| valid);
    let failing = group.iter().map(|(_, digest)| digest).collect_vec();
    Cause {
        digest: digest.clone(),
        story: std::fs::read_to_string(first.folder.story()).unwrap_or_default(),
        runs: group.iter().map(|(run, _)| run.entry.name.clone()).collect(),
        near: digest.faults.iter().filter(is_near_all).cloned().collect(),
        shared: shared.take(MOST_SHARED).collect(),
        comparison: compares.then(|| Passing::beside(&first.folder)).flatten().map(|passing| passing.compare(&failing)),
    }
}

impl Batch {
    /// The invalid runs in the batch's folder by cause, the commonest first. To compare them with passing runs
    /// takes a reading of those runs' logs.
    pub fn causes(&self, folder: &Path, compares: bool) -> Vec<Cause> {
        if self.runs.iter().all(|run| run.verdict() != Some(Verdict::Invalid)) {
            return Vec::new();
        }
        let all = self.runs.iter().filter_map(|entry| Run::open(entry, folder)).collect_vec();
        let invalid = all.iter().filter(|run| run.results.verdict == Verdict::Invalid);
        let soonest_first = invalid.sorted_by(|one, other| one.seconds_to_fail().total_cmp(&other.seconds_to_fail()));
        let told = soonest_first.filter_map(|run| Some((run, run.folder.read_json::<Digest>(Digest::FILE).ok()?)));
        let groups = told.into_group_map_by(|(_, digest)| (digest.kind.clone(), digest.circumstance.clone()));
        let groups = groups.into_iter().sorted_by_key(|(cause, group)| (std::cmp::Reverse(group.len()), cause.clone()));
        groups.enumerate().map(|(rank, (_, group))| cause(&group, &all, compares && rank < MOST_COMPARED)).collect()
    }
}
