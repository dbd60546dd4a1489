//! `shardquake check`.

use crate::exit::{self, Blame, Exit};
use crate::workload;
use anyhow::{Context, Result, anyhow};
use checker::{Builtin, Format, History, NilReads, Options, Report, Value, Verdict};
use indicatif::{ProgressBar, ProgressStyle};
use reports::RunFolder;
use std::fs::File;
use std::io::{BufWriter, Read};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  shardquake check runs/latest\n  shardquake check history.edn --model cas-register --report report.html"
)]
pub struct Args {
    /// A history in JSON, EDN or Jepsen's text; `-` for standard input; or a run folder
    path: PathBuf,
    /// What the operations should do; one of our own run folders knows its model
    #[arg(long, short, value_name = "M", value_parser = model_names())]
    model: Option<String>,
    /// The value of every key at the start [default: nil]
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Value>(text), allow_negative_numbers = true)]
    initial: Option<Value>,
    /// Values are [key value] pairs, or with =false are not [default: recognised]
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    independent: Option<bool>,
    /// Check only this key
    #[arg(long)]
    key: Option<String>,
    /// Whether a read of nil means that the register is unset, or says nothing, as in Knossos
    #[arg(long, value_parser = ["unset", "unknown"], default_value = "unset")]
    nil_reads: String,
    /// Call a history in which nothing succeeded valid
    #[arg(long)]
    allow_empty: bool,
    /// json, edn or text [default: recognised]
    #[arg(long)]
    format: Option<Format>,
    /// Give up, with the verdict unknown, after this long
    #[arg(long, value_name = "T", default_value = "60s", value_parser = crate::run::duration)]
    timeout: Duration,
    /// Give up if the search needs more than this, such as 500MB; a bare number is megabytes
    #[arg(long, value_name = "SIZE", default_value = "2GiB", value_parser = size)]
    memory_limit: usize,
    /// Write a small history that shows the first anomaly
    #[arg(long, value_name = "FILE")]
    witness: Option<PathBuf>,
    /// Write an HTML report
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Print the result as JSON, with a verdict for each key
    #[arg(long)]
    json: bool,
}

fn model_names() -> Vec<&'static str> {
    let ours = workload::ALL.iter().map(|kind| kind.model).filter(|model| model.parse::<Builtin>().is_err());
    ["kv", "register", "cas-register", "multi-register", "mutex"].into_iter().chain(ours).collect()
}

fn size(text: &str) -> Result<usize, String> {
    let with_unit = if text.ends_with(|last: char| last.is_ascii_digit()) { format!("{text}MB") } else { text.into() };
    with_unit.parse::<bytesize::ByteSize>().map(|size| size.as_u64() as usize)
}

/// Checks with a progress line if it takes a while, and gives the time taken.
pub fn judge(history: &History, model: &str, options: &Options) -> Result<(Report, f64), checker::Error> {
    let (working, finished) = mpsc::channel::<()>();
    let progress = options.limits.progress.clone();
    let watcher = std::thread::spawn(move || {
        let line = ProgressBar::new_spinner()
            .with_style(ProgressStyle::with_template("checking for {elapsed}: {msg}").expect("a fixed template"));
        while finished.recv_timeout(Duration::from_millis(500)) == Err(RecvTimeoutError::Timeout) {
            line.set_message(format!("{} of {} keys decided", progress.keys().0, progress.keys().1));
        }
        line.finish_and_clear();
    });
    let started = Instant::now();
    let report = workload::check(history, model, options);
    let seconds = started.elapsed().as_secs_f64();
    drop(working);
    let _ = watcher.join();
    Ok((report?, seconds))
}

/// Names the file, and sorts the user's errors from ours.
pub fn located(path: &Path) -> impl Fn(checker::Error) -> anyhow::Error {
    move |error| match error {
        checker::Error::Internal(_) => error.into(),
        _ => Err::<(), _>(anyhow!("{}: {error}", path.display())).blame_input().unwrap_err(),
    }
}

