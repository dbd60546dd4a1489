//! `shardquake bench`: throughput, latency and time without service.

mod args;
mod load;
mod outages;
mod turn;
mod usage;

pub use args::Args;

use crate::exit::{self, Blame, Exit};
use crate::run;
use anyhow::Result;
use reports::{Bench, Measurement};
use std::time::{Instant, SystemTime};

pub fn main(args: Args) -> Result<Exit> {
    let targets = args.check().blame_input()?;
    let mut notes = Vec::new();
    if cfg!(debug_assertions) {
        notes.push("This build is not fully optimised, so its figures are too low. Build with --release.".into());
        eprintln!("warning: {}", notes[0]);
    }
    for (name, target) in args.target.iter().zip(&targets) {
        target.prepare().blame_input()?;
        notes.extend(target.bench_note().map(|note| format!("{name}: {note}")));
    }
    let stop = exit::stop_on_interrupt("Stopping early, and reporting what was measured.")?;
    let folder = run::empty_folder(args.out.as_deref(), "bench").blame_input()?;

    let (started, wall_clock) = (Instant::now(), SystemTime::now());
    let sweep =
        |name: &String| args.concurrency.iter().map(|&clients| Measurement::new(name, clients.into())).collect();
    let mut sweeps: Vec<Vec<Measurement>> = args.target.iter().map(sweep).collect();
    // Short turns spread a noisy machine's bad moments over all the targets.
    let outcome = (1..=args.rounds()).try_for_each(|round| {
        (1..).zip(&mut sweeps).filter(|_| !stop.is_set()).try_for_each(|(number, sweep)| {
            eprintln!("round {round} of {}: {}", args.rounds(), sweep[0].target);
            let logs = folder.join(format!("nodes/target{number}-round{round}"));
            turn::Turn { args: &args, data: folder.join("data"), logs, started, stop: &stop }.take(sweep)
        })
    });

    let measurements: Vec<_> = sweeps.into_iter().flatten().filter(|one| !one.intervals.is_empty()).collect();
    for Measurement { target, concurrency, unsent, .. } in measurements.iter().filter(|one| one.unsent > one.ok / 100) {
        notes.push(format!(
            "{target} with {concurrency} clients did not keep up with the rate. \
             {unsent} operations were never sent, and count with the time that they had waited."
        ));
    }
    let proved_nothing = measurements.is_empty() || measurements.iter().any(|one| one.ok == 0);
    let cores = std::thread::available_parallelism()?.get();
    let bench =
        Bench { started: wall_clock, command: exit::command_line(), load: args.describe(), cores, notes, measurements };
    // What was measured before a failure is kept.
    bench.write(&folder)?;
    outcome?;
    match args.json {
        true => exit::print(bench.json())?,
        false => exit::print(format_args!("{}\nreport: {}", bench.text(), folder.join("report.html").display()))?,
    }
    Ok(if proved_nothing { Exit::Unknown } else { Exit::Valid })
}
