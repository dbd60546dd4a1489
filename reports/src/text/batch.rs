//! A batch as JUnit XML and as Markdown, which CI services show.

use crate::folder::batch::{Batch, Entry};
use anyhow::Result;
use checker::Verdict;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};
use std::fmt::Write;
use std::time::Duration;

fn case(name: &str, status: TestCaseStatus, seconds: f64) -> TestCase {
    let mut case = TestCase::new(name, status);
    case.set_classname("shardquake").set_time(Duration::from_secs_f64(seconds));
    case
}

impl Batch {
    /// `junit.xml`: a test case for each run, and one for each thing that is missing.
    pub fn junit(&self) -> Result<String> {
        let mut suite = TestSuite::new("shardquake");
        for run in &self.runs {
            let mut status = match (run.verdict(), self.planted) {
                (Some(Verdict::Valid), false) | (Some(Verdict::Invalid), true) => TestCaseStatus::success(),
                (Some(Verdict::Valid | Verdict::Invalid), _) => TestCaseStatus::non_success(NonSuccessKind::Failure),
                _ => TestCaseStatus::non_success(NonSuccessKind::Error),
            };
            let findings = run.findings();
            status.set_message(findings.first().cloned().unwrap_or_default());
            let (findings, Entry { name, repeat, .. }) = (findings.join("\n"), run);
            status.set_description(format!("{findings}\nFolder: {name}\nRepeat with: {repeat}"));
            suite.add_test_case(case(&run.case, status, run.seconds));
        }
        for gap in &self.gaps {
            let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
            status.set_message(&**gap);
            suite.add_test_case(case(gap, status, 0.0));
        }
        if self.skipped > 0 {
            let mut status = TestCaseStatus::skipped();
            status.set_message(format!("{} runs not started", self.skipped));
            suite.add_test_case(case("runs not started", status, 0.0));
        }
        let mut report = Report::new("shardquake");
        report.add_test_suite(suite);
        Ok(report.to_string()?)
    }

    /// `summary.md`: the batch's verdict, and the runs that need a look.
    pub fn markdown(&self, verdict: Verdict) -> Result<String> {
        let mut text = format!("**{verdict}**: {}\n", self.tally());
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
    use crate::folder::results::Results;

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
    pub fn junit_sorts_verdicts_into_failures_and_errors_under_names_without_seeds() {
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
        let text = batch(&[Some(Verdict::Valid), None], false).markdown(Verdict::Unknown).unwrap();
        assert!(
            text.starts_with("**unknown**: 1 valid, 1 error") && text.matches("append-kill-4711").count() == 1,
            "{text}"
        );
    }
}
