//! The target itself.

use super::cluster::Running;
use super::options::Options;
use super::protocol::{AsWorkload, Protocol};
use super::{partition, pipes, workloads};
use crate::api::{Abilities, Cluster, Hosts, Site, Target, Timing};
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
    options: Options,
    program: PathBuf,
    nodes: Vec<String>,
    hosts: Hosts,
    protocols: Vec<Arc<dyn Protocol>>,
}

impl Maelstrom {
    pub fn new(variables: &BTreeMap<String, String>, hosts: &Hosts) -> Result<Maelstrom> {
        let options = Options::from_variables(variables)?;
        let nodes = options.node_names()?;
        let protocols = workloads::all(&options, &nodes);
        Ok(Maelstrom { program: pipes::find_program(&options.bin)?, options, nodes, hosts: hosts.clone(), protocols })
    }
}

#[async_trait(?Send)]
impl Target for Maelstrom {
    fn name(&self) -> &str {
        NAME
    }

    fn abilities(&self, settings: &Settings) -> Abilities {
        let mut abilities = Abilities::new([Ability::Network, Ability::Processes]);
        abilities.own_faults = partition::faults(self.nodes.len(), settings.nemesis_interval_seconds);
        if Ability::Clocks.is_supported(!self.hosts.is_empty()) {
            abilities.allows.push(Ability::Clocks);
            // Maelstrom itself leaves clocks alone, so its programs may rely on them.
            abilities.own_faults.push(nemesis::clock_by_name_only());
        }
        abilities.workloads = self.protocols.iter().map(|protocol| protocol.name().into()).collect();
        abilities.own_workloads =
            self.protocols.iter().map(|protocol| Arc::new(AsWorkload(protocol.clone())) as _).collect();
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
        let protocol = self.protocols.iter().find(|protocol| protocol.name() == site.settings.workload);
        let protocol = protocol.context("this target runs only Maelstrom's workloads").or_bad_input()?;
        let running = Running::new(site, &self.options, &self.nodes, protocol.clone())?;
        running.start(&self.program, &self.hosts).await.or_bad_input()?;
        Ok(Box::new(running))
    }
}
