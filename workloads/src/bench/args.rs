//! `bench`'s flags.

use super::load::LoadSpec;
use crate::api::{Abilities, Target, knobs};
use crate::describe::Suite;
use crate::support::flags;
use crate::support::units::{duration, rate};
use crate::targets::{TargetOptions, Variables};
use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use clap::{ValueEnum, value_parser};
use itertools::{Itertools, iproduct};
use nemesis::Ability;
use reports::{Measurement, Settings};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

const EXAMPLES: &str = "\
Examples:
  shardquake bench --mix a --concurrency 1,8,64         a sweep
  shardquake bench --target shardkv,etcd --mix put      side by side, taking turns
  shardquake bench --baseline runs/last-week            fail on a regression
  shardquake bench --rate 5000                          open loop
  shardquake bench --nemesis all --rate 2000            time without service";

/// What the load's keys may hold together, and the shard that moves.
const DATA_LIMIT: ByteSize = ByteSize::gb(2);

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Systems, comma-separated or repeated: shardkv, a preset such as etcd, or a TOML file [default: the same as for a run]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub target: Vec<String>,
    #[command(flatten)]
    variables: Variables,
    /// Which operations
    #[arg(long, value_enum, default_value = "a", ignore_case = true)]
    pub mix: Mix,
    /// Clients; a comma-separated list makes a sweep
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "32", value_parser = value_parser!(u16).range(1..=1000))]
    pub concurrency: Vec<u16>,
    /// Spread the clients over this many processes, each with a connection of its own; a list, such as 1,16, measures each way
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "1", value_parser = value_parser!(u16).range(1..=256))]
    client_processes: Vec<u16>,
    /// Operations a second, with latency counted from when each was due; 0 for a closed loop
    #[arg(long, value_name = "R", default_value_t = 0.0, value_parser = rate)]
    pub rate: f64,
    /// How long each target is measured with each number of clients, over all rounds
    #[arg(long, value_name = "T", default_value = "10s", value_parser = duration)]
    pub time_limit: Duration,
    /// Load that is not measured, before each measurement
    #[arg(long, value_name = "T", default_value = "1s", alias = "warm-up", value_parser = duration_or_zero)]
    pub warmup: Duration,
    /// Turns that each target takes, each on a fresh cluster [default: 3 with several targets, or else 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=100))]
    rounds: Option<u32>,
    /// Keys
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = value_parser!(u32).range(1..=10_000_000))]
    pub keys: u32,
    /// How keys are chosen [default: zipfian in a, b and c, or else uniform]
    #[arg(long, value_enum)]
    distribution: Option<Distribution>,
    /// The size of each value, such as 100 or 4KB
    #[arg(long, value_name = "BYTES", default_value = "100")]
    pub value_size: ByteSize,
    /// Replica groups, for a target that has them; with a list, such as 3,1, they take turns [default: 1, or 2 if a shard is to move]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = value_parser!(u32).range(1..=10))]
    groups: Vec<u32>,
    /// Set one of the target's knobs, such as disk_kilobytes_per_second=5000; may be repeated
    #[arg(long = "knob", value_name = "NAME=VALUE", value_parser = flags::number_assignment)]
    knobs: Vec<(String, u64)>,
    /// Measure the time without service around these faults, comma-separated
    #[arg(long, value_name = "LIST", value_enum, value_delimiter = ',')]
    nemesis: Vec<Fault>,
    /// Move no shard beside the other faults
    #[arg(long)]
    no_reconfig: bool,
    /// The size of the shard that moves
    #[arg(long, value_name = "BYTES", default_value = "1MB")]
    pub move_size: ByteSize,
    /// Put all the keys in the shard that moves, so that the writes can outrun its copy
    #[arg(long)]
    hot_shard: bool,
    /// Also measure each target under the supervisor that its nodes have for `kill`, and under that for `power`
    #[arg(long, conflicts_with = "nemesis")]
    supervisor: bool,
    /// Compare with the results in this folder, and exit with 1 if any is worse by more than --tolerance
    #[arg(long, value_name = "DIR")]
    pub baseline: Option<PathBuf>,
    /// How much worse than the baseline is no regression yet
    #[arg(long, value_name = "PERCENT", default_value_t = 15, requires = "baseline", value_parser = value_parser!(u8).range(..100))]
    pub tolerance: u8,
    #[command(flatten)]
    pub output: crate::run::Output,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Mix {
    /// Only writes
    Put,
    /// Only reads
    Get,
    /// YCSB's A: half reads and half writes
    A,
    /// YCSB's B: 95% reads
    B,
    /// YCSB's C: only reads
    C,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Distribution {
    Uniform,
    Zipfian,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Fault {
    /// From killing the leader to the next write
    Kill,
    /// From healing a partition that left no majority to the next write
    Partition,
    /// The longest gap in the writes to a shard that moves; it goes with the others wherever shards can move
    Move,
    All,
    None,
}

/// The fault that the nodes' supervisor is there for.
#[derive(Clone, Copy, PartialEq)]
pub enum Supervision {
    /// It only counts sites.
    Kill,
    /// It also keeps what is not synced, and stands in for the disk's syncs.
    Power,
}

/// A target, with what it can do and what is done to it.
#[derive(Clone)]
pub struct BenchTarget {
    /// What the results call it.
    pub label: String,
    pub supervision: Option<Supervision>,
    pub target: Arc<dyn Target>,
    pub abilities: Abilities,
    /// The faults that it gets.
    pub faults: Vec<Fault>,
}

impl BenchTarget {
    fn with_supervised(self) -> Vec<BenchTarget> {
        let under = |supervision, fault| BenchTarget {
            label: format!("{} for {fault}", self.label),
            supervision: Some(supervision),
            ..self.clone()
        };
        let power = self.abilities.allows.contains(&Ability::Power).then(|| under(Supervision::Power, "power"));
        [self.clone(), under(Supervision::Kill, "kill")].into_iter().chain(power).collect()
    }
}

fn duration_or_zero(text: &str) -> Result<Duration, String> {
    if matches!(text, "0" | "0s") { Ok(Duration::ZERO) } else { duration(text) }
}

impl Args {
    pub fn rounds(&self) -> u32 {
        self.rounds.unwrap_or(if self.target.len() > 1 || self.groups.len() > 1 || self.supervisor { 3 } else { 1 })
    }

    /// One target's measurements, with nothing in them yet. No process goes without a client.
    pub fn sweep(&self, target: &str) -> Vec<Measurement> {
        let pairs = iproduct!(&self.client_processes, &self.concurrency);
        let pairs = pairs.map(|(&processes, &clients)| (usize::from(processes.min(clients)), usize::from(clients)));
        let empty = |(processes, concurrency)| Measurement {
            target: target.into(),
            concurrency,
            processes,
            ..Measurement::default()
        };
        pairs.unique().map(empty).collect()
    }

    pub fn load_spec(&self) -> LoadSpec {
        LoadSpec {
            keys: self.keys,
            is_zipfian: self.is_zipfian(),
            value_size: self.value_size.as_u64() as usize,
            share_of_reads: self.share_of_reads(),
            only_moving: self.hot_shard,
            rate: self.rate,
            stream: 0,
        }
    }

    pub fn share_of_reads(&self) -> f64 {
        match self.mix {
            Mix::Put => 0.0,
            Mix::A => 0.5,
            Mix::B => 0.95,
            Mix::Get | Mix::C => 1.0,
        }
    }

    pub fn is_zipfian(&self) -> bool {
        self.distribution.map_or(!matches!(self.mix, Mix::Put | Mix::Get), |given| given == Distribution::Zipfian)
    }

    fn wants(&self, fault: Fault) -> bool {
        match fault {
            Fault::Move => !self.no_reconfig && self.nemesis.iter().any(|&given| given != Fault::None),
            _ => self.nemesis.contains(&fault) || self.nemesis.contains(&Fault::All),
        }
    }

    fn groups(&self) -> Vec<u32> {
        if self.groups.is_empty() { vec![if self.wants(Fault::Move) { 2 } else { 1 }] } else { self.groups.clone() }
    }

    pub fn knobs(&self) -> BTreeMap<String, u64> {
        self.knobs.iter().cloned().collect()
    }

    fn faults(&self, abilities: &Abilities, groups: u32) -> Vec<Fault> {
        let can_move = abilities.sharding.is_some() && groups > 1;
        let faults = [Fault::Kill, Fault::Partition].into_iter().chain(can_move.then_some(Fault::Move));
        faults.filter(|&one| self.wants(one)).collect()
    }

    /// The load in words. A baseline is comparable only if its words are the same.
    pub fn describe(&self) -> String {
        let pace = if self.rate > 0.0 { format!("{} a second", self.rate) } else { "closed loop".into() };
        let distribution = if self.is_zipfian() { "zipfian" } else { "uniform" };
        let (reads, size) = (self.share_of_reads() * 100.0, self.value_size.as_u64());
        let mut parts =
            vec![format!("{reads:.0}% reads of {} {distribution} keys, {size}-byte values, {pace}", self.keys)];
        let groups = self.groups();
        parts.extend((groups != [1]).then(|| format!("{} groups", groups.iter().join(" and "))));
        parts.extend(self.knobs().iter().map(|(name, value)| format!("{name}={value}")));
        parts.extend(self.wants(Fault::Kill).then(|| "kills".into()));
        parts.extend(self.wants(Fault::Partition).then(|| "partitions".into()));
        parts.extend(self.wants(Fault::Move).then(|| format!("moves of {} bytes", self.move_size.as_u64())));
        parts.extend(self.hot_shard.then(|| "all keys in the shard that moves".into()));
        parts.join(", ")
    }

    /// Checks the flags against each other, and returns the targets.
    pub fn targets(&self, suite: &Suite) -> Result<Vec<BenchTarget>> {
        ensure!(self.target.iter().all_unique(), "--target names a system twice");
        ensure!(self.concurrency.iter().all_unique(), "--concurrency has a value twice");
        ensure!(self.groups.iter().all_unique(), "--groups has a value twice");
        ensure!(!self.hot_shard || self.nemesis.contains(&Fault::Move), "--hot-shard goes with --nemesis move");
        ensure!((1..=1 << 20).contains(&self.value_size.as_u64()), "--value-size must be from 1 byte to 1 MiB");
        ensure!(self.rate <= 1e6, "--rate may be at most 1,000,000");
        let data = self.value_size * self.keys;
        ensure!(
            data.max(self.move_size) <= DATA_LIMIT,
            "the keys, and the shard that moves, may each hold 2 GB at most"
        );
        ensure!(
            !self.nemesis.contains(&Fault::None) || self.nemesis.len() == 1,
            "--nemesis none cannot go with other faults"
        );
        ensure!(
            self.client_processes == [1] || self.nemesis.iter().all(|&fault| fault == Fault::None),
            "--client-processes cannot go with --nemesis"
        );
        let targets =
            iproduct!(&self.target, self.groups()).map(|(name, groups)| self.bench_target(name, groups, suite));
        let targets: Vec<BenchTarget> =
            targets.process_results(|targets| targets.unique_by(|one| one.label.clone()).collect())?;
        ensure!(
            self.groups.is_empty() || targets.iter().any(|one| one.abilities.sharding.is_some()),
            "--groups is for a target that has groups, such as shardkv"
        );
        Ok(if self.supervisor { targets.into_iter().flat_map(BenchTarget::with_supervised).collect() } else { targets })
    }

    fn bench_target(&self, name: &str, groups: u32, suite: &Suite) -> Result<BenchTarget> {
        let target = suite.open(&TargetOptions::new(name, self.variables.clone()).with_groups(groups))?;
        let abilities = target.abilities(&Settings::default());
        let faults = self.faults(&abilities, groups);
        knobs::check(&abilities.knobs, &self.knobs()).with_context(|| format!("cannot set --knob on {name}"))?;
        ensure!(
            faults.contains(&Fault::Move) || !self.nemesis.contains(&Fault::Move),
            "--nemesis move needs a sharded target with at least 2 groups, and cannot go with --no-reconfig"
        );
        ensure!(
            suite.workloads_offered(&abilities).contains(&"append".into()),
            "{name} lacks the append workload's get and put"
        );
        ensure!(
            abilities.names_leader || !faults.contains(&Fault::Kill),
            "{name} has no leader command, which kill needs"
        );
        let label = match (self.groups.len() > 1 && abilities.sharding.is_some(), groups) {
            (false, _) => name.into(),
            (true, 1) => format!("{name} in 1 group"),
            (true, _) => format!("{name} in {groups} groups"),
        };
        Ok(BenchTarget { label, supervision: None, target, abilities, faults })
    }
}
