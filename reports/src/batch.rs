//! Many runs together: an index page, JUnit XML and a Markdown summary.

use crate::Results;
use anyhow::{Context, Result};
use checker::Verdict;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};
use serde::Serialize;
use std::fmt::Write;
use std::path::Path;
use std::time::Duration;

/// One run of a batch.
#[derive(Clone, Debug, Serialize)]
pub struct Entry {
    /// The run's folder, inside the batch's.
    pub name: String,
    /// The command that repeats it.
    pub repeat: String,
    /// How long it took.
    pub seconds: f64,
    /// `None` if the run broke down, and then `error` says why.
    pub results: Option<Results>,
    /// Why there are no results.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Whether that error is the user's to fix.
    #[serde(skip)]
    pub refused: bool,
}

impl Entry {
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
#[derive(Clone, Debug, Default)]
pub struct Batch {
    /// In the order in which they ended.
    pub runs: Vec<Entry>,
    /// How many runs did not start, for want of time.
    pub skipped: usize,
    /// How many runs it takes to try everything that was asked for once.
    pub breadth: usize,
    /// Whether each run has a planted bug, so that in JUnit XML "invalid" passes and "valid" fails.
    pub planted: bool,
}

impl Batch {
    /// The worst verdict. A run that broke down proved nothing, and nor does a batch that left
    /// something untried.
    pub fn verdict(&self) -> Verdict {
        self.runs
            .iter()
            .map(|run| run.results.as_ref().map_or(Verdict::Unknown, |results| results.verdict))
            .chain((self.runs.len() < self.breadth).then_some(Verdict::Unknown))
            .max()
            .unwrap_or(Verdict::Unknown)
    }

    /// Such as "9 valid, 1 invalid".
    pub fn tally(&self) -> String {
        let count = |outcome| (self.runs.iter().filter(|run| run.outcome() == outcome).count(), outcome);
        let counts =
            ["valid", "invalid", "unknown", "error"].map(count).into_iter().chain([(self.skipped, "not started")]);
        counts
            .filter(|&(count, name)| count > 0 || name == "valid")
            .map(|(count, name)| format!("{count} {name}"))
            .collect::<Vec<_>>()
            .join(", ")
    }

    /// Writes `index.html`, `junit.xml` and `summary.md`.
    pub fn write(&self, folder: &Path) -> Result<()> {
        for (name, text) in [
            ("index.html", crate::html::index_page(self)),
            ("junit.xml", self.junit()?),
            ("summary.md", self.markdown()?),
        ] {
            let path = folder.join(name);
            std::fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }

    fn junit(&self) -> Result<String> {
        let mut suite = TestSuite::new("shardquake");
        for run in &self.runs {
            let mut status = match (&*run.outcome(), self.planted) {
                ("valid", false) | ("invalid", true) => TestCaseStatus::success(),
                ("valid" | "invalid", _) => TestCaseStatus::non_success(NonSuccessKind::Failure),
                _ => TestCaseStatus::non_success(NonSuccessKind::Error),
            };
            let findings = run.findings();
            status.set_message(findings.first().cloned().unwrap_or_default());
            status.set_description(format!("{}\nRepeat with: {}", findings.join("\n"), run.repeat));
            let mut case = TestCase::new(&*run.name, status);
            case.set_classname("shardquake").set_time(Duration::from_secs_f64(run.seconds));
            suite.add_test_case(case);
        }
        if self.skipped > 0 {
            let mut case = TestCase::new(format!("{} runs not started", self.skipped), TestCaseStatus::skipped());
            case.set_classname("shardquake");
            suite.add_test_case(case);
        }
        let mut report = Report::new("shardquake");
        report.add_test_suite(suite);
        Ok(report.to_string()?)
    }

    fn markdown(&self) -> Result<String> {
        let mut text = format!("**{}**: {}\n", self.verdict(), self.tally());
        for run in self.runs.iter().filter(|run| run.outcome() != "valid") {
            write!(text, "\n`{}` is {}:\n\n", run.name, run.outcome())?;
            // An indented block keeps whatever the system under test said from being read as markup.
            for line in run.findings().iter().chain([&run.repeat]).flat_map(|text| text.split(['\n', '\r'])) {
                writeln!(text, "    {line}")?;
            }
        }
        Ok(text)
    }
}
