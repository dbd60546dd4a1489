//! `shardquake check`.

use crate::blame::{Blame, located};
use crate::exit::Exit;
use crate::flags::Variables;
use crate::run::{self, Checked};
use crate::suite::Suite;
use crate::{terminal, units};
use anyhow::{Context, Result, ensure};
use checker::{Anomaly, Checker, Format, History, NilReads, Options, Order, Reader, Report, Value, Verdict};
use reports::events::{Note, Notice};
use reports::{DoubtKind, RunFolder, Settings};
use std::fs::File;
use std::io::{BufWriter, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

const ANOMALIES_PRINTED: usize = 5;
const READABLE_WITNESS: usize = 8;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  shardquake check runs/latest\n  shardquake check history.edn --model cas-register --report report.html"
)]
pub struct Args {
    /// A history in JSON, EDN or Jepsen's text; `-` for standard input; or a run folder
    path: PathBuf,
    /// What the operations should do: kv, register, cas-register, multi-register or mutex; one of our own run folders knows its model
    #[arg(long, short, value_name = "M")]
    model: Option<String>,
    /// Judge by the checker of a workload in this target file
    #[arg(long, value_name = "FILE", conflicts_with = "model")]
    target: Option<String>,
    /// That workload [default: the run's own, or the file's first]
    #[arg(long, value_name = "NAME", requires = "target")]
    workload: Option<String>,
    #[command(flatten)]
    variables: Variables,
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
    #[arg(long, value_enum, default_value = "unset")]
    nil_reads: Nil,
    /// Call a history valid although nothing in it succeeded, or nothing was read
    #[arg(long)]
    allow_empty: bool,
    /// json, edn or text [default: recognised]
    #[arg(long)]
    format: Option<Format>,
    /// What tells which event came first: file, or for several clients' logs that were joined, time
    #[arg(long, default_value = "file")]
    order: Order,
    /// Give up, with the verdict unknown, after this long
    #[arg(long, value_name = "T", default_value = "60s", value_parser = units::duration)]
    timeout: Duration,
    /// Give up if the search needs more than this, such as 500MB; a bare number is megabytes
    #[arg(long, value_name = "SIZE", default_value = "2GiB", value_parser = units::size)]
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

#[derive(Clone, Copy, clap::ValueEnum)]
enum Nil {
    Unset,
    Unknown,
}

impl Args {
    fn options(&self) -> Options {
        let mut options = Options::default();
        options.initial = self.initial.clone().unwrap_or_default();
        options.independent = self.independent;
        options.key = self.key.clone();
        options.allow_empty = self.allow_empty;
        options.limits.timeout = self.timeout;
        options.limits.memory = self.memory_limit;
        options.nil_reads = match self.nil_reads {
            Nil::Unset => NilReads::Unset,
            Nil::Unknown => NilReads::Unknown,
        };
        options
    }

    /// `None` for one of our own runs whose checker is not at hand.
    fn checker(&self, run: Option<&RunFolder>, suite: &Suite) -> Result<Option<Box<dyn Checker>>> {
        let models = || suite.model_names().join(", ");
        if let Some(model) = &self.model {
            return suite
                .checker(model)
                .map(Some)
                .with_context(|| format!("there is no model {model:?}; the models are {}", models()));
        }
        if let Some(target) = &self.target {
            let abilities = suite.target_named(target, &self.variables.values())?.abilities(&Settings::default());
            let of_run = run.map(|run| run.info.settings.workload.clone());
            let name =
                self.workload.clone().or(of_run).unwrap_or_else(|| suite.workloads_offered(&abilities).remove(0));
            let workload = suite.workloads(&abilities).into_iter().find(|workload| workload.name() == name);
            return Ok(Some(workload.with_context(|| format!("{target} has no workload {name:?}"))?.checker()));
        }
        let run = run.with_context(|| format!("say what the history's operations mean with --model: {}", models()))?;
        Ok(suite.checker_of(run))
    }

    fn read_history(&self) -> Result<History> {
        let mut reader = Reader::default();
        reader.format = self.format;
        reader.order = self.order;
        let history = if self.path == Path::new("-") {
            let mut bytes = Vec::new();
            std::io::stdin().read_to_end(&mut bytes).blame_input()?;
            reader.parse(&bytes)
        } else {
            reader.read(&self.path)
        };
        history.map_err(located(&self.path))
    }

    fn refuse_to_overwrite(&self) -> Result<()> {
        let Ok(input) = self.path.canonicalize() else { return Ok(()) };
        for output in [&self.witness, &self.report].into_iter().flatten() {
            let is_in_folder =
                |real: &Path| real.parent() == Some(&input) && real.file_stem().is_some_and(|stem| stem == "history");
            let is_input = output.canonicalize().is_ok_and(|real| real == input || is_in_folder(&real));
            ensure!(!is_input, "{} is the history itself, and will not be overwritten", output.display());
        }
        Ok(())
    }

    /// Leaves out the links of a long chain of writes, if the same anomaly remains.
    fn shortest(&self, witness: History, anomaly: &Anomaly, checker: Option<&dyn Checker>) -> History {
        let Some(checker) = checker.filter(|_| witness.operations().len() > READABLE_WITNESS) else { return witness };
        let abridged = witness.abridged(&anomaly.ops);
        let again = checker.check(&abridged, &self.options());
        let is_same = again.is_ok_and(|again| again.anomalies.iter().any(|found| found.kind == anomaly.kind));
        if is_same { abridged } else { witness }
    }

