//! Checkers as a run needs them, and what is shown of a check under way.

use crate::support::{exit, terminal};
use anyhow::Result;
use checker::{Anomaly, Builtin, Checker, History, Judged, Options, Report, Stream};
use indicatif::{ProgressBar, ProgressStyle};
use reports::RunFolder;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

/// The report of a checker that only the run itself had at hand.
pub(super) const SAVED_CHECK: &str = "check.json";

/// How far a stream has got, for other threads to see.
#[derive(Default)]
pub struct CheckProgress {
    checked: AtomicU64,
    anomalies: AtomicU64,
}

impl CheckProgress {
    /// Gives the anomalies that are new.
    pub fn update(&self, stream: &mut Stream) -> Vec<Anomaly> {
        let anomalies = stream.new_anomalies();
        self.checked.store(stream.operations_checked(), Relaxed);
        self.anomalies.fetch_add(anomalies.len() as u64, Relaxed);
        anomalies
    }

    pub fn has_anomaly(&self) -> bool {
        self.anomalies.load(Relaxed) > 0
    }
}

impl std::fmt::Display for CheckProgress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} checked, ", self.checked.load(Relaxed))?;
        match self.anomalies.load(Relaxed) {
            0 => write!(f, "no anomaly"),
            1 => write!(f, "1 anomaly"),
            count => write!(f, "{count} anomalies"),
        }
    }
}

/// Does the work of a check. The progress line shows only if that takes a while.
pub fn with_progress<T>(
    progress: &CheckProgress,
    options: &Options,
    is_shown: bool,
    work: impl FnOnce(&ProgressBar) -> T,
) -> T {
    let line = &if is_shown { ProgressBar::new_spinner() } else { ProgressBar::hidden() };
    line.set_style(ProgressStyle::with_template("checking for {elapsed}: {msg}").expect("a fixed template"));
    let (working, finished) = mpsc::channel::<()>();
    std::thread::scope(|threads| {
        threads.spawn(move || {
            while finished.recv_timeout(Duration::from_millis(500)) == Err(RecvTimeoutError::Timeout) {
                line.set_message(match options.limits.progress.keys() {
                    (decided, all) if decided < all => format!("{decided} of {all} keys decided"),
                    _ => progress.to_string(),
                });
            }
            line.finish_and_clear();
        });
        let _working = working;
        work(line)
    })
}

/// Checks a file, or standard input for `-`, whose anomalies are told as they come.
pub fn check_file(
    path: &Path,
    mut stream: Stream,
    options: &Options,
    shows_progress: bool,
) -> Result<Judged, checker::Error> {
    let progress = CheckProgress::default();
    with_progress(&progress, options, shows_progress, |line| {
        if path == Path::new("-") {
            let tell = |anomaly| line.suspend(|| terminal::tell(format_args!("found: {anomaly}")));
            stream.follow(std::io::stdin(), |stream| progress.update(stream).into_iter().for_each(tell))?;
        } else {
            stream.read(checker::open_history(path)?, |stream| drop(progress.update(stream)))?;
        }
        stream.finish()
    })
}

/// A run whose history its checker refuses, or panics on, has proved nothing.
pub struct UnknownOnFailure(pub Box<dyn Checker>);

impl Checker for UnknownOnFailure {
    fn check(&self, history: &History, options: &Options) -> Result<Report, checker::Error> {
        let outcome = exit::catching_panics(|| self.0.check(history, options));
        match outcome.unwrap_or_else(|message| Err(checker::Error::Input(format!("it panicked: {message}")))) {
            Err(error) if !matches!(error, checker::Error::Internal(_)) => {
                let mut report = Report::of(history);
                report.doubt(format!("the checker refused the history: {error}"));
                Ok(report)
            }
            outcome => outcome,
        }
    }

    fn as_builtin(&self) -> Option<Builtin> {
        self.0.as_builtin()
    }
}

/// Does the work of a check. A stream gets over a checker's panic on part of a history only if the panic may unwind.
pub fn unwinding<T>(work: impl FnOnce() -> Result<T, checker::Error>) -> Result<T, checker::Error> {
    exit::catching_panics(work).unwrap_or_else(|message| Err(checker::Error::Internal(format!("a panic: {message}"))))
}

/// Says what the run's own checker said. A folder may come from anyone, so no command named in it is run.
pub fn recorded_checker(folder: &RunFolder) -> Box<dyn Checker> {
    let folder = folder.clone();
    Box::new(move |history: &History| {
        let mut report = Report::of(history);
        match folder.read_json::<Report>(SAVED_CHECK) {
            Ok(kept) if kept.ops == report.ops => {
                report = kept;
                let note = "this is the verdict that the run recorded; `check --target FILE` runs its checker again";
                report.notes.push(note.into());
            }
            _ => report.doubt("the run left no verdict on this history; `check --target FILE` runs its checker"),
        }
        report
    })
}
