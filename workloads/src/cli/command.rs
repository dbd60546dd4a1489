//! Reads the command line, and hands it to a subcommand.

use super::helpers::Helper;
use super::{check, doctor, help, init, maelstrom, one_run, replay};
use crate::describe::Suite;
use crate::support::exit::{self, Exit};
use crate::support::{own_program, terminal};
use crate::{batch, bench, run, up};
use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::process::ExitCode;

const EXAMPLES: &str = "\
Examples:
  shardquake --nemesis partition                  test the built-in store for 30 seconds
  shardquake --nemesis all --plant stale-read     see what a failure looks like
  shardquake shrink runs/latest                   find the faults that it needs
  shardquake init my-test                         start testing a system of your own
  shardquake up --target etcd                     start a cluster to try things on
  shardquake check store/latest --model cas-register
  shardquake --target etcd --nemesis partition,kill
  shardquake maelstrom test -w echo --bin ./echo.py --node-count 1 --time-limit 10
  shardquake matrix --seeds 3 --budget 30m
  shardquake bench --target shardkv,etcd --mix put

Exit codes: 0 valid, 1 invalid, 2 unknown, 254 bad arguments or input, 255 internal error,
130 or 143 if SIGINT or SIGTERM stopped it before it found an anomaly.";

/// Runs a distributed system under faults, and checks that it kept its promises
#[derive(Parser)]
#[command(name = "shardquake", version, after_help = EXAMPLES, args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    run: one_run::Args,
}

#[derive(Subcommand)]
enum Command {
    /// Write a working target file, toy server, client and CI workflow to start from
    Init {
        /// The folder, which is made if need be
        dir: PathBuf,
        /// Write only a target file, from the services of this Docker Compose file
        #[arg(long, value_name = "COMPOSE_FILE")]
        from: Option<PathBuf>,
    },
    /// Try what this machine allows, and say how to fix what it does not
    Doctor(doctor::Args),
    /// Start a target's cluster and leave it running, for `cluster` to act on
    Up(Box<up::Args>),
    /// Act on the cluster that `up` runs: a shell, an operation, a fault
    Cluster(up::ClusterArgs),
    /// Judge a history: a file, `-`, or a run folder of Shardquake's, Jepsen's or Maelstrom's
    Check(check::Args),
    /// Run a program that was written for Maelstrom
    #[command(subcommand)]
    Maelstrom(Box<maelstrom::Command>),
    /// Rebuild the pages of a run, even one that was killed, or of a matrix or a benchmark
    Report {
        /// The folder
        dir: PathBuf,
        /// A valid run to compare a failing one with [default: those of the same test in its batch]
        #[arg(long, value_name = "DIR")]
        against: Option<PathBuf>,
        /// Print the results as JSON
        #[arg(long)]
        json: bool,
    },
    /// Repeat a run that was made with --simulate, and check that it goes exactly the same way
    Replay(replay::Args),
    /// Rerun a failing test with less and less, down to the faults that matter
    Shrink(batch::shrink::Args),
    /// Run workloads by faults by seeds, with an index page and JUnit XML
    Matrix(batch::matrix::Args),
    /// Plant each bug in turn, and measure how soon the suite catches it
    Bugs(batch::bugs::Args),
    /// Join the parts of a `matrix` or `bugs` into one index and one verdict
    Merge(batch::merge::Args),
    /// Measure throughput, latency and time without service
    Bench(bench::Args),
    /// Print a script that completes commands in your shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// What a simulator starts
    #[command(hide = true)]
    SimulatedHarness,
    #[command(flatten)]
    Helper(Helper),
}

fn dispatch(cli: Cli, suite: &Suite) -> Result<Exit> {
    match cli.command {
        None => one_run::main(cli.run, suite),
        Some(Command::Init { dir, from: None }) => init::main(&dir),
        Some(Command::Init { dir, from: Some(file) }) => init::from_compose(&dir, &file),
        Some(Command::Doctor(args)) => doctor::main(args),
        Some(Command::Up(args)) => up::main(*args, suite),
        Some(Command::Cluster(args)) => up::control(args),
        Some(Command::Check(args)) => check::main(args, suite),
        Some(Command::Maelstrom(command)) => maelstrom::main(*command, suite),
        Some(Command::Report { dir, against, json }) => one_run::report(&dir, against.as_deref(), json, suite),
        Some(Command::Replay(args)) => replay::main(args, suite),
        Some(Command::SimulatedHarness) => Ok(run::serve_as_simulated_harness(suite)),
        Some(Command::Shrink(args)) => batch::shrink::main(args, suite),
        Some(Command::Matrix(args)) => batch::matrix::main(args, suite),
        Some(Command::Bugs(args)) => batch::bugs::main(args, suite),
        Some(Command::Merge(args)) => batch::merge::main(args),
        Some(Command::Bench(args)) => bench::main(args, suite),
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            let command = &mut help::with_names(Cli::command(), suite);
            clap_complete::generate(shell, command, terminal::program_name(), &mut script);
            terminal::print(String::from_utf8(script)?.trim_end()).map(|()| Exit::Valid)
        }
        Some(Command::Helper(helper)) => helper.run().map(|()| Exit::Valid),
    }
}

impl Suite {
    /// Runs the command line, with every flag and subcommand. Call it first in `main`, before there is
    /// a second thread, and return what it gives.
    pub fn main(&self) -> ExitCode {
        own_program::claim_main();
        exit::exit_on_panic();
        let matches = help::with_names(Cli::command(), self).try_get_matches();
        let exit = match matches.and_then(|matches| Cli::from_arg_matches(&matches)) {
            Ok(cli) => match std::panic::catch_unwind(AssertUnwindSafe(|| dispatch(cli, self))) {
                Ok(Ok(exit)) => exit,
                Ok(Err(error)) => {
                    terminal::tell(format_args!("error: {error:#}"));
                    Exit::of(&error)
                }
                // The panic came from another thread, where it has been reported.
                Err(_) => Exit::Internal,
            },
            Err(error) => {
                let _ = error.print();
                if error.use_stderr() { Exit::BadInput } else { Exit::Valid }
            }
        };
        ExitCode::from(exit.unless_signalled() as u8)
    }
}
