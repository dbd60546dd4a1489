//! The target itself.

use super::cluster::Running;
use super::options::Options;
use super::workloads::MaelstromWorkload;
use super::{faults, pipes};
use crate::api::{Abilities, Cluster, Hosts, Site, Target, Timing, Workload};
use crate::support::error::OrBadInput;
use anyhow::{Context, Result};
use async_trait::async_trait;
use nemesis::Ability;
use reports::Settings;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

pub const NAME: &str = "maelstrom";

pub struct Maelstrom {
    program: PathBuf,
    hosts: Hosts,
    nodes: Vec<String>,
    workloads: Vec<Arc<MaelstromWorkload>>,
}

impl Maelstrom {
    pub fn new(variables: &BTreeMap<String, String>, hosts: &Hosts) -> Result<Maelstrom> {
        let options = Options::from_variables(variables)?;
        let (program, workloads) = (pipes::find_program(&options.bin)?, MaelstromWorkload::all(&options));
        Ok(Maelstrom { program, hosts: hosts.clone(), nodes: options.names, workloads })
    }
}

/// What faults may do to this many nodes, at this interval in seconds.
pub fn abilities(nodes: usize, interval: f64, is_on_real_hosts: bool) -> Abilities {
    let others = faults::BEYOND_MAELSTROM.into_iter().filter(|one| one.is_supported(is_on_real_hosts));
    let mut abilities = Abilities::new(others.chain([Ability::Network, Ability::Processes]));
    abilities.own_faults = faults::adapted(nodes, interval, &abilities.allows);
    abilities
}

#[async_trait(?Send)]
impl Target for Maelstrom {
    fn name(&self) -> &str {
        NAME
    }

    fn abilities(&self, settings: &Settings) -> Abilities {
        let mut abilities = abilities(self.nodes.len(), settings.nemesis_interval_seconds, !self.hosts.is_empty());
        abilities.workloads = self.workloads.iter().map(|workload| workload.name().into()).collect();
        abilities.own_workloads = self.workloads.iter().map(|workload| workload.clone() as _).collect();
        abilities.nodes = self.nodes.clone();
        abilities.instruments.invariants = vec!["every message has the protocol's shape".into()];
        abilities.files_per_client = 0;
        abilities
    }

    fn timing(&self, _: &BTreeMap<String, u64>) -> Timing {
        // As in Maelstrom, --nemesis-interval alone says how long a fault lasts.
        Timing { awaits_failover: false, ..Timing::default() }
    }

    async fn start(&self, site: &Site) -> Result<Box<dyn Cluster>> {
        let workload = self.workloads.iter().find(|workload| workload.name() == site.settings.workload);
        let workload = workload.context("this target runs only Maelstrom's workloads").or_bad_input()?;
        let running = Running::new(site, workload.clone())?;
        running.start(&self.program, &self.hosts).await.or_bad_input()?;
        Ok(Box::new(running))
    }
}
