//! The flags that a run and a batch of runs share.

use super::options::{Shape, TestOptions};
use crate::api::HostFlags;
use crate::api::{ISOLATION, ISOLATIONS};
use crate::support::units::{duration, rate};
use checker::Consistency;
use std::time::Duration;

#[derive(Clone, clap::Args)]
#[group(skip)]
pub struct TestFlags {
    /// The system to test: shardkv, etcd, etcd-single, etcd-serializable, mariadb, postgres, postgres-standby-reads, redis, redis-sentinel, zookeeper, zookeeper-local-reads, maelstrom, or a TOML file [default: shardkv]
    #[arg(long, value_name = "NAME|FILE")]
    target: Option<String>,
    #[command(flatten)]
    variables: Variables,
    /// The level that a database's transactions ask for [default: serializable]
    #[arg(long, value_name = "LEVEL", value_parser = ISOLATIONS)]
    isolation: Option<String>,
    /// The level that transactions are held to, as in `check` [default: what the target promises, or strict-serializable]
    #[arg(long, value_name = "LEVEL")]
    consistency: Option<Consistency>,
    /// Fix one of the limits and shares that the seed otherwise draws; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = knob)]
    knob: Vec<(String, u64)>,
    /// How long the load lasts, such as 30, 30s or 5m [default: 30s; 60s in `bugs`; with --plan, enough for every step]
    #[arg(long, value_name = "T", value_parser = duration)]
    time_limit: Option<Duration>,
    /// The usual time from one fault to the next
    #[arg(long, value_name = "T", default_value = "2s", value_parser = duration)]
    nemesis_interval: Duration,
    /// Leave out the shard moves, joins and leaves that otherwise run beside the faults
    #[arg(long)]
    no_reconfig: bool,
    /// Clients
    #[arg(long, value_name = "N", default_value_t = 32, value_parser = clap::value_parser!(u16).range(1..=1000))]
    concurrency: u16,
    /// Operations a second, from all clients together; 0 for no limit
    #[arg(long, value_name = "R", default_value_t = 2000.0, value_parser = rate)]
    rate: f64,
    /// Check during the run too, and wind it up at the first anomaly
    #[arg(long)]
    stop_on_anomaly: bool,
    #[command(flatten)]
    shape: Shape,
    #[command(flatten)]
    hosts: HostFlags,
}

#[derive(Clone, clap::Args)]
#[group(skip)]
pub struct Variables {
    /// Set one of the target file's variables; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
}

impl Variables {
    pub fn values(&self) -> std::collections::BTreeMap<String, String> {
        self.set.iter().cloned().collect()
    }
}

fn assignment(text: &str) -> Result<(String, String), String> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("expected NAME=VALUE".into())
}

fn knob(text: &str) -> Result<(String, u64), String> {
    let (name, value) = assignment(text)?;
    Ok((name, value.parse().map_err(|_| "the value must be a whole number")?))
}

impl TestFlags {
    pub fn recipe(&self) -> TestOptions {
        let mut variables = self.variables.values();
        variables.extend(self.isolation.clone().map(|level| (ISOLATION.into(), level)));
        TestOptions {
            target: self.target.clone(),
            variables,
            consistency: self.consistency,
            time_limit: self.time_limit,
            fault_interval: self.nemesis_interval,
            reconfigure: !self.no_reconfig,
            concurrency: self.concurrency.into(),
            rate: self.rate,
            shape: self.shape,
            hosts: self.hosts.hosts(),
            stop_on_anomaly: self.stop_on_anomaly,
            knobs: self.knob.iter().cloned().collect(),
            ..TestOptions::default()
        }
    }
}
