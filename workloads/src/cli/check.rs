//! `shardquake check`.

use crate::describe::{Suite, check_consistency, check_exclusive};
use crate::run::{self, EventSummary};
use crate::support::error::{OrBadInput, in_file};
use crate::support::exit::Exit;
use crate::support::{terminal, units};
use crate::targets::{TargetOptions, Variables};
use anyhow::{Context, Result, ensure};
use checker::events::{DoubtKind, Note};
use checker::{
    Anomaly, Checker, Format, History, Judged, Levels, MaelstromTest, NilReads, Options, Order, Reader, Report, Stream,
    Value, Verdict,
};
use reports::{RunFolder, Settings};
use serde::Serialize;
use std::collections::HashSet;
use std::fs::File;
use std::io::BufWriter;
use std::path::{Path, PathBuf};
use std::time::Duration;

const ANOMALIES_PRINTED: usize = 5;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  shardquake check runs/latest\n  shardquake check history.edn --model cas-register --report report.html"
)]
pub struct Args {
    /// A history in JSON, EDN or Jepsen's text, perhaps as .gz or .zst; `-` for standard input; or a run folder
    path: PathBuf,
    /// What the operations should do: {models}; a run folder of ours or of Maelstrom's knows its model
    #[arg(long, short, value_name = "M")]
    model: Option<String>,
    /// The levels that the history must keep, comma-separated, by any of Elle's names: read-committed, read-atomic, causal, snapshot-isolation, serializable and so on. Registers take linearizable, sequential, read-your-writes, monotonic-reads, monotonic-writes and writes-follow-reads. With strict-serializable, set-full forbids stale reads [default: the run's own, or the strongest]
    #[arg(long, value_name = "LEVELS")]
    consistency: Option<Levels>,
    /// Make it an anomaly for two clients to hold a lock at once [default: the run's own]
    #[arg(long)]
    exclusive: bool,
    /// Let a bank's accounts be overdrawn
    #[arg(long)]
    allow_negative_balances: bool,
    /// Judge by the checker of a workload in this target file
    #[arg(long, value_name = "FILE", conflicts_with = "model")]
    target: Option<String>,
    /// That workload [default: the run's own, or the file's first]
    #[arg(long, value_name = "NAME", requires = "target")]
    workload: Option<String>,
    #[command(flatten)]
    variables: Variables,
    /// The value of every key at the start, or a bank's balances or their total [default: nil]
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
    /// Call a history valid although nothing in it succeeded, or nothing was read
    #[arg(long)]
    allow_empty: bool,
    /// json, edn or text [default: recognised]
    #[arg(long)]
    format: Option<Format>,
    /// What tells which event came first: file, time, or auto, which refuses a history whose verdict depends on the choice
    #[arg(long, default_value = "auto")]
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

impl Args {
    fn options(&self) -> Options {
        let mut options = Options::default();
        options.initial = self.initial.clone().unwrap_or_default();
        options.independent = self.independent;
        options.key = self.key.clone();
        options.consistency = self.consistency;
        options.allow_negative_balances = self.allow_negative_balances;
        options.exclusive = self.exclusive;
        options.try_weaker_levels = true;
        options.allow_empty = self.allow_empty;
        options.limits.timeout = self.timeout;
        options.limits.memory = self.memory_limit;
        options.nil_reads = if self.nil_reads == "unknown" { NilReads::Unknown } else { NilReads::Unset };
        options
    }

    /// The test whose folder this is, if Maelstrom saved it and no flag asks for another checker.
    fn maelstrom_test(&self) -> Result<Option<MaelstromTest>, checker::Error> {
        match self.model.as_deref().map(str::parse).transpose() {
            Ok(model) if self.target.is_none() => MaelstromTest::open(&self.path, model),
            _ => Ok(None),
        }
    }

    fn checker(&self, run: Option<&RunFolder>, suite: &Suite) -> Result<Box<dyn Checker>> {
        let models = || suite.model_names().join(", ");
        if let Some(model) = &self.model {
            return suite
                .checker(model)
                .with_context(|| format!("there is no model {model:?}; the models are {}", models()));
        }
        if let Some(target) = &self.target {
            let abilities =
                suite.open(&TargetOptions::new(target, self.variables.clone()))?.abilities(&Settings::default());
            let of_run = run.map(|run| run.info.settings.workload.clone());
            let name =
                self.workload.clone().or(of_run).unwrap_or_else(|| suite.workloads_offered(&abilities).remove(0));
            let workload = suite.workloads(&abilities).into_iter().find(|workload| workload.name() == name);
            return Ok(workload.with_context(|| format!("{target} has no workload {name:?}"))?.checker());
        }
        let run = run.with_context(|| format!("say what the history's operations mean with --model: {}", models()))?;
        Ok(suite.checker_of(run).unwrap_or_else(|| run::recorded_checker(run)))
    }

