//! Asks for tasks, runs them, and publishes their output.

use super::job::{map_file, part_file, work_folder};
use super::messages::{Assignment, Instruction, TaskId, TaskRequest};
use super::{functions, shuffle};
use crate::cluster::ClusterFile;
use crate::instruments::Bug;
use crate::rpc::{Credentials, Endpoint, Identity, Peer};
use anyhow::{Context, Result, bail};
use std::fs::File;
use std::io::ErrorKind;
use std::net::{SocketAddr, UdpSocket};
use std::path::Path;
use std::time::{Duration, Instant};

/// A worker's settings.
pub struct Worker {
    /// For logs and reports.
    pub name: String,
    /// Where the coordinator listens.
    pub coordinator: SocketAddr,
    /// How long the coordinator may stay unreachable.
    pub patience: Duration,
    /// Under test, each task takes this much longer, so that faults can land inside one.
    pub delay: Duration,
    /// A deliberate mistake.
    pub bug: Option<Bug>,
}

impl Worker {
    /// Works until it is told to exit.
    pub async fn run(&self, cluster: &Path, socket: UdpSocket) -> Result<()> {
        let endpoint =
            Endpoint::client(socket, &Credentials::load(cluster, "client")?, ClusterFile::load(cluster)?.timing)?;
        let coordinator = Peer { identity: Identity::Coordinator, address: self.coordinator };
        let (mut request, mut heard) = (TaskRequest { worker: self.name.clone(), finished: None }, Instant::now());
        loop {
            match endpoint.call(coordinator, &request, endpoint.timing.allow(Duration::from_secs(2), 4)).await {
                Ok(Instruction::Exit) => return Ok(()),
                Ok(Instruction::Run(assignment)) => {
                    let (attempt, delay, bug) = (assignment.attempt.clone(), self.delay, self.bug);
                    tracing::info!(job = attempt.job, task = %attempt.task, attempt = attempt.number, "running");
                    let outcome = tokio::task::spawn_blocking(move || perform(&assignment, delay, bug)).await?;
                    (request.finished, heard) =
                        (Some((attempt, outcome.map_err(|error| format!("{error:#}")))), Instant::now());
                    continue;
                }
                Ok(Instruction::Wait) => (request.finished, heard) = (None, Instant::now()),
                Ok(Instruction::AskAgain) => heard = Instant::now(),
                Err(_) if heard.elapsed() < self.patience => {}
                Err(error) => bail!("the coordinator has been unreachable for {:?}: {error}", self.patience),
            }
            tokio::time::sleep(Duration::from_millis(40)).await;
        }
    }
}

fn perform(assignment: &Assignment, delay: Duration, bug: Option<Bug>) -> Result<()> {
    let Assignment { attempt, program, split, maps, reduces, output } = assignment;
    let fill = |file: &File| {
        std::thread::sleep(delay);
        if let TaskId::Reduce(reduce) = attempt.task {
            let mut lines = shuffle::merge((0..*maps).map(|map| map_file(output, map)).collect(), reduce)?;
            return functions::reduce(program, attempt, &mut lines, file);
        }
        let split = split.as_ref().context("a map task needs input")?;
        shuffle::write(&functions::map(program, attempt, split)?, *reduces, file)
    };
    let path = match attempt.task {
        TaskId::Map(map) => map_file(output, map),
        TaskId::Reduce(reduce) => part_file(output, reduce),
    };
    if bug == Some(Bug::PartialOutput) {
        return fill(&File::create(path)?);
    }
    let readable = std::os::unix::fs::PermissionsExt::from_mode(0o666);
    let draft = tempfile::Builder::new().permissions(readable).tempfile_in(work_folder(output))?;
    fill(draft.as_file())?;
    draft.as_file().sync_all()?;
    // The first whole file stays, so what has been published never changes, even if a command's
    // output differs from one attempt to the next.
    match draft.persist_noclobber(&path) {
        Err(refused) if refused.error.kind() != ErrorKind::AlreadyExists => {
            Err(refused.error).with_context(|| format!("cannot publish {}", path.display()))
        }
        _ => Ok(crate::storage::sync_parent(&path)?),
    }
}
