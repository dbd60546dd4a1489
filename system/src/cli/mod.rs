//! The `shardkv` command.

mod globals;
mod keys;
mod local;
mod mapreduce;
mod members;
mod setup;
mod shards;

use crate::node::{NodeArgs, UnderTest, run_node};
use crate::process::block_on;
use crate::{Error, WatchError};
use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use globals::Globals;
use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

const EXAMPLES: &str = "\
Examples:
  shardkv local              run a cluster on this machine, in ./cluster; then, in another terminal:
  shardkv put greeting hello
  shardkv get greeting
  shardkv watch greeting     print each change to it
  shardkv move 4 2           give shard 4 to group 2
  shardkv status

Exit codes: 0 done, 1 no (a missing key, a cas that did not match), 2 refused or failed,
3 timed out and certainly not done, 4 timed out with the outcome unknown, 5 a watch's events were compacted.";

/// A sharded, Raft-replicated key/value store
#[derive(Parser)]
#[command(name = "shardkv", version, after_help = EXAMPLES)]
struct Cli {
    #[command(flatten)]
    globals: Globals,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Setup(setup::Command),
    /// Run one node until SIGTERM
    Node(NodeArgs),
    #[command(flatten)]
    Keys(keys::Command),
    #[command(flatten)]
    Shards(shards::Command),
    /// Change the members of a group or of the controller
    #[command(subcommand)]
    Member(members::Command),
    /// Run MapReduce jobs that keep their state in the store
    #[command(subcommand)]
    Mapreduce(mapreduce::Command),
    /// Print a script that completes commands in your shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// Runs the `shardkv` command.
pub fn shardkv() -> ExitCode {
    let is_broken_pipe = |error: &io::Error| error.kind() == ErrorKind::BrokenPipe;
    match run(Cli::parse()) {
        Ok(yes) => ExitCode::from(u8::from(!yes)),
        Err(error) if error.downcast_ref().is_some_and(is_broken_pipe) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(match (error.downcast_ref::<Error>(), error.downcast_ref::<WatchError>()) {
                (Some(Error::NotDone(_)), _) | (_, Some(WatchError::Store(Error::NotDone(_)))) => 3,
                (Some(Error::Unknown(_)), _) => 4,
                (_, Some(WatchError::Compacted { .. })) => 5,
                _ => 2,
            })
        }
    }
}

/// Returns false for a plain "no".
fn run(Cli { globals, command }: Cli) -> Result<bool> {
    match command {
        Command::Setup(command) => block_on(command.run(&globals))?,
        Command::Node(args) => run_node(args, UnderTest::default())?,
        Command::Keys(command) => return block_on(command.run(&globals)),
        Command::Shards(command) => block_on(command.run(&globals))?,
        Command::Member(command) => block_on(command.run(&globals))?,
        Command::Mapreduce(command) => block_on(command.run(&globals))?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "shardkv", &mut script);
            io::stdout().write_all(&script)?;
        }
    }
    Ok(true)
}
