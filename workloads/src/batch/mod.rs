//! Many runs, each in a process of its own, so that nothing one does can spoil the next.

pub mod bugs;
pub mod matrix;

use crate::exit::{self, Blame, Exit};
use crate::run;
use anyhow::{Context, Result};
use checker::Verdict;
use futures_util::StreamExt;
use reports::{Batch, Entry};
use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

/// The flags that `matrix` and `bugs` share.
#[derive(clap::Args)]
#[group(skip)]
pub struct Common {
    /// The first seed; the others follow it [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Start no run that would not end within this time
    #[arg(long, value_name = "T", value_parser = run::duration)]
    budget: Option<Duration>,
    /// Runs at once
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=64))]
    jobs: u16,
    /// The folder for the index and the runs [default: runs/TIME-NAME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: run::Options,
}

impl Common {
    fn seeds(&self, count: u32) -> Vec<u64> {
        let first = self.seed.unwrap_or_else(|| rand::random::<u32>().into());
        (0..count.into()).map(|offset| first.wrapping_add(offset)).collect()
    }
}

/// A run that is waiting its turn.
struct Job {
    name: String,
    flags: Vec<String>,
    repeat: String,
    lasts: Duration,
}

impl Job {
    fn new(name: String, args: &run::Args) -> Result<Job> {
        let test = args.resolve().blame_input()?;
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_+".contains(c), "_");
        Ok(Job {
            name,
            repeat: test.repeat_command(),
            flags: test.flags,
            lasts: Duration::from_secs_f64(test.settings.time_limit_seconds),
        })
    }

    async fn run(self, folder: &Path, stop: &nemesis::Stop) -> Entry {
        let started = Instant::now();
        let mut refused = false;
        let outcome = async {
            let mut command = tokio::process::Command::new(std::env::current_exe()?);
            command.args(&self.flags).arg("--json").arg("--out").arg(folder.join(&self.name));
            // In a group of its own it hears of Ctrl-C once, from us.
            command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
            nemesis::die_with_us(command.as_std_mut());
            let child = command.spawn()?;
            let pid = nix::unistd::Pid::from_raw(child.id().context("the run is gone")? as i32);
            let pass_on = async {
                stop.wait().await;
                let _ = nix::sys::signal::kill(pid, nix::sys::signal::SIGINT);
                std::future::pending().await
            };
            let output = tokio::select! { output = child.wait_with_output() => output?, never = pass_on => never };
            refused = output.status.code() == Some(Exit::BadInput as i32);
            serde_json::from_slice(&output.stdout)
                .ok()
                .with_context(|| format!("{}: {}", output.status, String::from_utf8_lossy(&output.stderr).trim()))
        };
        let outcome = outcome.await;
        let error = outcome.as_ref().err().map(|error| format!("{error:#}"));
        Entry {
            name: self.name,
            repeat: self.repeat,
            seconds: started.elapsed().as_secs_f64(),
            results: outcome.ok(),
            error,
            refused,
        }
    }
}

/// Goes on past failures, unless `until_invalid`. The index is rewritten after every run.
fn run_all(
    name: &str,
    jobs: impl Iterator<Item = Job>,
    breadth: usize,
    common: &Common,
    until_invalid: bool,
) -> Result<(Batch, PathBuf)> {
    let folder = run::empty_folder(common.out.as_deref(), name).blame_input()?;
    Batch::default().write(&folder)?;
    let stop = exit::stop_on_interrupt("Stopping after the current run is healed and checked.")?;
    let (started, batch, planned, begun) = (
        Instant::now(),
        RefCell::new(Batch { planted: name == "bugs", breadth, ..Batch::default() }),
        jobs.size_hint().1,
        Cell::new(0),
    );
    let worth_starting = |job: &Job| {
        let in_budget = begun.get() == 0
            || common.budget.is_none_or(|budget| started.elapsed() + job.lasts + Duration::from_secs(5) <= budget);
        // A test that cannot run would never turn out invalid.
        let settled = |run: &Entry| run.results.as_ref().is_none_or(|results| results.verdict == Verdict::Invalid);
        let go = in_budget && !stop.is_set() && !(until_invalid && batch.borrow().runs.iter().any(settled));
        begun.set(begun.get() + usize::from(go));
        go
    };
    let work = async {
        let mut runs = futures_util::stream::iter(jobs.take_while(worth_starting))
            .map(|job| job.run(&folder, &stop))
            .buffer_unordered(common.jobs.into());
        while let Some(run) = runs.next().await {
            let mut batch = batch.borrow_mut();
            let of = planned.map_or(String::new(), |planned| format!("/{planned}"));
            eprintln!("[{}{of}] {:<7} {} ({:.0} s)", batch.runs.len() + 1, run.outcome(), run.name, run.seconds);
            run.findings().iter().for_each(|finding| eprintln!("    {finding}"));
            batch.runs.push(run);
            batch.write(&folder)?;
        }
        anyhow::Ok(())
    };
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)?;
    let batch = Batch {
        skipped: planned.filter(|_| !until_invalid).map_or(0, |planned| planned - begun.get()),
        ..batch.take()
    };
    batch.write(&folder)?;
    Ok((batch, folder))
}

fn conclude(batch: &Batch, folder: &Path, json: bool) -> Result<Exit> {
    let invalid = batch.runs.iter().filter(|run| run.outcome() == "invalid").count();
    let failure_rate = invalid as f64 / batch.runs.len().max(1) as f64;
    if json {
        exit::print(serde_json::json!({
            "format": 1,
            "verdict": batch.verdict(),
            "failure_rate": failure_rate,
            "runs": batch.runs,
            "skipped": batch.skipped,
        }))?;
    } else {
        exit::print(format_args!(
            "{}: {}; failure rate {:.0}%",
            batch.verdict().to_string().to_uppercase(),
            batch.tally(),
            failure_rate * 100.0
        ))?;
        for run in batch.runs.iter().filter(|run| run.outcome() != "valid") {
            exit::print(format_args!("{:<8} {}", run.outcome(), run.repeat))?;
        }
        exit::print(format_args!("index:   {}", folder.join("index.html").display()))?;
    }
    Ok(breakdown(batch).filter(|_| invalid == 0).unwrap_or(batch.verdict().into()))
}

/// The exit code for the runs that gave no verdict, if there are any.
fn breakdown(batch: &Batch) -> Option<Exit> {
    let ours = batch.runs.iter().filter(|run| run.results.is_none()).map(|run| !run.refused).max()?;
    Some(if ours { Exit::Internal } else { Exit::BadInput })
}

/// `--repeat` and `--until-invalid`. With no `--seed`, each run draws its own.
pub fn repeat(args: run::Args) -> Result<Exit> {
    let common = Common {
        seed: None,
        budget: None,
        jobs: 1,
        out: args.out.clone(),
        json: args.json,
        options: args.options.clone(),
    };
    let job = |number: u32| Job::new(format!("run-{number}"), &args).expect("the same flags were accepted before");
    let jobs: Box<dyn Iterator<Item = Job>> = match args.repeat {
        Some(count) => Box::new((1..=count).map(job)),
        None => Box::new((1..).map(job)),
    };
    let (batch, folder) = run_all("repeat", jobs, 1, &common, args.until_invalid)?;
    conclude(&batch, &folder, args.json)
}
