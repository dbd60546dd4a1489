//! Running MapReduce jobs.

use super::globals::Globals;
use super::local::LocalCluster;
use crate::cluster::{Cluster, Shape};
use crate::instruments::Journal;
use crate::mapreduce::{Coordinator, Job, JobArgs, Worker};
use crate::process;
use anyhow::{Result, bail, ensure};
use futures_util::future::try_join_all;
use indicatif::{ProgressBar, ProgressStyle};
use std::net::{SocketAddr, UdpSocket};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

const DEFAULT_ADDRESS: &str = "127.0.0.1:7399";

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Run a whole job on this machine, with a store of its own
    #[command(
        after_help = "Examples:\n  shardkv mapreduce local books/ -o counts\n  shardkv mapreduce local access.log -o hits --map 'cut -d\" \" -f1' --reduce 'uniq -c'"
    )]
    Local {
        #[command(flatten)]
        job: JobArgs,
        /// Worker processes [default: one for each core]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
        workers: Option<u16>,
    },
    /// Hand out one job's tasks; the same command carries an interrupted job on
    Coordinator {
        #[command(flatten)]
        job: JobArgs,
        /// Where workers reach it
        #[arg(long, value_name = "ADDRESS", default_value = DEFAULT_ADDRESS)]
        listen: SocketAddr,
    },
    /// Run tasks until the job ends
    Worker {
        /// Where the coordinator listens
        #[arg(long, value_name = "ADDRESS", default_value = DEFAULT_ADDRESS)]
        coordinator: SocketAddr,
        /// Exit if the coordinator is unreachable for this long
        #[arg(long, value_name = "T", default_value = "30s", value_parser = crate::timing::parse_duration)]
        patience: Duration,
    },
}

impl Command {
    pub async fn run(self, globals: &Globals) -> Result<()> {
        let stop = process::stop_signal()?;
        let work = async {
            match self {
                Self::Local { job, workers } => {
                    run_locally(job, workers.map_or(std::thread::available_parallelism()?.get(), usize::from)).await
                }
                Self::Coordinator { job, listen } => {
                    let job = job.plan()?;
                    process::start_logging();
                    coordinate(&globals.cluster, process::socket(listen, false)?, &job, &mut |_, _, _| {}).await?;
                    println!("{job}");
                    Ok(())
                }
                Self::Worker { coordinator, patience } => {
                    process::start_logging();
                    let name = format!("{:08x}", rand::random::<u32>());
                    let worker = Worker { name, coordinator, patience, delay: Duration::ZERO, bug: None };
                    worker.run(&globals.cluster, process::any_socket(coordinator.is_ipv6())?).await
                }
            }
        };
        tokio::select! {
            outcome = work => outcome,
            () = stop => bail!("interrupted"),
        }
    }
}

async fn coordinate(
    cluster: &Path,
    socket: UdpSocket,
    job: &Job,
    progress: &mut dyn FnMut(&str, usize, usize),
) -> Result<()> {
    let mut coordinator = Coordinator::start(cluster, socket, Journal::default(), None)?;
    let outcome = coordinator.run(job, progress).await;
    coordinator.dismiss().await;
    outcome
}

async fn run_locally(args: JobArgs, workers: usize) -> Result<()> {
    let job = args.plan()?;
    job.require_empty_output()?;
    let folder = tempfile::tempdir()?;
    let nodes = Shape { groups: 1, replicas: 1, observers: 0, shards: 1 }.on_free_ports()?;
    Cluster::create(folder.path(), 1, Cluster::SNAPSHOT_AFTER_BYTES, &nodes, Default::default())?;
    let store = LocalCluster::start(folder.path()).await?;
    let socket = UdpSocket::bind("127.0.0.1:0")?;
    let address = socket.local_addr()?.to_string();
    // A worker that dies is replaced. The coordinator bounds how often a task can kill one.
    let keep_a_worker = async || {
        let mut command = tokio::process::Command::new(std::env::current_exe()?);
        command.args(["mapreduce", "worker", "--coordinator", &address, "--cluster"]).arg(folder.path());
        command.stdin(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true);
        let code = loop {
            if let Some(code) = command.status().await?.code() {
                break code;
            }
        };
        ensure!(code == 0, "a worker exited with code {code}");
        std::future::pending::<Result<()>>().await
    };
    let bar =
        ProgressBar::new(0).with_style(ProgressStyle::with_template("{msg:9} {bar:40} {pos}/{len} tasks, {elapsed}")?);
    let mut progress = |phase: &str, done: usize, all: usize| {
        bar.set_message(phase.to_owned());
        bar.set_length(all as u64);
        bar.set_position(done as u64);
    };
    let outcome = tokio::select! {
        outcome = coordinate(folder.path(), socket, &job, &mut progress) => outcome,
        Err(error) = try_join_all((0..workers).map(|_| keep_a_worker())) => Err(error),
    };
    bar.finish_and_clear();
    store.stop().await;
    if outcome.is_err() {
        // This job's store is gone, so nothing could carry it on.
        job.discard_work();
    }
    outcome.map(|()| println!("{job}"))
}
