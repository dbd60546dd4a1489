//! Hands in jobs, and watches their output.

use super::jobs::{self, MAPS, REDUCES};
use super::{journal, rules};
use crate::{Answer, Driver, Load, Outcome, Request, Run, Seat, Setup, Workload};
use anyhow::Result;
use async_trait::async_trait;
use checker::Checker;
use checker::events::Observation;
use itertools::Itertools;
use serde_json::Value;
use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio::time::{Instant, sleep};

const WORKERS: usize = 4;
/// The process number of the harness's own reads and writes.
const INSPECTOR: usize = 0;

pub struct MapReduce;

impl Workload for MapReduce {
    fn name(&self) -> &str {
        "mapreduce"
    }

    fn load(&self, _: &Setup) -> Result<Load> {
        Ok(Load::Driven(Box::<Jobs>::default()))
    }

    fn checker(&self) -> Box<dyn Checker> {
        Box::new(rules::Rules)
    }

    fn functions(&self) -> Vec<String> {
        ["read", "write", "cas"].map(String::from).into()
    }

    fn model(&self) -> Option<String> {
        Some(self.name().into())
    }
}

/// How many jobs have been handed in, and how many of them have ended.
#[derive(Default)]
struct Jobs {
    begun: Cell<u32>,
    ended: Cell<u32>,
}

fn folder(run: &Run) -> PathBuf {
    run.site.data.join("jobs")
}

fn record(run: &Run, request: Request, perform: impl FnOnce() -> Value) {
    run.invoke(INSPECTOR, &request);
    run.complete(INSPECTOR, &request, Answer::ok(perform()));
}

impl Jobs {
    /// Each output file is a register that the sequential run writes once. Whatever is found in the
    /// published file, at any time, is a read of it. Returns whether the job ended.
    async fn watch_job(&self, run: &Run<'_>, give_up: impl Fn() -> bool) -> Result<bool> {
        let job = self.ended.get();
        let folder = &folder(run);
        let key = |part: u32| format!("output/job{job}/part-{part}");
        if self.begun.replace(job + 1) == job {
            for (part, text) in (0..).zip(jobs::hand_in(folder, job, run.site.settings.seed)?) {
                run.site.note(Observation::Output {
                    key: key(part),
                    job: format!("job{job}"),
                    task: format!("reduce-{part}"),
                    file: jobs::output_file(Path::new("data/jobs"), job, part).to_string_lossy().into(),
                });
                let summary = jobs::summary(Some(text.as_bytes()));
                record(run, Request::new("write", summary.clone()).on(key(part)), || summary.into());
            }
        }
        while !give_up() {
            let over = jobs::is_over(folder, job);
            for part in 0..REDUCES {
                let path = jobs::output_file(folder, job, part);
                if over || path.exists() {
                    record(run, Request::new("read", ()).on(key(part)), || {
                        jobs::summary(fs::read(path).ok().as_deref()).into()
                    });
                }
            }
            if over {
                self.ended.set(job + 1);
                return Ok(true);
            }
            sleep(Duration::from_millis(15)).await;
        }
        Ok(false)
    }

    /// Where the store keeps the state of every job and task so far.
    fn keys(&self) -> Vec<String> {
        let maps = (0..MAPS).map(|map| format!("map-{map}"));
        let reduces = (0..REDUCES).map(|reduce| format!("reduce-{reduce}"));
        let names = ["phase".into()].into_iter().chain(maps).chain(reduces);
        (0..self.ended.get()).cartesian_product(names).map(|(job, name)| format!("mapreduce/job{job}/{name}")).collect()
    }

    /// Returns the first key that could not be read.
    async fn read_every_key(&self, run: &Run<'_>, patience: Duration) -> Option<String> {
        let mut session = run.cluster.open(&Seat::new(run.cluster, INSPECTOR));
        for key in self.keys() {
            let request = Request::new("read", ()).on(&key);
            let deadline = Instant::now() + patience;
            while !matches!(run.call(INSPECTOR, &mut *session, &request).await, Outcome::Ok(_)) {
                if Instant::now() > deadline {
                    return Some(key);
                }
            }
        }
        None
    }
}

#[async_trait(?Send)]
impl Driver for Jobs {
    async fn start(&self, run: &Run) -> Result<()> {
        let journal = journal::listen(run.site.recorder.clone()).await?;
        let common = ["mapreduce".into(), run.site.data.clone().into_os_string(), folder(run).into()];
        let start = |name: &str, role: String| {
            run.cluster.start_guest(name, [&common[..], &[role.into(), format!("--name={name}").into()]].concat())
        };
        let coordinator = start("coordinator", format!("--journal={journal}"))?;
        (1..=WORKERS)
            .try_for_each(|number| start(&format!("w{number}"), format!("--coordinator={coordinator}")).map(drop))
    }

    async fn load(&self, run: &Run) -> Result<()> {
        while self.watch_job(run, || run.stop.is_set()).await? {}
        Ok(())
    }

    async fn finish(&self, run: &Run, patience: Duration) -> Result<Option<String>> {
        let deadline = Instant::now() + patience;
        if !self.watch_job(run, || Instant::now() > deadline).await? {
            return Ok(Some(format!("job {} had not finished", self.ended.get())));
        }
        loop {
            if let Some(key) = self.read_every_key(run, patience).await {
                return Ok(Some(format!("key {key} could not be read")));
            }
            if !run.cluster.rotate_leaders().await {
                return Ok(None);
            }
        }
    }
}
