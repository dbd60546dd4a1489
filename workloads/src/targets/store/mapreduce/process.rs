//! The coordinator and the workers as the harness runs them: the same code as in `shardkv`, but
//! staying for job after job.

use super::jobs;
use crate::support::flags;
use anyhow::{Context, Result};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;
use system::instruments::{Bug, Journal};
use system::mapreduce::{Coordinator, JobArgs, Worker};

#[derive(clap::Args)]
pub struct Args {
    cluster: PathBuf,
    jobs: PathBuf,
    #[arg(long)]
    name: String,
    /// For a worker
    #[arg(long)]
    coordinator: Option<SocketAddr>,
    /// For the coordinator
    #[arg(long)]
    journal: Option<SocketAddr>,
    #[arg(long)]
    plant: Option<Bug>,
}

pub fn main(args: Args) -> Result<()> {
    system::process::start_logging();
    system::process::block_on(async {
        let socket = system::process::socket(([127, 0, 0, 1], 0).into(), true)?;
        if let Some(coordinator) = args.coordinator {
            // Slow enough for a job to outlast the task timeout several times over.
            let delay = Duration::from_millis(120);
            let worker = Worker { name: args.name, coordinator, patience: Duration::MAX, delay, bug: args.plant };
            return worker.run(&args.cluster, socket).await;
        }
        let journal = Journal::connect(args.journal.context("--journal")?).await?;
        let mut coordinator = Coordinator::start(&args.cluster, socket, journal, args.plant)?;
        for number in (0..).filter(|&number| !jobs::is_over(&args.jobs, number)) {
            let (input, output) = (jobs::input(&args.jobs, number), jobs::output(&args.jobs, number));
            while !input.exists() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            let line = format!("--reduces={} --task-timeout=400ms --max-failures=100 -o", jobs::REDUCES);
            let job: JobArgs = flags::parse(line.split(' ').map(PathBuf::from).chain([output, input]))?;
            coordinator.run(&job.plan()?.named(format!("job{number}")), &mut |_, _, _| {}).await?;
            std::fs::write(jobs::end_mark(&args.jobs, number), "")?;
        }
        Ok(())
    })
}
