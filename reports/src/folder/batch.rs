//! The runs of a batch, as `batch.json` lists them.

use super::results::Results;
use checker::Verdict;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// One run of a batch.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Entry {
    /// The run's folder, inside the batch's.
    pub name: String,
    /// The run's name in JUnit XML, which has no seed in it and so is the same from night to night.
    pub case: String,
    /// The command that repeats the run.
    pub repeat: String,
    /// How long the run took.
    pub seconds: f64,
    /// `None` if the run broke down, and then `error` says why.
    pub results: Option<Results>,
    /// Why there are no results.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Whether that error is the user's to fix.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub refused: bool,
}

impl Entry {
    /// The run's verdict, or `None` if it broke down.
    pub fn verdict(&self) -> Option<Verdict> {
        self.results.as_ref().map(|results| results.verdict)
    }

    /// The verdict, or `error`.
    pub fn outcome(&self) -> String {
        self.results.as_ref().map_or("error".into(), |results| results.verdict.to_string())
    }

    /// The first anomaly of each kind, or else why the run proved nothing.
    pub fn findings(&self) -> Vec<String> {
        match &self.results {
            Some(results) if results.verdict == Verdict::Unknown => results.notes.clone(),
            Some(results) => results.by_kind().iter().map(|group| group[0].to_string()).collect(),
            None => self.error.iter().cloned().collect(),
        }
    }
}

/// The runs of one `matrix`, `bugs` or `--repeat`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Batch {
    /// When the batch began, in UTC and RFC 3339.
    pub started: String,
    /// The command line, as it was typed.
    pub command: String,
    /// What all its runs test.
    pub target: String,
    /// The runs, in the order in which they ended.
    pub runs: Vec<Entry>,
    /// How many runs did not start, for want of time.
    pub skipped: usize,
    /// The first of the runs that did not start.
    pub unstarted: Vec<Entry>,
    /// How many runs it takes to try everything that was asked for once.
    pub breadth: usize,
    /// Whether each run has a planted bug, so that in JUnit XML "invalid" passes and "valid" fails.
    pub planted: bool,
    /// Whether a rare path that no run reached makes the batch unknown.
    pub must_reach_all: bool,
    /// What is missing from a batch that was merged from parts. Each makes it unknown.
    pub gaps: Vec<String>,
}

impl Batch {
    /// The rare paths that no run reached.
    pub fn never_reached(&self) -> Vec<&str> {
        let reached = self.runs.iter().flat_map(|run| &run.results).flat_map(|results| &results.reached);
        let totals = reached.map(|(mark, &count)| (&**mark, count)).into_grouping_map().sum();
        totals.into_iter().filter(|&(_, total)| total == 0).map(|(mark, _)| mark).sorted().collect()
    }

    /// The verdicts in words, such as "9 valid, 1 invalid".
    pub fn tally(&self) -> String {
        let count = |outcome| (self.runs.iter().filter(|run| run.outcome() == outcome).count(), outcome);
        let counts = ["valid", "invalid", "unknown", "error"].map(count).into_iter();
        let shown = counts.chain([(self.skipped, "not started")]).filter(|&(count, name)| count > 0 || name == "valid");
        shown.map(|(count, name)| format!("{count} {name}")).join(", ")
    }
}
