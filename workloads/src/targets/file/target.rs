//! A target file as a target.

use super::command::on_host;
use super::hosts;
use super::image;
use super::load::load;
use super::running::{Running, runs_in_process};
use super::spec::{LACKABLE, Peer, RECONFIGURE, Role, Spec};
use super::templates::Templates;
use super::validate::{REPLACEABLE, UNMADE_FOLDER, validate};
use super::versions;
use super::workload::CommandWorkload;
use crate::api::Hosts;
use crate::support::error::OrBadInput;
use crate::{Abilities, Cluster, Site, Target, Timing, Workload};
use anyhow::{Context, Result};
use async_trait::async_trait;
use checker::Levels;
use nemesis::{Ability, Fault, Filesystem, Host, OwnFault, Rejoin};
use reports::Settings;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

pub struct TargetFile {
    name: String,
    spec: Arc<Spec>,
    workloads: Vec<Arc<dyn Workload>>,
    consistency: Option<Levels>,
    /// One for each role.
    filesystems: Vec<Filesystem>,
    hosts: Hosts,
}

impl TargetFile {
    pub fn load(
        name: &str,
        variables: &BTreeMap<String, String>,
        others: &[&str],
        hosts: &Hosts,
    ) -> Result<TargetFile> {
        let spec = load(name, variables, others)?;
        let target = TargetFile::new(name, spec, hosts).with_context(|| format!("cannot use the target {name}"))?;
        hosts::check(&target.spec, hosts).with_context(|| format!("cannot run {name} on these hosts"))?;
        Ok(target)
    }

    fn new(name: &str, mut spec: Spec, hosts: &Hosts) -> Result<TargetFile> {
        image::fetch_all(&mut spec, !hosts.is_empty())?;
        validate(&spec, !hosts.is_empty())?;
        image::check_all(&spec)?;
        versions::check(&spec)?;
        let peers = spec.peers(Path::new(UNMADE_FOLDER), false);
        let templates = Templates::new(&spec, &peers);
        let mut workloads: Vec<Arc<dyn Workload>> = Vec::new();
        for (name, workload) in &spec.own_workloads {
            workloads.push(Arc::new(CommandWorkload::new(name, workload, templates)?));
        }
        let level = |template: &String| {
            let place = spec.at("consistency");
            templates.render_at(&place, template)?.parse::<Levels>().map_err(|error| place.error(error))
        };
        let filesystem = |node: &Peer| {
            let role = spec.role(node);
            let (Some(template), place) = (&role.filesystem, role.at("filesystem")) else {
                return Ok(Filesystem::default());
            };
            let name = toml::Value::from(templates.of_node(node, None).render_at(&place, template)?);
            name.try_into::<Filesystem>().map_err(|error| place.error(error.message()))
        };
        Ok(TargetFile {
            name: name.into(),
            consistency: spec.consistency.as_ref().map(level).transpose()?,
            filesystems: peers.iter().filter(|node| node.index == 0).map(filesystem).collect::<Result<_>>()?,
            spec: Arc::new(spec),
            workloads,
            hosts: hosts.clone(),
        })
    }

    fn for_nemesis(&self, group: u32, role: &Role) -> nemesis::Role {
        let mut abilities = vec![Ability::Network, Ability::Processes];
        let promised = LACKABLE.into_iter().filter(|(fault, _)| !role.lacks.iter().any(|lacked| lacked == fault));
        abilities.extend(promised.map(|(_, ability)| ability));
        abilities.retain(|ability| ability.is_supported(!self.hosts.is_empty()));
        abilities.extend(role.can_rejoin().then_some(Ability::Rejoin));
        abilities.extend((!role.later_versions.is_empty()).then_some(Ability::Versions));

        // To lack a built-in fault says nothing about the role's own fault that stands in for it.
        let stands_in = |name: &&String| REPLACEABLE.contains(&name.as_str()) && role.faults.contains_key(*name);
        let of_others = self.spec.roles.iter().flat_map(|other| other.faults.keys());
        let of_others = of_others.filter(|name| !role.faults.contains_key(*name));
        let mut spared: Vec<String> =
            role.lacks.iter().filter(|name| !stands_in(name)).chain(of_others).cloned().collect();
        spared.extend(role.reconfigure.is_none().then(|| RECONFIGURE.into()));
        nemesis::Role {
            name: role.name.clone(),
            group,
            nodes: role.members().into_iter().map(|(name, _)| name).collect(),
            abilities,
            only: role.nemesis.as_ref().map(|names| [names, &[RECONFIGURE.into()][..]].concat()),
            spared,
            names_leader: role.leader.is_some(),
            fails_over: role.failover.unwrap_or(true),
        }
    }

