//! One target's turn: a fresh cluster, measured with each number of clients. No other target runs
//! meanwhile, since even an idle one takes processor time.

use super::args::{Args, Contender, Fault};
use super::load::{Load, store_all};
use super::outages::Outages;
use super::usage::Usage;
use crate::site::Purpose;
use crate::{Cluster, Seat, Site};
use anyhow::{Context, Result, bail};
use nemesis::Stop;
use reports::{Interval, Measurement, Settings};
use std::path::PathBuf;
use std::time::{Duration, Instant};

pub struct Turn<'a> {
    pub args: &'a Args,
    pub contender: &'a Contender,
    pub data: PathBuf,
    pub logs: PathBuf,
    /// The start of the whole benchmark.
    pub started: Instant,
    pub stop: &'a Stop,
}

impl Turn<'_> {
    /// Adds to each of the measurements, which are of one target.
    pub fn take(&self, sweep: &mut [Measurement]) -> Result<()> {
        let work = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            tokio::task::LocalSet::new().block_on(&runtime, self.start_and_measure(sweep))
        };
        // A target may move its thread to another network.
        let outcome = std::thread::scope(|scope| scope.spawn(work).join().expect("a panic ends the process"));
        if self.data.exists() {
            std::fs::remove_dir_all(&self.data).with_context(|| format!("cannot remove {}", self.data.display()))?;
        }
        outcome
    }

    async fn start_and_measure(&self, sweep: &mut [Measurement]) -> Result<()> {
        let Contender { target, faults, .. } = self.contender;
        let name = target.name();
        let purpose = if faults.is_empty() { Purpose::Speed } else { Purpose::Recovery };
        let settings = Settings { workload: "append".into(), ..self.args.shape().settings() };
        let site = Site::new(settings, purpose, &self.data, &self.logs, &self.logs.join("events.jsonl"), self.started)?;
        let steps = async {
            let cluster = target.start(&site).await?;
            let outages = Outages { args: self.args, site: &site, cluster: &*cluster, contender: self.contender };
            let load = Load::new(self.args, |key| !(faults.contains(&Fault::Move) && outages.moves(key)));
            if self.args.share_of_reads() > 0.0 {
                store_all(&*cluster, load.keys(), load.value()).await?;
            }
            outages.prepare().await?;
            for measured in sweep {
                tokio::select! {
                    outcome = self.measure(&site, &*cluster, &load, &outages, measured) => outcome?,
                    () = cluster.watch(), if !faults.is_empty() => bail!("the target is no longer watched"),
                }
            }
            anyhow::Ok(())
        };
        let outcome = tokio::select! { outcome = steps => outcome, () = self.stop.wait() => Ok(()) };
        site.processes.retire_all();
        if let Some(crash) = site.processes.crashes().pop() {
            bail!("{name}'s node {} ended unasked, with {}", crash.node, crash.cause);
        }
        outcome
    }

    async fn measure(
        &self,
        site: &Site,
        cluster: &dyn Cluster,
        load: &Load,
        outages: &Outages<'_>,
        measured: &mut Measurement,
    ) -> Result<()> {
        let mut sessions: Vec<_> =
            (0..measured.concurrency).map(|number| cluster.open(&Seat::new(cluster, number))).collect();
        futures_util::future::join_all(sessions.iter_mut().map(|session| session.get_ready())).await;
        load.run(&mut sessions, tokio::time::sleep(self.args.warmup)).await;
        load.collect(&mut Measurement::new("", 0));

        let end = Instant::now() + self.args.time_limit / self.args.rounds();
        // Faults replace processes, whose use of the processor would be missed.
        let usage = Usage::of(site, cluster).filter(|_| !site.has_faults());
        let mut since = Instant::now();
        let mut cpu = usage.as_ref().and_then(Usage::cpu);
        let mut close_interval = |measured: &mut Measurement| {
            let latency = load.collect(measured);
            let began = std::mem::replace(&mut since, Instant::now());
            let node_memory = usage.as_ref().and_then(Usage::largest_node);
            measured.intervals.push(Interval {
                start: began - self.started,
                length: since - began,
                latency,
                node_memory,
            });
            let before = std::mem::replace(&mut cpu, usage.as_ref().and_then(Usage::cpu));
            if let Some((before, now)) = before.zip(cpu) {
                let total = measured.cpu.get_or_insert_default();
                *total = (total.0 + (now.0 - before.0), total.1 + (now.1 - before.1));
            }
        };
        let timed = load.run(&mut sessions, outages.cause_until(end, load));
        let every_second = async {
            loop {
                tokio::time::sleep(Duration::from_secs(1)).await;
                close_interval(measured);
            }
        };
        let found = tokio::select! { biased; found = timed => found, never = every_second => never };
        close_interval(measured);
        measured.outages.extend(found?);
        Ok(())
    }
}
