//! Gives the targets their turns, and reports what was measured.

use super::args::{Args, BenchTarget};
use super::baseline::Baseline;
use super::turn::Turn;
use super::usage;
use crate::describe::Suite;
use crate::run;
use crate::support::error::OrBadInput;
use crate::support::exit::{self, Exit};
use crate::support::{load, terminal};
use anyhow::{Result, ensure};
use reports::{Bench, Measurement, write_file};
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

/// A stored benchmark beyond these has been damaged, and its page could not be drawn.
const CLOCK_ERROR: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
const MOST_OPS_PER_SECOND: f64 = 1e12;

/// What a reader must know of one measurement.
fn caveat(args: &Args, measured: &Measurement, interrupted: bool) -> Option<String> {
    let subject = measured.subject();
    let seconds = measured.seconds();
    let asked = args.time_limit.as_secs_f64();
    if measured.intervals.is_empty() {
        Some(format!("{subject} was not measured, since the benchmark stopped early."))
    } else if interrupted && seconds < asked {
        Some(format!("{subject} was measured for {seconds:.1} s of {asked} s, since the benchmark was interrupted."))
    } else if measured.total.unsent > measured.total.ok / 100 {
        let unsent = measured.total.unsent;
        Some(format!(
            "{subject} did not keep up with the rate: {unsent} operations were never sent, and are not in its percentiles."
        ))
    } else {
        let waited = measured.total.unanswered.percentiles().max;
        (waited > measured.total.latency.percentiles().max)
            .then(|| format!("{subject} had an operation that was cut off after {waited:.0} ms, which is longer than any answer took."))
    }
}

pub fn main(mut args: Args, suite: &Suite) -> Result<Exit> {
    if args.target.is_empty() {
        args.target.push(suite.default_target().into());
    }
    let targets = args.targets(suite).or_bad_input()?;
    let baseline =
        args.baseline.as_deref().map(|folder| Baseline::read(folder, &args, &targets)).transpose().or_bad_input()?;
    let mut notes = Vec::new();
    let mut conditions = Vec::new();
    if cfg!(debug_assertions) {
        notes.push("This build is not fully optimised, so its figures are too low. Build with --release.".into());
        terminal::tell(format_args!("warning: {}", notes[0]));
    }
    let most_clients = args.concurrency.iter().copied().max().unwrap_or(0);
    for BenchTarget { target, abilities, .. } in &targets {
        load::make_room_for(most_clients.into(), abilities.files_per_client).or_bad_input()?;
        exit::enter_sandbox(abilities.uses_namespaces)?;
        conditions.push(target.bench_note());
    }
    let stop = exit::stop_on_interrupt("Stopping early, and reporting what was measured.")?;
    let folder = run::empty_folder(args.output.out.as_deref(), "bench").or_bad_input()?;

    let started = SystemTime::now();
    let mut sweeps: Vec<Vec<Measurement>> = targets.iter().map(|benched| args.sweep(&benched.label)).collect();
    let began = Instant::now();
    // Short turns spread a noisy machine's bad moments over all the targets.
    let mut turns = itertools::iproduct!(1..=args.rounds(), targets.iter().enumerate()).filter(|_| !stop.is_set());
    let outcome = turns.try_for_each(|(round, (place, benched))| {
        terminal::tell(format_args!("round {round} of {}: {}", args.rounds(), benched.label));
        let (data, logs) = (folder.join("data"), folder.join(format!("nodes/target{}-round{round}", place + 1)));
        Turn { args: &args, benched, data, logs, started: began, stop: &stop, round }.take(&mut sweeps[place])
    });

    let mut measurements: Vec<Measurement> = sweeps.into_iter().flatten().collect();
    notes.extend(measurements.iter().filter_map(|measured| caveat(&args, measured, stop.is_set())));
    let proved_nothing = measurements.iter().any(|measured| measured.total.ok == 0);
    measurements.retain(|measured| !measured.intervals.is_empty());
    let cores = std::thread::available_parallelism()?.get();
    let compare =
        |baseline: &Baseline| measurements.iter().flat_map(|measured| baseline.changes(measured, &args)).collect();
    let changes = baseline.as_ref().map_or(Vec::new(), compare);
    notes.extend(baseline.iter().flat_map(|baseline| baseline.caveats(&measurements)));
    let conditions = targets.iter().map(|benched| benched.label.clone()).zip(conditions).collect();
    let command = terminal::command_line();
    let (load, machine) = (args.describe(), usage::machine());
    let bench = Bench { started, command, load, cores, machine, conditions, notes, measurements, changes };
    // What was measured before a failure is kept.
    write_file(&folder.join("results.json"), serde_json::to_vec_pretty(&bench.json())?)?;
    write_file(&folder.join("latency.hlog"), bench.hlog()?)?;
    write_file(&folder.join(Bench::FILE), serde_json::to_vec(&bench)?)?;
    write_file(&folder.join("report.html"), reports::bench_page(&bench))?;
    outcome?;
    conclude(&bench, &folder, args.output.json, proved_nothing)
}

/// `shardquake report` on a benchmark's folder.
pub fn redraw(folder: &Path, json: bool) -> Result<Exit> {
    let read = |path: &Path| {
        let bench: Bench = reports::read_json(path)?;
        let is_past = bench.started.duration_since(SystemTime::now()).unwrap_or_default() < CLOCK_ERROR;
        let is_possible = |measured: &Measurement| measured.ops_per_second() < MOST_OPS_PER_SECOND;
        ensure!(
            is_past && bench.measurements.iter().all(is_possible),
            "{} has an impossible date or speed",
            path.display()
        );
        Ok(bench)
    };
    let bench = read(&folder.join(Bench::FILE)).or_bad_input()?;
    write_file(&folder.join("report.html"), reports::bench_page(&bench))?;
    let proved_nothing =
        bench.measurements.is_empty() || bench.measurements.iter().any(|measured| measured.total.ok == 0);
    conclude(&bench, folder, json, proved_nothing)
}

fn conclude(bench: &Bench, folder: &Path, json: bool, proved_nothing: bool) -> Result<Exit> {
    match json {
        true => terminal::print(bench.json())?,
        false => terminal::print(format_args!("{}\nreport: {}", bench.text(), folder.join("report.html").display()))?,
    }
    Ok(match bench.has_regression() {
        true => Exit::Invalid,
        false if proved_nothing => Exit::Unknown,
        false => Exit::Valid,
    })
}
