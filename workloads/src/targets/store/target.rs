//! What the store can take and do, and how it starts.

use super::config::ConfigChanges;
use super::mapreduce::MapReduce;
use super::running::RunningStore;
use super::{audit, knobs, session};
use crate::api::Hosts;
use crate::support::error::OrBadInput;
use crate::{Abilities, Cluster, PlantedBug, Sharding, Site, Target, Timing};
use anyhow::{Result, bail};
use async_trait::async_trait;
use clap::ValueEnum;
use nemesis::{Ability, Crash};
use reports::Settings;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use system::instruments::Bug;
use system::{Shape, ShardId};

const ABILITIES: [Ability; 9] = [
    Ability::Network,
    Ability::Processes,
    Ability::Power,
    Ability::DiskErrors,
    Ability::DataFiles,
    Ability::Clocks,
    Ability::Snapshots,
    Ability::Shards,
    Ability::Members,
];

const INVARIANTS: [&str; 4] = [
    "replicas agree",
    "promises outlive a restart",
    "each shard has one owner and moves whole",
    "a read needs a quorum",
];

const CONDITIONS: &str = "a write is synced on a quorum before it is acknowledged; reads are linearizable, by asking a quorum; \
    clients that share a process share a connection, and bundle the requests that are ready together";

pub const NAME: &str = "shardkv";

pub struct Store {
    pub shape: Shape,
    pub hosts: Hosts,
    /// The program of an older version, which the nodes then start with.
    pub older: Option<PathBuf>,
}

/// A user does not know their bug beforehand, so only a bug in another service gets another workload.
fn planted(bug: Bug) -> PlantedBug {
    let mut planted = PlantedBug::new(&bug.to_string());
    match bug {
        Bug::LocalConfigQuery => planted.workload = Some("config".into()),
        Bug::TimeoutOverwritesDone | Bug::PartialOutput => {
            planted.workload = Some("mapreduce".into());
            planted.needs_its_workload = true;
        }
        Bug::EventsLeftBehind => {
            planted.workload = Some("watch".into());
            planted.needs_its_workload = true;
        }
        Bug::GcOnTimeout => planted.stalls = true,
        _ => {}
    }
    planted
}

#[async_trait(?Send)]
impl Target for Store {
    fn name(&self) -> &str {
        NAME
    }

    fn abilities(&self, _: &Settings) -> Abilities {
        let is_remote = !self.hosts.is_empty();
        let mut abilities = Abilities::new(ABILITIES);
        // On this machine it needs no drive for a power cut.
        abilities.allows.retain(|&ability| ability == Ability::Power || ability.is_supported(is_remote));
        // The plans that `all` gives are tuned to its planted bugs, none of which is about the time.
        abilities.own_faults.extend(Ability::Clocks.is_supported(is_remote).then(nemesis::clock_by_name_only));
        abilities.allows.extend(self.older.is_some().then_some(Ability::Versions));
        if self.shape.groups > 1 {
            let [plain, aimed] = nemesis::reconfiguration_faults();
            abilities.reconfiguration.background.push(plain);
            abilities.reconfiguration.with_faults.push(aimed);
        }
        abilities.workloads = ["append", "register", "config", "watch"].map(String::from).into();
        abilities.operations = Some(session::OPERATIONS.map(String::from).into());
        abilities.own_workloads = vec![Arc::new(ConfigChanges(self.shape)), Arc::new(MapReduce)];
        let hash = |key: &str, shards| ShardId::of(key, shards as usize).0;
        abilities.sharding = Some(Sharding { shards: self.shape.shards, hash });
        abilities.instruments.bugs = Bug::value_variants().iter().copied().map(planted).collect();
        abilities.knobs = knobs::all();
        // These work through files that the harness shares with the nodes.
        if !is_remote {
            abilities.allows.push(Ability::Failpoints);
            abilities.workloads.push("mapreduce".into());
            abilities.instruments.marks = audit::marks();
            abilities.instruments.invariants = INVARIANTS.map(String::from).into();
        }
        abilities.names_leader = true;
        abilities.files_per_client = 0;
        abilities
    }

    fn timing(&self, knobs: &BTreeMap<String, u64>) -> Timing {
        // Its election timeout is known, and the planned times are made to outlast it.
        Timing { stretch: knobs::stretch(knobs), awaits_failover: false, ..Timing::default() }
    }

    fn bench_note(&self) -> Option<String> {
        Some(format!("shardkv {}; {CONDITIONS}", env!("CARGO_PKG_VERSION")))
    }

    async fn start(&self, site: &Site) -> Result<Box<dyn Cluster>> {
        let launched = RunningStore::launch(site, self.shape, &self.hosts, self.older.clone()).await;
        let store = if self.hosts.is_empty() { launched? } else { launched.or_bad_input()? };
        // That workload's model starts from a controller that no group has joined.
        let is_config = site.settings.workload == crate::Workload::name(&ConfigChanges(self.shape));
        let joining = if is_config { Vec::new() } else { store.groups() };
        let start = async {
            store.admin.join_when_ready(&joining).await?;
            store.until_every_host_is_served(!joining.is_empty()).await
        };
        tokio::select! {
            ready = start => ready?,
            crash = first_crash(site) => bail!("{} did not start: {}", crash.node, crash.cause),
        }
        store.poll().await;
        Ok(Box::new(store))
    }
}

async fn first_crash(site: &Site) -> Crash {
    loop {
        tokio::time::sleep(Duration::from_millis(100)).await;
        if let Some(crash) = site.processes.crashes().pop() {
            return crash;
        }
    }
}
