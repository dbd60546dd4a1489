//! Causes one fault at a time, and measures how long writes cannot be made.

use super::args::{Args, BenchTarget, Fault};
use super::load::{Load, Period, store_all};
use crate::{Answer, Cluster, Outcome, Request, Seat, Site};
use anyhow::{Context, Result};
use futures_util::future::select_all;
use nemesis::{Effect, Reconfiguration};
use std::cell::Cell;
use std::time::{Duration, Instant};
use tokio::time::{sleep, sleep_until, timeout};

const PATIENCE: Duration = Duration::from_secs(120);
/// A move gets more time than `PATIENCE`, as though it copied this many bytes a second.
const SLOWEST_MOVE: u64 = 1_000_000;
/// A write that is sent during an outage may hang long after its end, so a fresh one is sent this often.
const PROBE_GAP: Duration = Duration::from_millis(10);
const PROBES: u32 = 30;
const CALM: Duration = Duration::from_secs(2);
const PARTITION: Duration = Duration::from_secs(3);
const MOVING_SHARD: u32 = 0;
const FILLER_VALUE_BYTES: u64 = 4096;

pub struct Outages<'a> {
    pub args: &'a Args,
    pub site: &'a Site,
    pub cluster: &'a dyn Cluster,
    pub benched: &'a BenchTarget,
}

impl Outages<'_> {
    /// Whether the key is in the shard that moves.
    pub fn moves(&self, key: &str) -> bool {
        self.benched.abilities.sharding.is_none_or(|sharding| sharding.shard_of(key) == MOVING_SHARD)
    }

    fn own_keys(&self) -> impl Iterator<Item = String> {
        (0..).map(|number| format!("moving{number}")).filter(|key| self.moves(key))
    }

    pub async fn prepare(&self) -> Result<()> {
        if !self.benched.faults.contains(&Fault::Move) {
            return Ok(());
        }
        let filler = self.own_keys().skip(1).take(self.args.move_size.as_u64().div_ceil(FILLER_VALUE_BYTES) as usize);
        store_all(self.cluster, filler, &"x".repeat(FILLER_VALUE_BYTES as usize)).await
    }

    /// Goes on past `end` until each fault has had as many turns as the others.
    pub async fn cause_until(&self, end: Instant, load: &Load) -> Result<Vec<(&'static str, Duration)>> {
        let mut outages = Vec::new();
        if self.benched.faults.is_empty() {
            sleep_until(end.into()).await;
            return Ok(outages);
        }
        while outages.is_empty() || Instant::now() < end {
            for &fault in &self.benched.faults {
                load.period.set(Period::Calm);
                sleep(CALM).await;
                load.period.set(if fault == Fault::Move { Period::Moving } else { Period::Plain });
                let group = self.next_write(|_| true).await?;
                outages.push(match fault {
                    Fault::Kill => ("leader_killed", self.kill_leader(group).await?),
                    Fault::Partition => ("partition_healed", self.partition(group).await?),
                    _ => ("shard_moved", self.move_shard(group).await?),
                });
                self.cluster.settle(Instant::now() + PATIENCE).await.map_err(anyhow::Error::msg)?;
                load.period.set(Period::Plain);
                sleep(CALM / 2).await;
            }
        }
        Ok(outages)
    }

    /// Writes until one succeeds at a group that is `wanted`, and returns that group.
    async fn next_write(&self, wanted: impl Fn(u32) -> bool) -> Result<u32> {
        let start = Instant::now();
        let request = Request::new("put", "probe").on(self.own_keys().next().unwrap_or_default());
        let probe = async |number: u32| {
            let mut session = self.cluster.open(&Seat::new(self.cluster, number as usize));
            let mut due = start + PROBE_GAP * number;
            loop {
                sleep_until(due.into()).await;
                due += PROBE_GAP * PROBES;
                if let Ok(Answer { outcome: Outcome::Ok(_), source, .. }) =
                    timeout(PROBE_GAP * PROBES, session.call(&request)).await
                    && let Some(node) =
                        self.cluster.nodes().into_iter().find(|node| Some(&node.name) == source.node.as_ref())
                    && wanted(node.group)
                {
                    return node.group;
                }
            }
        };
        let patience = PATIENCE + Duration::from_secs(self.args.move_size.as_u64() / SLOWEST_MOVE);
        let first = timeout(patience, select_all((0..PROBES).map(probe).map(Box::pin))).await;
        Ok(first.ok().with_context(|| format!("the awaited write did not succeed within {patience:?}"))?.0)
    }

    async fn kill_leader(&self, group: u32) -> Result<Duration> {
        let leader = self.cluster.leader(group).await.context("no node says that it leads")?;
        let start = Instant::now();
        let _down = self.site.processes.kill(&[leader]);
        self.next_write(|_| true).await.map(|_| start.elapsed())
    }

    async fn partition(&self, group: u32) -> Result<Duration> {
        let nodes: Vec<String> =
            self.cluster.nodes().into_iter().filter(|node| node.group == group).map(|node| node.name).collect();
        let links: Vec<_> =
            nodes.iter().flat_map(|from| nodes.iter().map(move |to| (from.clone(), to.clone()))).collect();
        let cut = self.site.links.impose(&links, Effect::CUT);
        sleep(PARTITION).await;
        drop(cut);
        let healed = Instant::now();
        self.next_write(|_| true).await.map(|_| healed.elapsed())
    }

    /// The longest time without a write, from the start of the move to the first write at the new owner.
    async fn move_shard(&self, from: u32) -> Result<Duration> {
        let shards = self.cluster.shards().context("the target has no shards")?;
        let groups = shards.map().await?.joined;
        let to = *groups.iter().find(|&&group| group > from).or(groups.first()).context("no group has joined")?;
        let last_write = Cell::new(Instant::now());
        let longest = Cell::new(Duration::ZERO);
        let has_arrived = |group| {
            longest.set(longest.get().max(last_write.replace(Instant::now()).elapsed()));
            group == to
        };
        tokio::try_join!(shards.change(Reconfiguration::Move(vec![(MOVING_SHARD, to)])), self.next_write(has_arrived))?;
        Ok(longest.get())
    }
}
