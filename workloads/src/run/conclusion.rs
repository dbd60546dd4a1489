//! From a run folder to its results and its pages. All comes from the history, so this serves a run
//! that was killed as well.

use super::checking::{Checked, check_with_progress, recorded_check};
use crate::blame::{Blame, located};
use crate::suite::Suite;
use crate::verdict::{self, Premises};
use anyhow::Result;
use checker::{Format, History, Options, Report};
use reports::{Clues, Recording, Results, RunFolder};
use std::path::Path;

pub struct Conclusion {
    pub folder: RunFolder,
    pub results: Results,
    recording: Recording,
}

impl Conclusion {
    /// Where to look for the cause of the anomalies of these kinds.
    pub fn clues(&self, kinds: &[String]) -> Clues {
        self.recording.clues(&self.results.anomalies, kinds)
    }
}

pub struct Reopened {
    pub conclusion: Conclusion,
    pub history: History,
    pub report: Report,
}

/// Judges a run's folder afresh.
pub fn reopen(dir: &Path, suite: &Suite, shows_progress: bool) -> Result<Reopened> {
    let folder = RunFolder::open(dir).blame_input()?;
    let history = History::read(folder.history(), Some(Format::Json)).map_err(located(&folder.history()))?;
    let checked = match suite.checker_of(&folder) {
        Some(checker) => {
            check_with_progress(&history, &*checker, &Options::default(), shows_progress).or_doubt(&history)?
        }
        None => recorded_check(&folder, &history),
    };
    Ok(Reopened { conclusion: judge_folder(folder, &history, &checked)?, history, report: checked.report })
}

pub fn judge_folder(folder: RunFolder, history: &History, checked: &Checked) -> Result<Conclusion> {
    let premises = Premises {
        settings: &folder.info.settings,
        scope: &folder.scope(),
        counted: folder.results().ok().map(|results| results.ops),
    };
    let mut recording = Recording::timed(history, &checked.report);
    let mut failure = None;
    let events = folder.events().blame_input()?.map_while(|event| event.map_err(|error| failure = Some(error)).ok());
    let mut results = verdict::judge(&premises, events.inspect(|event| recording.take(event)), &checked.report);
    failure.map_or(Ok(()), Err).blame_input()?;
    results.check_seconds = checked.seconds;
    results.knobs = folder.info.knobs.clone();
    results.report = folder.report();
    Ok(Conclusion { folder, results, recording })
}

pub fn write_pages(
    Conclusion { folder, results, recording }: &Conclusion,
    history: &History,
    report: &Report,
) -> Result<()> {
    folder.write("report.html", reports::run_page(folder, results, history, recording, report))?;
    folder.write("latency.hlog", recording.hlog(&folder.info.started)?)
}
