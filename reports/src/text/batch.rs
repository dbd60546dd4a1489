//! What a batch leaves in its folder: an index page, JUnit XML and a Markdown summary.

use crate::Batch;
use anyhow::{Context, Result};
use checker::Verdict;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};
use std::fmt::Write;
use std::path::Path;
use std::time::Duration;

impl Batch {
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
            let mut status = match (run.verdict(), self.planted) {
                (Some(Verdict::Valid), false) | (Some(Verdict::Invalid), true) => TestCaseStatus::success(),
                (Some(Verdict::Valid | Verdict::Invalid), _) => TestCaseStatus::non_success(NonSuccessKind::Failure),
                _ => TestCaseStatus::non_success(NonSuccessKind::Error),
            };
            let findings = run.findings();
            status.set_message(findings.first().cloned().unwrap_or_default());
            status.set_description(format!(
                "{}\nFolder: {}\nRepeat with: {}",
                findings.join("\n"),
                run.name,
                run.repeat
            ));
            let mut case = TestCase::new(&*run.case, status);
            case.set_classname("shardquake").set_time(Duration::from_secs_f64(run.seconds));
            suite.add_test_case(case);
        }
        for gap in &self.gaps {
            let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
            status.set_message(&**gap);
            let mut case = TestCase::new(&**gap, status);
            case.set_classname("shardquake");
            suite.add_test_case(case);
        }
        if self.skipped > 0 {
            let mut status = TestCaseStatus::skipped();
            status.set_message(format!("{} runs not started", self.skipped));
            let mut case = TestCase::new("runs not started", status);
            case.set_classname("shardquake");
            suite.add_test_case(case);
        }
        let mut report = Report::new("shardquake");
        report.add_test_suite(suite);
        Ok(report.to_string()?)
    }

    fn markdown(&self) -> Result<String> {
        let mut text = format!("**{}**: {}\n", self.verdict(), self.tally());
        let overview: Vec<String> =
            self.gaps.iter().cloned().chain(self.failures().iter().map(ToString::to_string)).collect();
        for line in overview.iter().flat_map(|text| text.split(['\n', '\r'])) {
            write!(text, "\n    {line}\n")?;
        }
        if !self.never_reached().is_empty() {
            write!(text, "\nNever reached:\n\n    {}\n", self.never_reached().join(" "))?;
        }
        for run in self.runs.iter().filter(|run| run.verdict() != Some(Verdict::Valid)) {
            write!(text, "\n`{}` is {}:\n\n", run.name, run.outcome())?;
            // An indented block keeps whatever the system under test said from being read as markup.
            for line in run.findings().iter().chain([&run.repeat]).flat_map(|text| text.split(['\n', '\r'])) {
                writeln!(text, "    {line}")?;
            }
        }
        Ok(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Entry, Results};

    fn batch(verdicts: &[Option<Verdict>], planted: bool) -> Batch {
        let entry = |verdict: &Option<Verdict>| {
            let mut results = Results::default();
            results.verdict = verdict.unwrap_or(Verdict::Unknown);
            Entry {
                name: "append-kill-4711".into(),
                case: "append-kill #1".into(),
                results: verdict.map(|_| results),
                ..Entry::default()
            }
        };
        Batch { runs: verdicts.iter().map(entry).collect(), planted, ..Batch::default() }
    }

    #[test]
    fn junit_sorts_verdicts_into_failures_and_errors_under_names_without_seeds() {
        let verdicts =
            [Some(Verdict::Valid), Some(Verdict::Valid), Some(Verdict::Invalid), Some(Verdict::Unknown), None];
        for (planted, failures) in [(false, 1), (true, 2)] {
            let xml = batch(&verdicts, planted).junit().unwrap();
            assert!(xml.contains(&format!(r#"failures="{failures}""#)) && xml.contains(r#"errors="2""#), "{xml}");
            assert_eq!(xml.matches(r#"name="append-kill #1""#).count(), 5);
        }
    }

    #[test]
    fn the_summary_lists_only_what_needs_a_look() {
        let text = batch(&[Some(Verdict::Valid), None], false).markdown().unwrap();
        assert!(
            text.starts_with("**unknown**: 1 valid, 1 error") && text.matches("append-kill-4711").count() == 1,
            "{text}"
        );
    }
}
