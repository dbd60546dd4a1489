//! The `shardquake` command: fault tests, a history checker and reports.

mod batch;
mod bench;
mod check;
mod exit;
mod recorder;
mod run;
mod target;
mod workload;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use exit::{Blame, Exit};
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use system::harness::{NodeArgs, UnderTest};

/// This binary runs store nodes too, so it has `shardkv`'s allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXAMPLES: &str = "\
Examples:
  shardquake --nemesis partition                  test the built-in store for 30 seconds
  shardquake --nemesis all --plant stale-read     see what a failure looks like
  shardquake check store/latest --model cas-register
  shardquake --target etcd --nemesis partition,kill
  shardquake matrix --seeds 3 --budget 30m
  shardquake bench --target shardkv,etcd --mix put

Exit codes: 0 valid, 1 invalid, 2 unknown, 254 bad arguments or input, 255 internal error,
130 after a second Ctrl-C.";

/// Runs a distributed store under faults, and checks that it stayed linearizable
#[derive(Parser)]
#[command(name = "shardquake", version, after_help = EXAMPLES, args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    run: run::Args,
}

#[derive(Subcommand)]
enum Command {
    /// Judge a history: a file, `-`, or a run folder of Shardquake's, Jepsen's or Maelstrom's
    Check(check::Args),
    /// Rebuild report.html from a run folder, also for a run that was killed
    Report {
        /// The run folder
        dir: PathBuf,
        /// Print the results as JSON
        #[arg(long)]
        json: bool,
    },
    /// Run workloads by faults by seeds, with an index page and JUnit XML
    Matrix(batch::matrix::Args),
    /// Plant each bug in turn, and measure how soon the suite catches it
    Bugs(batch::bugs::Args),
    /// Measure throughput, latency and time without service
    Bench(bench::Args),
    /// Print a script that completes commands in your shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// A preset's client
    #[command(hide = true)]
    Client(target::clients::Args),
    /// A node that is several commands
    #[command(hide = true)]
    Together { lines: String },
    /// A MapReduce coordinator or worker
    #[command(hide = true)]
    Mapreduce(workload::mapreduce::Args),
    /// A store node. `cargo run` builds only this binary, so it cannot count on `shardkv`.
    #[command(hide = true)]
    Node {
        #[command(flatten)]
        node: NodeArgs,
        #[command(flatten)]
        under_test: UnderTest,
    },
}

fn dispatch(cli: Cli) -> Result<Exit> {
    match cli.command {
        None => run::main(cli.run),
        Some(Command::Check(args)) => check::main(args),
        Some(Command::Report { dir, json }) => {
            let folder = reports::RunFolder::open(&dir).blame_input()?;
            let results = run::conclude(&folder, false)?;
            run::print_summary(&folder, &results, json)?;
            Ok(results.verdict.into())
        }
        Some(Command::Mapreduce(args)) => workload::mapreduce::main(args).map(|()| Exit::Valid),
        Some(Command::Client(args)) => target::clients::main(args).map(|()| Exit::Valid),
        Some(Command::Together { lines }) => target::together(&lines).map(|()| Exit::Valid),
        Some(Command::Matrix(args)) => batch::matrix::main(args),
        Some(Command::Bench(args)) => bench::main(args),
        Some(Command::Bugs(args)) => batch::bugs::main(args),
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "shardquake", &mut script);
            exit::print(String::from_utf8(script)?.trim_end()).map(|()| Exit::Valid)
        }
        Some(Command::Node { node, under_test }) => system::harness::run_node(node, under_test).map(|()| Exit::Valid),
    }
}

fn main() -> ExitCode {
    // A panic anywhere, even in one task, must end the run, and not with a code that means a verdict.
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report_panic(panic);
        std::process::exit(Exit::Internal as i32);
    }));
    let exit = match Cli::try_parse() {
        Ok(cli) => dispatch(cli).unwrap_or_else(|error| {
            let _ = writeln!(std::io::stderr(), "error: {error:#}");
            Exit::of(&error)
        }),
        Err(error) => {
            let _ = error.print();
            if error.use_stderr() { Exit::BadInput } else { Exit::Valid }
        }
    };
    ExitCode::from(exit as u8)
}