    fn judge(&self, checker: &dyn Checker, options: &Options) -> Result<Judged, checker::Error> {
        let mut reader = Reader::default();
        reader.format = self.format;
        reader.order = self.order;
        run::check_file(&self.path, Stream::new(checker, reader, options), options, true)
    }

    fn refuse_to_overwrite(&self) -> Result<()> {
        let Ok(input) = self.path.canonicalize() else { return Ok(()) };
        for output in [&self.witness, &self.report].into_iter().flatten() {
            let is_in_folder =
                |real: &Path| real.parent() == Some(&input) && real.file_prefix().is_some_and(|stem| stem == "history");
            let is_input = output.canonicalize().is_ok_and(|real| real == input || is_in_folder(&real));
            ensure!(!is_input, "{} is the history itself, and will not be overwritten", output.display());
        }
        Ok(())
    }

    fn write_files(&self, judged: &Judged, checker: &dyn Checker) -> Result<()> {
        let Judged { history, report, .. } = judged;
        let cannot_write = |path: &Path| format!("cannot write {}", path.display());
        if let Some(path) = &self.witness {
            let mut options = self.options();
            options.try_weaker_levels = false;
            let witness = |anomaly| checker::short_witness(history, anomaly, checker, &options);
            match report.anomalies.iter().map(witness).find(|witness| !witness.operations().is_empty()) {
                Some(witness) => File::create(path)
                    .and_then(|file| witness.write_json(BufWriter::new(file)))
                    .with_context(|| cannot_write(path))?,
                None if report.anomalies.is_empty() => {}
                None => terminal::tell(
                    "warning: no witness was written, since each anomaly rests on no operations or on too many",
                ),
            }
        }
        if let Some(path) = &self.report {
            let shown = judged.overview(&[], |_| true)?;
            let page = reports::check_page(&self.path.to_string_lossy(), &terminal::command_line(), &shown, report)?;
            std::fs::write(path, page).with_context(|| cannot_write(path))?;
        }
        Ok(())
    }
}

pub fn main(mut args: Args, suite: &Suite) -> Result<Exit> {
    super::out_of_memory::watch(args.json);
    let has = |name| args.path.join(name).exists();
    let has_our_history = ["history.jsonl", "history.jsonl.gz", "history.jsonl.zst"].into_iter().any(has);
    let is_our_run = has_our_history && (has("run.json") || has("plan.json"));
    let (run, damage) = match is_our_run.then(|| RunFolder::open(&args.path)).transpose() {
        Ok(run) => (run, None),
        Err(damage) if args.model.is_some() || args.target.is_some() => (None, Some(damage)),
        Err(damage) => return Err(damage).or_bad_input(),
    };
    let saved = args.maelstrom_test().map_err(in_file(&args.path))?;
    let saved_model = saved.as_ref().map(MaelstromTest::model);
    let checker = match saved {
        Some(test) => Box::new(test),
        None => args.checker(run.as_ref(), suite).or_bad_input()?,
    };
    check_consistency(args.consistency, saved_model.or(checker.as_builtin())).or_bad_input()?;
    args.consistency = args.consistency.or(run.as_ref().and_then(|run| run.scope().consistency));
    check_exclusive(args.exclusive, saved_model.or(checker.as_builtin())).or_bad_input()?;
    args.exclusive |= run.as_ref().is_some_and(|run| run.scope().exclusive);
    args.refuse_to_overwrite().or_bad_input()?;
    // With --key the question is about that key, and not about the run.
    let run = run.filter(|_| args.key.is_none());
    let check = |options: &Options| args.judge(&*checker, options);
    let (judged, summary) = match &run {
        Some(run) => {
            let (judged, summary) = run::check_and_summarise(run, args.options(), check);
            (judged, Some(summary))
        }
        None => (run::unwinding(|| check(&args.options())), None),
    };
    let mut judged = judged.map_err(in_file(&args.path))?;
    judged.history.warnings().iter().for_each(|warning| terminal::tell(format_args!("warning: {warning}")));

    match run.zip(summary) {
        Some((run, summary)) => add_what_the_run_shows(&run, &summary?, &mut judged.report, args.allow_empty)?,
        None => {
            let finding = unjudged_finding(&judged).map_err(in_file(&args.path))?;
            judged.report.notes.extend(finding);
        }
    }
    if let Some(damage) = damage {
        judged.report.doubt(format!("the run itself cannot be judged: {damage:#}"));
    }
    if args.json { print_json(&judged) } else { print(&judged) }?;
    args.write_files(&judged, &*checker).or_bad_input()?;
    let verdict = judged.report.verdict;
    // The process is about to end, and freeing millions of operations one by one takes a while.
    std::mem::forget(judged);
    Ok(verdict.into())
}

/// For a history of ours that is judged by its operations alone.
fn unjudged_finding(judged: &Judged) -> Result<Option<String>, checker::Error> {
    let notes = judged.annotations(|f| matches!(f, "crash" | "no-progress" | "violation" | "logged-anomaly"))?;
    let finding = notes.into_iter().find_map(|note| match Note::parse(&note.process, &note.f, note.value) {
        Note::Notice(notice) => crate::verdict::finding(notice),
        _ => None,
    });
    Ok(finding.map(|explanation| format!("this judges only the operations; the run itself is invalid: {explanation}")))
}

/// One of our own runs has crashes, stalls and doubts that its operations do not show.
fn add_what_the_run_shows(
    run: &RunFolder,
    summary: &EventSummary,
    report: &mut Report,
    allow_empty: bool,
) -> Result<()> {
    let mut apart = Report::of(&<History>::default());
    apart.verdict = Verdict::Valid;
    apart.ops = report.ops;
    apart.notes.clear();
    let results = summary.results(run, &apart)?;
    report.anomalies.extend(results.anomalies);
    if !report.anomalies.is_empty() {
        report.verdict = Verdict::Invalid;
    }
    let is_allowed = |kind| allow_empty && kind == DoubtKind::OperationUntested;
    let is_open = report.verdict != Verdict::Invalid;
    for doubt in results.doubts.iter().filter(|doubt| is_open && !is_allowed(doubt.kind)) {
        report.doubt(&doubt.explanation);
    }
    let is_remark = |note: &String| results.doubts.iter().all(|doubt| doubt.explanation != *note);
    report.notes.extend(results.notes.into_iter().filter(is_remark));
    Ok(())
}

fn print_json(judged: &Judged) -> Result<()> {
    #[derive(Serialize)]
    struct Printed<'a> {
        #[serde(flatten)]
        report: &'a Report,
        check_seconds: f64,
        warnings: &'a [String],
    }
    let printed =
        Printed { report: &judged.report, check_seconds: judged.seconds, warnings: judged.history.warnings() };
    terminal::print(serde_json::to_string(&printed)?)
}

