//! What passing runs of the same test logged and reached, to set a failing run against.

use super::template;
use crate::folder::digest::{Digest, Sample};
use crate::{Results, RunFolder};
use anyhow::{Result, ensure};
use checker::Verdict;
use itertools::Itertools;
use std::collections::{BTreeSet, HashSet};
use std::path::Path;

/// More runs make it less likely that something is new by chance, and each costs a reading of its logs.
const MOST_RUNS: usize = 3;
const MOST_TEMPLATES: usize = 500_000;
const MOST_LISTED: usize = 12;

/// One or more valid runs, with which a failing one is compared.
#[derive(Default)]
pub struct Passing {
    names: Vec<String>,
    templates: HashSet<u64>,
    reached: BTreeSet<String>,
}

/// What failing runs have, and passing ones have not.
pub struct Comparison {
    /// Such as "the valid run run-2".
    pub against: String,
    /// Lines from near the anomaly, one for each template.
    pub lines: Vec<Sample>,
    /// Sites and rare paths that were reached near it.
    pub reached: Vec<String>,
}

impl Passing {
    /// The run in this folder, which must be valid.
    pub fn open(path: &Path) -> Result<Passing> {
        let run = RunFolder::open(path)?;
        let results = run.results()?;
        ensure!(
            results.verdict == Verdict::Valid,
            "{} is {}, and a run to compare with must be valid",
            path.display(),
            results.verdict
        );
        let mut passing = Passing::default();
        passing.add(&run, &results);
        Ok(passing)
    }

    /// The valid runs of the same test in the run's batch, if it is in one that has any. Those with the same faults
    /// come first, since each fault brings lines of its own.
    pub fn beside(run: &RunFolder) -> Option<Passing> {
        let own = &run.info.settings;
        let folders = std::fs::read_dir(run.batch()?).ok()?.flatten().map(|entry| entry.path()).sorted();
        let alike = folders.filter_map(|path| RunFolder::open(&path).ok()).filter(|other| {
            let other = &other.info.settings;
            (&other.target, &other.workload, &other.plant) == (&own.target, &own.workload, &own.plant)
        });
        let lacks =
            |other: &RunFolder| own.nemesis.iter().filter(|fault| !other.info.settings.nemesis.contains(fault)).count();
        let judged = alike.sorted_by_key(lacks).filter_map(|other| Some((other.results().ok()?, other)));
        let mut passing = Passing::default();
        for (results, other) in judged.filter(|(results, _)| results.verdict == Verdict::Valid).take(MOST_RUNS) {
            passing.add(&other, &results);
        }
        Some(passing).filter(|passing| !passing.names.is_empty())
    }

    fn add(&mut self, run: &RunFolder, results: &Results) {
        let path = run.path.canonicalize().unwrap_or_else(|_| run.path.clone());
        self.names.push(path.file_name().unwrap_or_default().to_string_lossy().into());
        let marks = results.reached.iter().filter(|&(_, &count)| count > 0).map(|(name, _)| name);
        self.reached.extend(marks.chain(results.sites.keys()).cloned());
        for name in run.log_names() {
            run.each_log_line(&name, |_, text| {
                if self.templates.len() < MOST_TEMPLATES {
                    self.templates.insert(template::of(text));
                }
            });
        }
    }

    pub(crate) fn has_logged(&self, template: u64) -> bool {
        self.templates.contains(&template)
    }

    /// What each of these failing runs has, and no passing one. The lines are those of the first.
    pub(crate) fn compare(&self, failing: &[&Digest]) -> Comparison {
        let is_new_line = |line: &&Sample| {
            let has_it = |digest: &&Digest| digest.lines.iter().any(|own| own.template == line.template);
            !self.has_logged(line.template) && failing.iter().all(has_it)
        };
        // A run whose nodes were not supervised has no sites, which does not say that it reached none.
        let is_new_site = |name: &&String| {
            !self.reached.is_empty()
                && !self.reached.contains(*name)
                && failing.iter().all(|digest| digest.reached.contains(name))
        };
        let first = || failing.iter().take(1);
        Comparison {
            against: format!("the valid run{} {}", if self.names.len() == 1 { "" } else { "s" }, self.names.join(", ")),
            lines: first().flat_map(|digest| &digest.lines).filter(is_new_line).take(MOST_LISTED).cloned().collect(),
            reached: first()
                .flat_map(|digest| &digest.reached)
                .filter(is_new_site)
                .take(MOST_LISTED)
                .cloned()
                .collect(),
        }
    }
}
