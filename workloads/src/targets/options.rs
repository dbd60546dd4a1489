//! The options that choose a target and set it up. Only this file knows which targets take which.

use super::maelstrom::{self, Maelstrom};
#[cfg(feature = "store")]
use super::store::{self, Store};
use crate::api::{Hosts, ISOLATION, ISOLATIONS, Target};
use crate::support::flags;
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Clone, Serialize, Deserialize, clap::Args)]
#[serde(default)]
#[group(skip)]
pub struct TargetOptions {
    /// The system to test: {targets}, or a TOML file [default: shardkv]
    #[arg(id = "target", long = "target", value_name = "NAME|FILE")]
    #[serde(rename = "target")]
    pub name: Option<String>,
    #[command(flatten)]
    pub variables: Variables,
    /// The level that a database's transactions ask for [default: serializable]
    #[arg(long, value_name = "LEVEL", value_parser = ISOLATIONS)]
    isolation: Option<String>,
    #[cfg(feature = "store")]
    #[command(flatten)]
    pub shape: system::Shape,
    /// An older `shardquake` that the nodes of shardkv run until the upgrade fault moves them to this one
    #[arg(long, value_name = "PROGRAM")]
    upgrade_from: Option<PathBuf>,
    #[command(flatten)]
    pub hosts: Hosts,
}

#[derive(Clone, Serialize, Deserialize, clap::Args)]
#[serde(transparent)]
#[group(skip)]
pub struct Variables {
    /// Set one of the target file's variables; may be repeated
    #[arg(id = "variables", long = "set", value_name = "NAME=VALUE", value_parser = flags::assignment)]
    #[serde(with = "flags::as_map")]
    pub set: Vec<(String, String)>,
}

impl Default for TargetOptions {
    fn default() -> TargetOptions {
        flags::defaults()
    }
}

impl TargetOptions {
    pub fn new(name: &str, variables: Variables) -> TargetOptions {
        TargetOptions { name: Some(name.into()), variables, ..TargetOptions::default() }
    }

    /// Asks for this many replica groups, if the target that is opened has groups.
    #[cfg_attr(not(feature = "store"), expect(unused, reason = "only the store has groups"))]
    pub fn with_groups(mut self, groups: u32) -> TargetOptions {
        #[cfg(feature = "store")]
        (self.shape.groups = groups);
        self
    }

    /// Finds the target among those that the user has `added`, or else among the store, Maelstrom's nodes, the
    /// presets and the TOML files. Without a name it is the last one added, or the store.
    pub fn open(&self, added: &[Arc<dyn Target>]) -> Result<Arc<dyn Target>> {
        let builtin: [Arc<dyn Target>; _] = [
            #[cfg(feature = "store")]
            Arc::new(Store { shape: self.shape, hosts: self.hosts.clone(), older: self.older_program()? }),
        ];
        let written_in_rust = [&builtin, added].concat();
        let name = self.name.as_deref().unwrap_or(default_name(added));
        ensure!(!name.is_empty(), "name a system with --target; this build has no store of its own");
        let is_store = builtin.iter().any(|target| target.name() == name);
        ensure!(
            is_store || self.upgrade_from.is_none(),
            "--upgrade-from is for shardkv; a target file lists `versions`"
        );
        let mut known: Vec<&str> = written_in_rust.iter().map(|target| target.name()).collect();
        known.push(maelstrom::NAME);
        if self.hosts.is_empty() {
            let has_login = self.hosts != Hosts::default();
            ensure!(!has_login, "--username and --ssh-private-key go with --node, --nodes or --nodes-file");
        } else {
            self.hosts.each()?;
            let is_added = added.iter().any(|target| target.name() == name);
            ensure!(!is_added, "{name} starts its own nodes, and so runs only on this machine");
        }
        let isolation = self.isolation.clone().map(|level| (ISOLATION.into(), level));
        let variables: BTreeMap<String, String> = isolation.into_iter().chain(self.variables.set.clone()).collect();
        match written_in_rust.iter().rfind(|target| target.name() == name) {
            Some(target) => {
                ensure!(!variables.contains_key(ISOLATION), "{name} has no levels of isolation to choose from");
                ensure!(variables.is_empty(), "--set is for the variables of a target file, and {name} has none");
                Ok(target.clone())
            }
            None if name == maelstrom::NAME => Ok(Arc::new(Maelstrom::new(&variables, &self.hosts)?)),
            #[cfg(target_os = "linux")]
            None => Ok(Arc::new(super::file::TargetFile::load(name, &variables, &known, &self.hosts)?)),
            #[cfg(not(target_os = "linux"))]
            None => anyhow::bail!("{name} is not one of {}, and presets and target files need Linux", known.join(", ")),
        }
    }

    #[cfg(feature = "store")]
    fn older_program(&self) -> Result<Option<PathBuf>> {
        use std::os::unix::fs::PermissionsExt;
        let Some(path) = &self.upgrade_from else { return Ok(None) };
        let is_program = path.is_file() && path.metadata()?.permissions().mode() & 0o111 != 0;
        ensure!(is_program, "--upgrade-from {}: there is no such program", path.display());
        let is_own = path.canonicalize()? == std::env::current_exe()?;
        ensure!(
            !is_own,
            "--upgrade-from {}: that is this very program, so an upgrade would test nothing",
            path.display()
        );
        // The nodes start in their own folders.
        Ok(Some(std::path::absolute(path)?))
    }

    /// The shape that a run of this target records. It is an error to ask for one that the target would ignore.
    #[cfg_attr(not(feature = "store"), expect(unused, reason = "only the store has a shape"))]
    pub fn checked_shape(&self, target: &dyn Target) -> Result<BTreeMap<String, Value>> {
        #[cfg(feature = "store")]
        if target.name() == store::NAME {
            // Rust code and test.json can give any numbers, so they are held to the ranges of their flags.
            let shape: system::Shape = flags::parse(flags::print(&self.shape)?)?;
            return Ok(serde_json::from_value(serde_json::to_value(shape)?)?);
        } else {
            ensure!(
                flags::print(&self.shape)?.is_empty(),
                "--groups, --replicas, --observers and --shards are for shardkv; a target's file lists its own nodes"
            );
        }
        Ok(BTreeMap::new())
    }
}

/// The target that is tested when none is named. It is empty if this build has none.
pub fn default_name(added: &[Arc<dyn Target>]) -> &str {
    #[cfg(feature = "store")]
    if added.is_empty() {
        return store::NAME;
    }
    added.last().map_or("", |target| target.name())
}
