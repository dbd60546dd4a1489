//! Hands out tasks. Its table is only a cache: every change is a `cas` on the store.

use super::job::{Job, part_file, work_folder};
use super::messages::{Assignment, Attempt, Instruction, TaskId, TaskRequest};
use super::task_store::TaskStore;
use super::tasks::{Phase, TaskState, Tasks};
use crate::Client;
use crate::cluster::ClusterFile;
use crate::instruments::{Bug, Journal};
use crate::rpc::{Credentials, Endpoint, PeerCertificate, Service};
use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::net::UdpSocket;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout, timeout_at};

type PendingRequest = (TaskRequest, oneshot::Sender<Instruction>);

struct WorkerService(mpsc::Sender<PendingRequest>);

impl Service for WorkerService {
    type Request = TaskRequest;
    type Reply = Instruction;
    type Caller = ();

    fn identify(&self, _: PeerCertificate) {}

    /// Answers within a second even if the store is down, so that workers know that we are alive.
    async fn answer(&self, (): &(), request: TaskRequest) -> Instruction {
        let (reply, instruction) = oneshot::channel();
        let _ = self.0.try_send((request, reply));
        timeout(Duration::from_secs(1), instruction).await.ok().and_then(Result::ok).unwrap_or(Instruction::AskAgain)
    }
}

/// Runs jobs, one at a time.
pub struct Coordinator {
    store: TaskStore,
    requests: mpsc::Receiver<PendingRequest>,
    /// The workers that have yet to be told to exit.
    workers: BTreeSet<String>,
    bug: Option<Bug>,
}

impl Coordinator {
    /// Listens for workers on `socket`, and reaches the store from it too.
    pub fn start(cluster: &Path, socket: UdpSocket, journal: Journal, bug: Option<Bug>) -> Result<Coordinator> {
        let credentials = Credentials::load(cluster, "coordinator")?;
        let cluster = ClusterFile::load(cluster)?;
        let endpoint = Endpoint::server(socket, &credentials, cluster.timing)?;
        let client = Client::on_endpoint(&cluster, endpoint.clone(), bug);
        let (sender, requests) = mpsc::channel(1024);
        tokio::spawn(async move { endpoint.serve(Arc::new(WorkerService(sender))).await });
        Ok(Coordinator { store: TaskStore { client, journal }, requests, workers: BTreeSet::new(), bug })
    }

    /// Starts the job, or carries it on, and returns when its output is final.
    pub async fn run(&mut self, job: &Job, progress: &mut dyn FnMut(&str, usize, usize)) -> Result<()> {
        let tasks = Tasks::new(job.splits.len() as u32, job.reduces);
        let mut run = Running { coordinator: self, job, tasks, timers: BTreeSet::new(), failures: BTreeMap::new() };
        run.recover().await?;
        while run.tasks.phase != Phase::Done {
            let (done, all) = run.tasks.progress();
            progress(run.tasks.phase.name(), done, all);
            if let Some(next) = run.tasks.next_phase() {
                run.enter(Some(run.tasks.phase), next).await?;
                continue;
            }
            let wake = run.timers.first().map_or(Instant::now() + Duration::from_secs(60), |&(due, ..)| due);
            if let Ok(Some(request)) = timeout_at(wake, run.coordinator.requests.recv()).await {
                run.answer(request).await?;
            }
            run.expire().await?;
        }
        job.discard_work();
        if let Some(lost) = (0..job.reduces).map(|reduce| part_file(&job.output, reduce)).find(|part| !part.exists()) {
            bail!("the job is done, but {} is gone; choose another output folder", lost.display());
        }
        Ok(())
    }

    /// Tells the workers to exit. Those that miss it exit when they cannot reach us.
    pub async fn dismiss(mut self) {
        let latest = Instant::now() + Duration::from_secs(2);
        let mut deadline = Instant::now() + Duration::from_millis(500);
        while let Ok(Some((request, reply))) =
            timeout_at(if self.workers.is_empty() { deadline } else { latest }, self.requests.recv()).await
        {
            self.workers.remove(&request.worker);
            let _ = reply.send(Instruction::Exit);
            deadline = latest.min(Instant::now() + Duration::from_millis(200));
        }
    }
}

struct Running<'a> {
    coordinator: &'a mut Coordinator,
    job: &'a Job,
    tasks: Tasks,
    timers: BTreeSet<(Instant, TaskId, u32)>,
    /// The attempts that each task has reported as failed.
    failures: BTreeMap<TaskId, BTreeSet<u32>>,
}

