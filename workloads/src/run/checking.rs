//! Runs a checker, or recalls what one said.

use anyhow::Result;
use checker::{Anomaly, Checker, Counts, History, Options, Report, Verdict};
use indicatif::{ProgressBar, ProgressStyle};
use reports::RunFolder;
use serde::Deserialize;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

/// The report of a checker that only the run itself had at hand.
const KEPT_CHECK: &str = "check.json";

pub struct Checked<R = Report> {
    pub report: R,
    pub seconds: f64,
}

impl Checked<Result<Report, checker::Error>> {
    pub fn or_error(self) -> Result<Checked, checker::Error> {
        Ok(Checked { report: self.report?, seconds: self.seconds })
    }

    /// A run whose history its checker refuses has proved nothing.
    pub fn or_doubt(self, history: &History) -> Result<Checked> {
        let report = match self.report {
            Ok(report) => report,
            Err(error @ checker::Error::Internal(_)) => return Err(error.into()),
            Err(error) => {
                let mut report = Report::of(history);
                report.doubt(format!("the checker refused the history: {error}"));
                report
            }
        };
        Ok(Checked { report, seconds: self.seconds })
    }
}

/// The progress line shows only if the check takes a while.
pub fn check_with_progress(
    history: &History,
    checker: &dyn Checker,
    options: &Options,
    shows_progress: bool,
) -> Checked<Result<Report, checker::Error>> {
    let (working, finished) = mpsc::channel::<()>();
    let progress = options.limits.progress.clone();
    let watcher = std::thread::spawn(move || {
        let line = if shows_progress { ProgressBar::new_spinner() } else { ProgressBar::hidden() };
        line.set_style(ProgressStyle::with_template("checking for {elapsed}: {msg}").expect("a fixed template"));
        while finished.recv_timeout(Duration::from_millis(500)) == Err(RecvTimeoutError::Timeout) {
            let (decided, all) = progress.keys();
            line.set_message(format!("{decided} of {all} keys decided"));
        }
        line.finish_and_clear();
    });
    let started = Instant::now();
    let report = checker.check(history, options);
    let seconds = started.elapsed().as_secs_f64();
    drop(working);
    let _ = watcher.join();
    Checked { report, seconds }
}

pub(super) fn keep_check(folder: &RunFolder, report: &Report) -> Result<()> {
    folder.write_json(KEPT_CHECK, report)
}

#[derive(Deserialize)]
struct KeptCheck {
    verdict: Verdict,
    ops: Counts,
    anomalies: Vec<Anomaly>,
    notes: Vec<String>,
}

/// What the run's own checker said. A folder may come from anyone, so no command named in it is run.
pub fn recorded_check(folder: &RunFolder, history: &History) -> Checked {
    let mut report = Report::of(history);
    match folder.read_json::<KeptCheck>(KEPT_CHECK) {
        Ok(kept) if kept.ops == report.ops => {
            report.verdict = kept.verdict;
            report.anomalies = kept.anomalies;
            report.notes = kept.notes;
            report
                .notes
                .push("this is the verdict that the run recorded; `check --target FILE` runs its checker again".into());
        }
        _ => report.doubt("the run left no verdict on this history; `check --target FILE` runs its checker"),
    }
    Checked { report, seconds: 0.0 }
}
