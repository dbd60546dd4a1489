//! From a run folder to its results and its pages. All comes from the history, so this serves a run
//! that was killed as well.

use super::checking::Checked;
use crate::blame::Blame;
use crate::verdict::{self, Premises};
use anyhow::Result;
use checker::{History, Report};
use reports::{Recording, Results, RunFolder};

pub struct Conclusion {
    pub folder: RunFolder,
    pub results: Results,
    recording: Recording,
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
