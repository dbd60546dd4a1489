//! From a run's history to its results and its pages. All comes from the history, so this serves a run
//! that was killed as well.

use super::checking::{UnknownOnFailure, check_file, recorded_checker, unwinding};
use crate::describe::Suite;
use crate::support::error::{OrBadInput, in_file};
use crate::verdict::{self, Expected, Tally};
use anyhow::Result;
use checker::events::Event;
use checker::{Checker, Format, History, Judged, Options, Reader, Report, Stream, Verdict};
use reports::{Clues, Passing, Recording, Results, RunFolder, Timeline};
use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::thread::ScopedJoinHandle;

/// All that a run's events say, apart from its checker's verdict.
pub struct EventSummary {
    tally: Tally,
    recording: Recording,
}

impl EventSummary {
    /// A long run needs a temporary file in `spool`.
    pub fn of(folder: &RunFolder, events: impl Iterator<Item = Result<Event>>, spool: PathBuf) -> Result<EventSummary> {
        let mut summary = EventSummary { tally: Tally::default(), recording: Recording::timed(spool) };
        for event in events {
            let event = event.or_bad_input()?;
            summary.recording.take(&event).or_bad_input()?;
            summary.tally.take(event, &folder.info.settings);
        }
        Ok(summary)
    }

    pub fn results(&self, folder: &RunFolder, report: &Report) -> Result<Results> {
        let expected = Expected {
            settings: &folder.info.settings,
            scope: &folder.scope(),
            counted: folder.results().ok().map(|results| results.ops),
        };
        let mut results = verdict::judge(&expected, &self.tally, report, &self.recording.culprit_times(report)?);
        results.knobs = folder.info.knobs.clone();
        results.report = folder.report();
        Ok(results)
    }
}

/// A run with its results, and all that its pages need.
pub struct AnalyzedRun {
    pub folder: RunFolder,
    pub results: Results,
    /// Of a long run, only what is worth showing.
    pub history: History,
    pub report: Report,
    recording: Recording,
}

impl AnalyzedRun {
    pub fn new(folder: RunFolder, summary: EventSummary, judged: Judged) -> Result<AnalyzedRun> {
        let mut results = summary.results(&folder, &judged.report)?;
        results.check_seconds = judged.seconds;
        let history = match judged.overview(&summary.recording.first_findings(), |_| false)? {
            Cow::Owned(part) => part,
            Cow::Borrowed(_) => judged.history,
        };
        Ok(AnalyzedRun { folder, results, history, report: judged.report, recording: summary.recording })
    }

    fn timeline(&self) -> Result<Timeline<'_>> {
        Timeline::new(&self.recording, &self.history, &self.report)
    }

    /// Where to look for the cause of the anomalies of these kinds.
    pub fn clues(&self, kinds: &[String]) -> Result<Clues> {
        Ok(Clues::of(&self.timeline()?, &self.results.anomalies, kinds))
    }

    pub fn write_pages(&self, passing: Option<Passing>) -> Result<()> {
        let AnalyzedRun { folder, results, .. } = self;
        reports::write_run_pages(folder, results, &self.timeline()?, &self.report, passing)?;
        if results.simulated {
            return Ok(());
        }
        folder.write("latency.hlog", self.recording.hlog(&folder.info.started)?)
    }
}

pub(super) fn options(folder: &RunFolder) -> Options {
    let mut options = Options::default();
    options.consistency = folder.scope().consistency;
    options.try_weaker_levels = true;
    options.exclusive = folder.scope().exclusive;
    options
}

pub(super) fn stream<'c>(checker: &'c dyn Checker, options: &Options) -> Stream<'c> {
    let mut reader = Reader::default();
    reader.format = Some(Format::Json);
    Stream::new(checker, reader, options)
}

/// Passes the thread's panic on.
pub fn joined<T>(thread: ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Checks the history of a run that is over, while another thread summarises its events.
pub fn check_and_summarise(
    folder: &RunFolder,
    mut options: Options,
    check: impl Fn(&Options) -> Result<Judged, checker::Error>,
) -> (Result<Judged, checker::Error>, Result<EventSummary>) {
    let (judged, summary) = std::thread::scope(|threads| {
        let summary = threads.spawn(|| EventSummary::of(folder, folder.events().or_bad_input()?, std::env::temp_dir()));
        (unwinding(|| check(&options)), joined(summary))
    });
    // A run that was killed gave its replicas no time to converge, so what they lack may only have been late.
    options.is_unfinished = summary.as_ref().is_ok_and(|summary| !summary.tally.is_finished());
    let is_invalid = judged.as_ref().is_ok_and(|judged| judged.report.verdict == Verdict::Invalid);
    (if is_invalid && options.is_unfinished { unwinding(|| check(&options)) } else { judged }, summary)
}

/// Judges a run's folder afresh.
pub fn reopen(dir: &Path, suite: &Suite, shows_progress: bool) -> Result<AnalyzedRun> {
    let folder = RunFolder::open(dir).or_bad_input()?;
    let checker = suite.checker_of(&folder).unwrap_or_else(|| recorded_checker(&folder));
    judge(folder, checker, shows_progress)
}

/// Judges a run that is over.
pub(super) fn judge(folder: RunFolder, checker: Box<dyn Checker>, shows_progress: bool) -> Result<AnalyzedRun> {
    let checker = UnknownOnFailure(checker);
    let check = |options: &Options| check_file(&folder.history(), stream(&checker, options), options, shows_progress);
    let (judged, summary) = check_and_summarise(&folder, options(&folder), check);
    let judged = judged.map_err(in_file(&folder.history()))?;
    AnalyzedRun::new(folder, summary?, judged)
}
