//! A batch as JUnit XML and as Markdown, which CI services show.

use super::story::{block, story_in_brief};
use crate::analysis::words::counted;
use crate::{Batch, Cause, Entry};
use anstream::adapter::strip_str;
use anyhow::Result;
use checker::Verdict;
use maud::{PreEscaped, html};
use std::fmt::Write;

/// GitHub shows no summary of more than 1 MiB.
const MOST_STORIES: usize = 10;
const SUITE: &str = "shardquake";

/// XML 1.0 has no way to write most control characters, or U+FFFE and U+FFFF.
fn is_allowed_in_xml(letter: char) -> bool {
    matches!(letter, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..)
}

impl Cause {
    /// Such as "3 runs: stale-read, at a leader that had been replaced".
    pub(crate) fn title(&self) -> String {
        let circumstance = self.digest.circumstance.as_ref().map(|words| format!(", {words}")).unwrap_or_default();
        format!("{}: {}{circumstance}", counted(self.runs.len(), "run"), self.digest.kind)
    }
}

impl Batch {
    /// `junit.xml`: a test case for each run, and one for each thing that is missing. A node's colour codes are left out.
    pub fn junit(&self) -> String {
        let passing = if self.planted { Verdict::Invalid } else { Verdict::Valid };
        let is_error = |run: &Entry| matches!(run.verdict(), None | Some(Verdict::Unknown));
        let is_failure = |run: &Entry| !is_error(run) && run.verdict() != Some(passing);
        let count = |is_such: &dyn Fn(&Entry) -> bool| self.runs.iter().filter(|run| is_such(run)).count();
        let (failures, errors) = (count(&is_failure), count(&is_error) + self.gaps.len());
        let skipped = usize::from(self.skipped > 0);
        let tests = self.runs.len() + self.gaps.len() + skipped;
        let xml = html! {
            (PreEscaped("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"))
            testsuites name=(SUITE) tests=(tests) failures=(failures) errors=(errors) {
                testsuite name=(SUITE) tests=(tests) skipped=(skipped) errors=(errors) failures=(failures) {
                    @for run in &self.runs {
                        @let findings = run.findings().iter().map(|text| strip_str(text).to_string()).collect::<Vec<_>>();
                        @let message = findings.first().map_or("", String::as_str);
                        @let details = format!("{}\nFolder: {}\nRepeat with: {}", findings.join("\n"), run.name, run.repeat);
                        testcase name=(run.case) classname=(SUITE) time=(format!("{:.3}", run.seconds)) {
                            @if is_failure(run) { failure message=(message) { (details) } }
                            @if is_error(run) { error message=(message) { (details) } }
                        }
                    }
                    @for gap in &self.gaps { testcase name=(gap) classname=(SUITE) time="0" { error message=(gap) {} } }
                    @if skipped > 0 {
                        testcase name="runs not started" classname=(SUITE) time="0" { skipped message={ (self.skipped) " runs not started" } {} }
                    }
                }
            }
        };
        xml.into_string().replace(|letter| !is_allowed_in_xml(letter), "") + "\n"
    }

    /// `summary.md`: the batch's verdict, the runs that need a look, and the top of a story for each cause.
    pub fn markdown(&self, verdict: Verdict, causes: &[Cause]) -> Result<String> {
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
        for cause in causes.iter().take(MOST_STORIES) {
            let near = (!cause.near.is_empty()).then(|| format!("Near it in each: {}", cause.near.join(", ")));
            let shared = cause
                .shared
                .iter()
                .map(|(name, valid)| format!("Each had {name}, and so did {}", counted(*valid, "valid run")));
            let about =
                [cause.title(), format!("Runs: {}", cause.runs.join(", "))].into_iter().chain(near).chain(shared);
            write!(text, "\n---\n{}\n{}", block(about), story_in_brief(&cause.story))?;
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
            let (name, case) = ("append-kill-4711".into(), "append-kill #1".into());
            Entry { name, case, results: verdict.map(|_| results), ..Entry::default() }
        };
        Batch { runs: verdicts.iter().map(entry).collect(), planted, ..Batch::default() }
    }

    #[test]
    fn junit_sorts_verdicts_into_failures_and_errors_under_names_without_seeds() {
        let verdicts =
            [Some(Verdict::Valid), Some(Verdict::Valid), Some(Verdict::Invalid), Some(Verdict::Unknown), None];
        for (planted, failures) in [(false, 1), (true, 2)] {
            let xml = batch(&verdicts, planted).junit();
            assert!(xml.contains(&format!(r#"failures="{failures}""#)) && xml.contains(r#"errors="2""#), "{xml}");
            assert_eq!(xml.matches(r#"name="append-kill #1""#).count(), 5);
        }
    }

    #[test]
    fn junit_leaves_out_colour_codes_and_what_xml_cannot_hold() {
        let run = Entry { error: Some("\u{1b}[31mred\u{1b}[0m\u{ffff} & <b>".into()), ..Entry::default() };
        assert!(Batch { runs: vec![run], ..Batch::default() }.junit().contains(r#"message="red &amp; &lt;b&gt;""#));
    }

    #[test]
    fn the_summary_lists_only_what_needs_a_look() {
        let text = batch(&[Some(Verdict::Valid), None], false).markdown(Verdict::Unknown, &[]).unwrap();
        assert!(text.starts_with("**unknown**: 1 valid, 1 error"), "{text}");
        assert_eq!(text.matches("append-kill-4711").count(), 1, "{text}");
    }
}