pub fn main(args: Args) -> Result<Exit> {
    let own_model =
        || Some(workload::named(&RunFolder::open(&args.path).ok()?.info.settings.workload).ok()?.model.to_owned());
    let model = args.model.clone().or_else(own_model);
    let model = model
        .with_context(|| format!("say what the history's operations mean with --model: {}", model_names().join(", ")))
        .blame_input()?;
    for output in [&args.witness, &args.report].into_iter().flatten() {
        let is_input = output.canonicalize().is_ok_and(|output| {
            args.path.canonicalize().is_ok_and(|input| {
                input == output
                    || (output.parent() == Some(&input) && output.file_stem().is_some_and(|stem| stem == "history"))
            })
        });
        (!is_input)
            .then_some(())
            .with_context(|| format!("{} is the history itself, and will not be overwritten", output.display()))
            .blame_input()?;
    }
    let history = if args.path == Path::new("-") {
        let mut bytes = Vec::new();
        std::io::stdin().read_to_end(&mut bytes).blame_input()?;
        History::parse(&bytes, args.format)
    } else {
        History::read(&args.path, args.format)
    };
    let history = history.map_err(located(&args.path))?;
    history.warnings().iter().for_each(|warning| eprintln!("warning: {warning}"));

    let mut options = Options::default();
    (options.initial, options.independent, options.key) =
        (args.initial.unwrap_or_default(), args.independent, args.key);
    (options.allow_empty, options.limits.timeout, options.limits.memory) =
        (args.allow_empty, args.timeout, args.memory_limit);
    options.nil_reads = if args.nil_reads == "unknown" { NilReads::Unknown } else { NilReads::Unset };
    let (mut report, seconds) = judge(&history, &model, &options).map_err(located(&args.path))?;
    let reservations = RunFolder::open(&args.path).map(|folder| reservations(&folder)).unwrap_or_default();
    report
        .notes
        .extend(reservations.iter().map(|what| format!("this judges only the operations; the run itself {what}")));

    if args.json {
        let mut json = serde_json::to_value(&report)?;
        (json["check_seconds"], json["warnings"]) = (seconds.into(), history.warnings().into());
        exit::print(json)?;
    } else {
        print(&report, seconds)?;
    }
    let cannot_write = |path: &Path| format!("cannot write {}", path.display());
    if let (Some(path), Some(anomaly)) = (&args.witness, report.anomalies.first()) {
        let write = || history.excerpt(&anomaly.witness).write_json(BufWriter::new(File::create(path)?));
        write().with_context(|| cannot_write(path)).blame_input()?;
    }
    if let Some(path) = &args.report {
        let page = reports::check_page(&args.path.to_string_lossy(), &exit::command_line(), &history, &report);
        std::fs::write(path, page).with_context(|| cannot_write(path)).blame_input()?;
    }
    // The process is about to end, and freeing millions of operations one by one takes a while.
    std::mem::forget(history);
    Ok(report.verdict.into())
}

/// What is wrong with one of our own runs that its operations do not show.
fn reservations(folder: &RunFolder) -> Vec<String> {
    let Ok(run) = folder.results() else { return vec!["has not finished, or was killed".into()] };
    let by_runner = run.anomalies.iter().filter(|anomaly| matches!(&*anomaly.kind, "crash" | "no-progress"));
    let doubt = run.notes.first().filter(|_| run.verdict == Verdict::Unknown);
    by_runner
        .map(|anomaly| format!("is invalid: {anomaly}"))
        .chain(doubt.map(|why| format!("is unknown: {why}")))
        .collect()
}

fn print(report: &Report, seconds: f64) -> Result<()> {
    exit::print(format_args!(
        "{}: {}; checked in {seconds:.3} s",
        report.verdict.to_string().to_uppercase(),
        report.ops
    ))?;
    if report.keys.len() > 1 {
        let count = |verdict| report.keys.iter().filter(|key| key.verdict == verdict).count();
        exit::print(format_args!(
            "keys: {} valid, {} invalid, {} unknown",
            count(Verdict::Valid),
            count(Verdict::Invalid),
            count(Verdict::Unknown)
        ))?;
    }
    report.anomalies.iter().take(5).try_for_each(exit::print)?;
    if report.anomalies.len() > 5 {
        exit::print(format_args!("and {} more; --json lists them all", report.anomalies.len() - 5))?;
    }
    report.notes.iter().try_for_each(|note| exit::print(format_args!("note: {note}")))
}