    fn own_faults(&self) -> Vec<Arc<dyn Fault>> {
        let fault = |name, heals| -> Arc<dyn Fault> {
            Arc::new(if heals { OwnFault::new(name) } else { OwnFault::one_shot(name) })
        };
        let faults = BTreeMap::from_iter(self.spec.roles.iter().flat_map(|role| &role.faults));
        faults.into_iter().map(|(name, spec)| fault(name, spec.heal.is_some())).collect()
    }
}

#[async_trait(?Send)]
impl Target for TargetFile {
    fn name(&self) -> &str {
        &self.name
    }

    fn abilities(&self, _: &Settings) -> Abilities {
        let spec = &self.spec;
        let mut abilities = Abilities::new([]);
        abilities.roles = (1..).zip(&spec.roles).map(|(group, role)| self.for_nemesis(group, role)).collect();
        abilities.allows = abilities.roles.iter().flat_map(|role| role.abilities.clone()).collect();
        abilities.own_faults = self.own_faults();
        if abilities.allows.contains(&Ability::Rejoin) {
            abilities.own_faults.push(Arc::new(Rejoin));
        }
        if spec.roles.iter().any(|role| role.reconfigure.is_some()) {
            abilities.reconfiguration.between_faults.push(Arc::new(OwnFault::new(RECONFIGURE)));
        }
        let unlisted = spec.own_workloads.keys().filter(|name| !spec.workloads.contains(name));
        abilities.workloads = spec.workloads.iter().chain(unlisted).cloned().collect();
        abilities.workloads_place = Some(spec.at("workloads").to_string());
        abilities.own_workloads = self.workloads.clone();
        abilities.operations = spec.known_operations();
        abilities.nodes = spec.node_names();
        abilities.consistency = self.consistency;
        abilities.locks = spec.lock;
        abilities.names_leader = spec.roles.iter().any(|role| role.leader.is_some());
        abilities.uses_namespaces = self.hosts.is_empty();
        // Two pipes, and a descriptor for the process.
        abilities.files_per_client = 3;
        abilities
    }

    fn timing(&self, _: &BTreeMap<String, u64>) -> Timing {
        Timing {
            stretch: self.spec.stretch(),
            awaits_failover: self.spec.roles.iter().any(|role| role.failover != Some(false)),
            start_timeout: self.spec.roles.iter().filter_map(|role| role.start_timeout).max().unwrap_or_default(),
        }
    }

    fn source(&self) -> Option<&str> {
        Some(&self.spec.contents)
    }

    async fn start(&self, site: &Site) -> Result<Box<dyn Cluster>> {
        image::check_copies_against(&self.spec, &site.data).or_bad_input()?;
        let launched = Running::provision(self.spec.clone(), &self.filesystems, &self.hosts, site).await;
        // What a real host lacks is for the user to put right.
        let running = if self.hosts.is_empty() { launched? } else { launched.or_bad_input()? };
        running.start().await.or_bad_input()?;
        Ok(Box::new(running))
    }

    fn bench_note(&self) -> Option<String> {
        let peers = self.spec.peers(Path::new("."), false);
        let (node, client) = self.spec.with_client(&peers).next()?;
        let templates = Templates::new(&self.spec, &peers).of_node(node, None);
        let words = |line| templates.words(line).ok();
        let role = self.spec.role(node);
        let version = role.version.as_ref().filter(|_| role.image.is_none()).and_then(words).and_then(|words| {
            let output = on_host(&words, &Host::default()).output().ok()?;
            Some(String::from_utf8_lossy(&output.stdout).lines().next()?.to_owned())
        });
        let is_piped = !runs_in_process(&templates.client_command(client).ok()?);
        let conditions =
            self.spec.conditions.as_ref().and_then(|template| Templates::new(&self.spec, &peers).render(template).ok());
        let notes = [
            version.or(role.fetched.as_ref().map(|fetched| format!("the image {}", fetched.name))),
            conditions.or(Some("its file has no `conditions` to say how it syncs and reads".into())),
            is_piped.then(|| "each client is a process behind a pipe, which costs speed".into()),
            (!self.spec.loopback()).then(|| "its packets pass through the harness's switch, which costs speed".into()),
        ];
        notes.into_iter().flatten().reduce(|all, note| format!("{all}; {note}"))
    }
}