    fn write_files(&self, history: &History, report: &Report, checker: Option<&dyn Checker>) -> Result<()> {
        let cannot_write = |path: &Path| format!("cannot write {}", path.display());
        if let Some(path) = &self.witness {
            let mut witnesses = report.anomalies.iter().map(|anomaly| (anomaly, history.excerpt(&anomaly.witness)));
            match witnesses.find(|(_, witness)| !witness.operations().is_empty()) {
                Some((anomaly, witness)) => File::create(path)
                    .and_then(|file| self.shortest(witness, anomaly, checker).write_json(BufWriter::new(file)))
                    .with_context(|| cannot_write(path))?,
                None if report.anomalies.is_empty() => {}
                None => terminal::tell("warning: no witness was written, since no anomaly rests on operations"),
            }
        }
        if let Some(path) = &self.report {
            let page = reports::check_page(&self.path.to_string_lossy(), &terminal::command_line(), history, report);
            std::fs::write(path, page).with_context(|| cannot_write(path))?;
        }
        Ok(())
    }
}

pub fn main(args: Args, suite: &Suite) -> Result<Exit> {
    let has = |name| args.path.join(name).exists();
    let is_our_run = has("history.jsonl") && (has("run.json") || has("plan.json"));
    let (run, damage) = match is_our_run.then(|| RunFolder::open(&args.path)).transpose() {
        Ok(run) => (run, None),
        Err(damage) if args.model.is_some() || args.target.is_some() => (None, Some(damage)),
        Err(damage) => return Err(damage).blame_input(),
    };
    let checker = args.checker(run.as_ref(), suite).blame_input()?;
    args.refuse_to_overwrite().blame_input()?;
    let history = args.read_history()?;
    history.warnings().iter().for_each(|warning| terminal::tell(format_args!("warning: {warning}")));

    let mut checked = match (checker.as_deref(), &run) {
        (Some(checker), _) => run::check_with_progress(&history, checker, &args.options(), true)
            .or_error()
            .map_err(located(&args.path))?,
        (None, run) => run::recorded_check(run.as_ref().context("only a run has a recorded verdict")?, &history),
    };
    if run.is_none() || args.key.is_some() {
        checked.report.notes.extend(unjudged_finding(&history));
    }
    if let Some(damage) = damage {
        checked.report.doubt(format!("the run itself cannot be judged: {damage:#}"));
    }
    // With --key the question is about that key, and not about the run.
    if let Some(run) = run.filter(|_| args.key.is_none()) {
        add_what_the_run_shows(run, &history, &mut checked, args.allow_empty)?;
    }
    if args.json {
        let mut json = serde_json::to_value(&checked.report)?;
        json["check_seconds"] = checked.seconds.into();
        json["warnings"] = history.warnings().into();
        terminal::print(json)?;
    } else {
        print(&checked)?;
    }
    args.write_files(&history, &checked.report, checker.as_deref()).blame_input()?;
    // The process is about to end, and freeing millions of operations one by one takes a while.
    std::mem::forget(history);
    Ok(checked.report.verdict.into())
}

/// For a history of ours that is judged by its operations alone.
fn unjudged_finding(history: &History) -> Option<String> {
    history.annotations().iter().find_map(|note| match Note::parse(&note.process, &note.f, note.value.clone()) {
        Note::Notice(
            Notice::Crash { explanation, .. }
            | Notice::NoProgress { explanation, .. }
            | Notice::Violation { explanation, .. },
        ) => Some(format!("this judges only the operations; the run itself is invalid: {explanation}")),
        _ => None,
    })
}

/// One of our own runs has crashes, standstills and doubts that its operations do not show.
fn add_what_the_run_shows(run: RunFolder, history: &History, checked: &mut Checked, allow_empty: bool) -> Result<()> {
    let apart = Checked { report: Report::of(history), seconds: 0.0 };
    let results = run::judge_folder(run, history, &apart)?.results;
    checked.report.anomalies.extend(results.anomalies);
    if !checked.report.anomalies.is_empty() {
        checked.report.verdict = Verdict::Invalid;
    }
    let is_excused = |kind| kind == DoubtKind::Checker || (allow_empty && kind == DoubtKind::OperationUntested);
    let is_open = checked.report.verdict != Verdict::Invalid;
    for doubt in results.doubts.iter().filter(|doubt| is_open && !is_excused(doubt.kind)) {
        checked.report.doubt(&doubt.explanation);
    }
    let is_remark = |note: &String| {
        results.doubts.iter().all(|doubt| doubt.explanation != *note) && !apart.report.notes.contains(note)
    };
    checked.report.notes.extend(results.notes.into_iter().filter(is_remark));
    Ok(())
}

fn print(Checked { report, seconds }: &Checked) -> Result<()> {
    let mut lines =
        vec![format!("{}: {}; checked in {seconds:.3} s", report.verdict.to_string().to_uppercase(), report.ops)];
    if report.keys.len() > 1 {
        let count = |verdict| report.keys.iter().filter(|key| key.verdict == verdict).count();
        lines.push(format!(
            "keys: {} valid, {} invalid, {} unknown",
            count(Verdict::Valid),
            count(Verdict::Invalid),
            count(Verdict::Unknown)
        ));
    }
    lines.extend(report.anomalies.iter().take(ANOMALIES_PRINTED).map(ToString::to_string));
    if report.anomalies.len() > ANOMALIES_PRINTED {
        lines.push(format!("and {} more; --json lists them all", report.anomalies.len() - ANOMALIES_PRINTED));
    }
    lines.extend(report.notes.iter().map(|note| format!("note: {note}")));
    terminal::print(lines.join("\n"))
}
