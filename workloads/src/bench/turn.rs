//! One target's turn: a fresh cluster, measured with each number of clients. No other target runs
//! meanwhile, since even an idle one takes processor time.

use super::args::{Args, BenchTarget, Fault, Supervision};
use super::load::{Load, store_all};
use super::outages::Outages;
use super::processes::{ClientProcesses, Command};
use super::usage::Usage;
use crate::api::{Endpoint, Purpose};
use crate::support::error::OrBadInput;
use crate::{Seat, Site};
use anyhow::{Context, Result, bail};
use itertools::Itertools;
use nemesis::{Ability, Sites, Stop};
use reports::{Interval, Measurement, Round, Settings};
use std::path::PathBuf;
use std::time::{Duration, Instant};

pub struct Turn<'a> {
    pub args: &'a Args,
    pub benched: &'a BenchTarget,
    pub data: PathBuf,
    pub logs: PathBuf,
    /// The start of the whole benchmark.
    pub started: Instant,
    pub stop: &'a Stop,
    /// The round's number, from 1.
    pub round: u32,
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
        crate::run::remove_folder(&self.data).and(outcome)
    }

    async fn start_and_measure(&self, sweep: &mut [Measurement]) -> Result<()> {
        let BenchTarget { target, faults, supervision, .. } = self.benched;
        let name = target.name();
        let purpose = if faults.is_empty() { Purpose::Speed } else { Purpose::Recovery };
        let settings = Settings { workload: "append".into(), ..Settings::default() };
        let mut site =
            Site::new(settings, purpose, &self.data, &self.logs, &self.logs.join("events.jsonl"), self.started)?;
        site.knobs = self.args.knobs();
        site.sites = supervision.map(|_| Sites::default());
        site.needs.extend((*supervision == Some(Supervision::Power)).then_some(Ability::Power));
        let steps = async {
            let cluster = target.start(&site).await?;
            let outages = Outages { args: self.args, site: &site, cluster: &*cluster, benched: self.benched };
            let moves = |key: &str| faults.contains(&Fault::Move) && outages.moves(key);
            let load = Load::new(self.args.load_spec(), moves);
            if self.args.share_of_reads() > 0.0 {
                store_all(&*cluster, load.keys.iter().cloned(), &load.value).await?;
            }
            outages.prepare().await?;
            for measured in sweep {
                tokio::select! {
                    outcome = self.measure(&load, &outages, measured) => outcome?,
                    () = cluster.watch(), if !faults.is_empty() => bail!("the target is no longer watched"),
                }
            }
            anyhow::Ok(())
        };
        let bound_logs = async {
            loop {
                tokio::time::sleep(Duration::from_millis(250)).await;
                site.processes.bound_logs(false);
            }
        };
        let outcome =
            tokio::select! { outcome = steps => outcome, () = self.stop.wait() => Ok(()), never = bound_logs => never };
        site.processes.retire_all();
        if let Some(crash) = site.processes.crashes().pop() {
            bail!("{name}'s node {} ended unasked, with {}", crash.node, crash.cause);
        }
        outcome.and(site.ensure_no_harness_failure())
    }

    async fn measure(&self, load: &Load, outages: &Outages<'_>, measured: &mut Measurement) -> Result<()> {
        let &Outages { site, cluster, .. } = outages;
        let (clients, count) = (measured.concurrency, measured.processes);
        let endpoint = if count > 1 { cluster.endpoint() } else { Some(Endpoint::Needless) };
        let endpoint = endpoint.with_context(|| format!("{} cannot take --client-processes", measured.target));
        // Either the sessions are here, or they are in the processes.
        let (here, mut processes) = match endpoint.or_bad_input()? {
            Endpoint::Needless => (clients, ClientProcesses::default()),
            Endpoint::Shared(at) => (0, ClientProcesses::start(&at, self.args.load_spec(), clients, count).await?),
        };
        let mut sessions: Vec<_> = (0..here).map(|number| cluster.open(&Seat::new(cluster, number))).collect();
        futures_util::future::join_all(sessions.iter_mut().map(|session| session.get_ready())).await;
        load.run(&mut sessions, tokio::time::sleep(self.args.warmup)).await;
        load.samples.take();
        processes.ask(Command::Restart).await?;

        measured.nodes = cluster.nodes().len();
        let groups = cluster.nodes().into_iter().map(|node| node.group).sorted().dedup_with_count();
        let name = |group| cluster.group_name(group).unwrap_or_else(|| format!("group {group}"));
        measured.groups = groups.map(|(count, group)| (name(group), count)).collect();
        measured.rounds.push(Round { number: self.round, ok: 0, length: Duration::ZERO });
        // Faults replace processes, whose use of the processor would be missed.
        let usage = Usage::of(site, cluster, &processes.ids()).filter(|_| !site.has_faults());
        let cpu = usage.as_ref().and_then(Usage::cpu);
        let mut meter = Meter { started: self.started, since: Instant::now(), usage, cpu, load, processes, measured };
        let end = Instant::now() + self.args.time_limit / self.args.rounds();
        let ended = Stop::default();
        let timed = async {
            let found = load.run(&mut sessions, outages.cause_until(end, load)).await;
            ended.now();
            found
        };
        let every_second = async {
            while ended.until((meter.since + Duration::from_secs(1)).into()).await {
                meter.close_interval(Command::Report).await?;
            }
            meter.close_interval(Command::Finish).await
        };
        let (found, metered) = tokio::join!(timed, every_second);
        measured.outages.extend(found?.into_iter().map(|(kind, time)| (kind.to_owned(), time)));
        metered
    }
}

/// Adds to a measurement, an interval at a time.
struct Meter<'a> {
    started: Instant,
    since: Instant,
    usage: Option<Usage>,
    cpu: Option<(Duration, Duration)>,
    load: &'a Load,
    processes: ClientProcesses,
    measured: &'a mut Measurement,
}

impl Meter<'_> {
    async fn close_interval(&mut self, command: Command) -> Result<()> {
        let others = self.processes.ask(command).await?;
        let mut samples = self.load.samples.take();
        others.iter().for_each(|other| samples += other);
        let measured = &mut *self.measured;
        measured.total += &samples;

        let began = std::mem::replace(&mut self.since, Instant::now());
        let length = self.since - began;
        let node_memory = self.usage.as_ref().and_then(Usage::largest_node);
        let start = began - self.started;
        measured.intervals.push(Interval { start, length, latency: samples.latency, node_memory });
        if let Some(round) = measured.rounds.last_mut() {
            round.ok += samples.ok;
            round.length += length;
        }
        let before = std::mem::replace(&mut self.cpu, self.usage.as_ref().and_then(Usage::cpu));
        if let Some((before, now)) = before.zip(self.cpu) {
            let total = measured.cpu.get_or_insert_default();
            *total = (total.0 + (now.0 - before.0), total.1 + (now.1 - before.1));
        }
        Ok(())
    }
}