impl Running<'_> {
    fn key(&self, of: impl std::fmt::Display) -> String {
        format!("mapreduce/{}/{of}", self.job.name)
    }

    async fn recover(&mut self) -> Result<()> {
        let (key, output) = (self.key("phase"), &self.job.output);
        let stored = self.coordinator.store.read(&key).await?;
        let was_ours = self.job.claim_output()?;
        let Some(stored) = stored else {
            while self.enter(None, Phase::Mapping).await?.is_none() {}
            return self.make_folder();
        };
        self.tasks.phase = Phase::named(&stored).with_context(|| format!("{key} holds {stored:?}"))?;
        for id in self.tasks.states.keys().copied().collect::<Vec<_>>() {
            let stored = self.coordinator.store.read(&self.key(id)).await?;
            self.learn(id, stored)?;
        }
        let begun = self.tasks.states.values().any(|state| matches!(state, TaskState::Done(_)));
        if begun && !was_ours {
            self.job.release_output();
            let output = output.display();
            bail!("the store says that this job has run, but {output} is empty; choose another output folder");
        }
        if self.tasks.phase == Phase::Done { Ok(()) } else { self.make_folder() }
    }

    fn make_folder(&self) -> Result<()> {
        fs::create_dir_all(work_folder(&self.job.output))
            .with_context(|| format!("cannot create {}", self.job.output.display()))
    }

    async fn enter(&mut self, from: Option<Phase>, to: Phase) -> Result<Option<Phase>> {
        let from = from.map(|phase| phase.name().into());
        let stored = self.coordinator.store.swap(&self.key("phase"), from, to.name().into()).await?;
        Ok(stored.as_deref().and_then(Phase::named).inspect(|&phase| self.tasks.phase = phase))
    }

    /// Whoever set a task running, it gets a timer.
    fn learn(&mut self, id: TaskId, stored: Option<String>) -> Result<()> {
        let state =
            TaskState::from_stored(stored.as_deref()).with_context(|| format!("{} holds {stored:?}", self.key(id)))?;
        if let TaskState::Running(attempt) = state {
            self.timers.insert((Instant::now() + self.job.task_timeout, id, attempt));
        }
        self.tasks.states.insert(id, state);
        Ok(())
    }

    /// Returns whether the task is now in that state.
    async fn change(&mut self, id: TaskId, to: TaskState) -> Result<bool> {
        let new = to.stored().expect("no task goes back to untried");
        let stored = self.coordinator.store.swap(&self.key(id), self.tasks.states[&id].stored(), new).await?;
        self.learn(id, stored)?;
        Ok(self.tasks.states[&id] == to)
    }

    async fn expire(&mut self) -> Result<()> {
        while let Some(&(_, id, attempt)) = self.timers.first().filter(|(due, ..)| *due <= Instant::now()) {
            self.timers.pop_first();
            let state = self.tasks.states[&id];
            let overwrites =
                self.coordinator.bug == Some(Bug::TimeoutOverwritesDone) && state == TaskState::Done(attempt);
            if let Some(pending) = state.on_abandoning(attempt).or(overwrites.then_some(TaskState::Pending(attempt))) {
                tracing::warn!(task = %id, attempt, "timed out");
                self.change(id, pending).await?;
            }
        }
        Ok(())
    }

    async fn answer(&mut self, (TaskRequest { worker, finished }, reply): PendingRequest) -> Result<()> {
        self.coordinator.workers.insert(worker.clone());
        let is_ours = |attempt: &Attempt| attempt.job == self.job.name && self.tasks.states.contains_key(&attempt.task);
        if let Some((attempt, outcome)) = finished.filter(|(attempt, _)| is_ours(attempt)) {
            let outcome = self.record_outcome(attempt, outcome).await?;
            self.coordinator.store.note("attempt-end", json!({"worker": worker, "outcome": outcome})).await?;
        }
        let mut instruction = Instruction::Wait;
        if let Some((task, number)) = self.tasks.next().filter(|_| !reply.is_closed()) {
            ensure!(number <= 10 * self.job.max_failures, "{task} was tried {} times and never finished", number - 1);
            if self.change(task, TaskState::Running(number)).await? {
                let note = json!({"worker": worker, "job": self.job.name, "task": task.to_string(), "attempt": number});
                self.coordinator.store.note("attempt", note).await?;
                instruction = Instruction::Run(Box::new(self.assignment(task, number)));
            }
        }
        // If the worker has stopped listening, the task's timer brings it back.
        let _ = reply.send(instruction);
        Ok(())
    }

    fn assignment(&self, task: TaskId, number: u32) -> Assignment {
        let Job { name, program, splits, reduces, output, .. } = self.job;
        let split = if let TaskId::Map(map) = task { splits.get(map as usize).cloned() } else { None };
        let (attempt, maps) = (Attempt { job: name.clone(), task, number }, splits.len() as u32);
        Assignment { attempt, program: program.clone(), split, maps, reduces: *reduces, output: output.clone() }
    }

    async fn record_outcome(&mut self, attempt: Attempt, outcome: Result<(), String>) -> Result<&'static str> {
        let Attempt { task, number, .. } = attempt;
        if matches!(self.tasks.states[&task], TaskState::Done(_)) {
            return Ok("too late");
        }
        let Err(error) = outcome else {
            while let Some(done) = self.tasks.states[&task].on_completion() {
                self.change(task, done).await?;
            }
            tracing::info!(%task, attempt = number, "done");
            return Ok("accepted");
        };
        tracing::warn!(%task, attempt = number, error, "failed");
        if let Some(pending) = self.tasks.states[&task].on_abandoning(number) {
            self.change(task, pending).await?;
        }
        let failures = self.failures.entry(task).or_default();
        if failures.insert(number) && failures.len() >= self.job.max_failures as usize {
            bail!("{task} failed {} times, the last with: {error}", failures.len());
        }
        Ok("failed")
    }
}
