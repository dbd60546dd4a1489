//! What this program does when the harness starts it again.

use crate::support::{own_program, terminal};
use crate::{bench, run, targets};
use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
pub enum Helper {
    /// A preset's client
    #[cfg(feature = "clients")]
    #[command(hide = true)]
    Client(targets::clients::Args),
    /// The client that a target file describes under `[client.http]`
    #[cfg(target_os = "linux")]
    #[command(hide = true)]
    HttpClient { description: String },
    /// Some of a benchmark's clients
    #[command(hide = true)]
    BenchClients,
    /// The simulator of a run with --simulate
    #[command(hide = true)]
    Simulator { seed: u64, folder: std::path::PathBuf, freeze_at_nanoseconds: Option<u64> },
    /// A node that is several commands
    #[command(hide = true)]
    Together { lines: String, container: Option<String> },
    /// Whether any of these addresses accepts a TCP connection
    #[command(hide = true)]
    Connect {
        #[arg(required = true)]
        addresses: Vec<std::net::SocketAddr>,
    },
    /// A MapReduce coordinator or worker
    #[cfg(feature = "store")]
    #[command(hide = true)]
    Mapreduce(targets::store::mapreduce::Args),
    /// A store node. `cargo run` builds only this binary, so it cannot count on `shardkv`.
    #[cfg(feature = "store")]
    #[command(hide = true)]
    Node {
        #[command(flatten)]
        node: system::NodeArgs,
        #[command(flatten)]
        under_test: system::UnderTest,
    },
}

impl Helper {
    pub fn run(self) -> Result<()> {
        match self {
            #[cfg(feature = "clients")]
            Helper::Client(args) => targets::clients::main(args),
            #[cfg(target_os = "linux")]
            Helper::HttpClient { description } => targets::serve_http(&description),
            Helper::BenchClients => bench::serve_as_clients(),
            Helper::Simulator { seed, folder, freeze_at_nanoseconds } => {
                run::serve_as_simulator(seed, folder, freeze_at_nanoseconds.map(std::time::Duration::from_nanos))
            }
            Helper::Together { lines, container } => targets::together(&lines, container.as_deref()),
            Helper::Connect { addresses } => targets::connect(&addresses),
            #[cfg(feature = "store")]
            Helper::Mapreduce(args) => targets::store::mapreduce::main(args),
            #[cfg(feature = "store")]
            Helper::Node { node, under_test } => system::run_node(node, under_test),
        }
    }
}

// A test binary's `main` would run tests, so there a helper takes over before it.
ctor::declarative::ctor! {
    #[ctor(unsafe)]
    fn become_helper() {
        if own_program::was_started_as_helper() && let Ok(helper) = Helper::try_parse() {
            let outcome = helper.run().inspect_err(|error| terminal::tell(format_args!("error: {error:#}")));
            std::process::exit(i32::from(outcome.is_err()));
        }
    }
}