fn print(Judged { report, seconds, .. }: &Judged) -> Result<()> {
    let mut lines =
        vec![format!("{}: {}; checked in {seconds:.3} s", report.verdict.to_string().to_uppercase(), report.ops)];
    if report.keys.len() > 1 {
        let count = |verdict| format!("{} {verdict}", report.keys.iter().filter(|key| key.verdict == verdict).count());
        lines.push(format!("keys: {}", [Verdict::Valid, Verdict::Invalid, Verdict::Unknown].map(count).join(", ")));
    }
    lines.extend(worth_printing(&report.anomalies).map(ToString::to_string));
    if report.anomalies.len() > ANOMALIES_PRINTED {
        lines.push(format!("and {} more; --json lists them all", report.anomalies.len() - ANOMALIES_PRINTED));
    }
    lines.extend(report.summary.lines().iter().map(|(label, line)| format!("{label}: {line}")));
    lines.extend(report.notes.iter().map(|note| format!("note: {note}")));
    terminal::print(lines.join("\n"))
}

/// The first of each kind comes before any repeat.
fn worth_printing(anomalies: &[Anomaly]) -> impl Iterator<Item = &Anomaly> {
    let mut kinds = HashSet::new();
    let (firsts, repeats): (Vec<_>, Vec<_>) = anomalies.iter().partition(|anomaly| kinds.insert(&anomaly.kind));
    firsts.into_iter().chain(repeats).take(ANOMALIES_PRINTED)
}
