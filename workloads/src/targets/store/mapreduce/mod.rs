//! Word counts, one job after another, while faults hit the workers, the coordinator and the store.

mod jobs;
mod journal;
mod process;
mod rules;

pub use process::{Args, main};

use super::{Kind, Workload};
use crate::recorder::{Outcome, Request, Source};
use crate::run::Run;
use anyhow::{Context, Result};
use futures_util::future::LocalBoxFuture;
use jobs::{MAPS, REDUCES};
use std::cell::{Cell, OnceCell};
use std::fs;
use std::path::PathBuf;
use std::time::Duration;
use tokio::time::{Instant, sleep};

pub const KIND: Kind = Kind {
    name: "mapreduce",
    model: "mapreduce",
    check: Some(rules::check),
    functions: &["read", "write", "cas"],
    reconfigures: false,
    make: |_| Box::<MapReduce>::default(),
};

const WORKERS: usize = 4;
/// The process number of the harness's own reads and writes.
const INSPECTOR: usize = 0;

#[derive(Default)]
struct MapReduce {
    folder: OnceCell<PathBuf>,
    /// How many jobs have been handed in, and how many of them have ended.
    begun: Cell<u32>,
    ended: Cell<u32>,
}

fn record(run: &Run, request: Request, perform: impl FnOnce() -> serde_json::Value) {
    run.site.recorder.invoke(INSPECTOR, &request);
    run.site.recorder.complete(INSPECTOR, &request, &Outcome::Ok(perform()), &Source::default());
}

impl MapReduce {
    async fn launch(&self, run: &Run<'_>) -> Result<()> {
        let folder = self.folder.get_or_init(|| run.site.data.join("jobs"));
        let journal = journal::listen(run.site.recorder.clone()).await?;
        let common = ["mapreduce".into(), run.site.data.clone().into_os_string(), folder.into()];
        let start = |name: &str, role: [String; 2]| {
            run.cluster.start_guest(name, [&common[..], &role.map(Into::into)].concat())
        };
        let coordinator = start("coordinator", [format!("--journal={journal}"), "--name=coordinator".into()])?;
        (1..=WORKERS).try_for_each(|number| {
            start(&format!("w{number}"), [format!("--coordinator={coordinator}"), format!("--name=w{number}")])
                .map(drop)
        })
    }

    /// Each output file is a register that the sequential run writes once. Whatever is found in the
    /// published file, at any time, is a read of it.
    async fn watch_job(&self, run: &Run<'_>, give_up: impl Fn() -> bool) -> Result<bool> {
        let (job, folder) = (self.ended.get(), self.folder.get().context("the workers have not been started")?);
        let key = |part: u32| Some(format!("output/job{job}/part-{part}"));
        if self.begun.replace(job + 1) == job {
            let expected = jobs::hand_in(folder, job, run.settings.seed)?;
            for (part, text) in (0..).zip(expected) {
                let summary = jobs::summary(Some(text.as_bytes()));
                record(run, Request::new("write", key(part), summary.clone()), || summary.into());
            }
        }
        while !give_up() {
            let over = jobs::is_over(folder, job);
            for part in 0..REDUCES {
                let path = jobs::output(folder, job).join(format!("part-{part:05}"));
                if over || path.exists() {
                    record(run, Request::new("read", key(part), ()), || {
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
}

impl Workload for MapReduce {
    fn prepare<'a>(&'a self, run: &'a Run, _: Instant) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(async move { if self.folder.get().is_none() { self.launch(run).await } else { Ok(()) } })
    }

    fn load<'a>(&'a self, run: &'a Run) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(async move {
            while self.watch_job(run, || run.stop.is_set()).await? {}
            Ok(())
        })
    }

    fn finish<'a>(&'a self, run: &'a Run, deadline: Instant) -> LocalBoxFuture<'a, Result<Result<(), String>>> {
        Box::pin(async move {
            if !self.watch_job(run, || Instant::now() > deadline).await? {
                return Ok(Err(format!("job {} had not finished", self.ended.get())));
            }
            let tasks = || {
                (0..MAPS).map(|map| format!("map-{map}")).chain((0..REDUCES).map(|reduce| format!("reduce-{reduce}")))
            };
            let mut session = run.cluster.open(INSPECTOR, false);
            for key in (0..self.ended.get()).flat_map(|job| {
                ["phase".into()].into_iter().chain(tasks()).map(move |name| format!("mapreduce/job{job}/{name}"))
            }) {
                let (request, deadline) =
                    (Request::new("read", Some(key.clone()), ()), Instant::now() + Duration::from_secs(30));
                loop {
                    run.site.recorder.invoke(INSPECTOR, &request);
                    let (outcome, source) = session.call(&request).await;
                    run.site.recorder.complete(INSPECTOR, &request, &outcome, &source);
                    match outcome {
                        Outcome::Ok(_) => break,
                        _ if Instant::now() > deadline => return Ok(Err(format!("key {key} could not be read"))),
                        _ => {}
                    }
                }
            }
            Ok(Ok(()))
        })
    }
}
