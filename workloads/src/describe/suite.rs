//! The parts that tests can name.

use crate::api::{Abilities, Target, Workload};
use crate::targets::{self, TargetOptions};
use crate::workloads;
use anyhow::Result;
use checker::{Builtin, Checker};
use itertools::{Itertools, chain};
use nemesis::{Ability, Fault};
use reports::Settings;
use std::sync::Arc;

/// The targets, workloads and faults that can be asked for by name.
///
/// [`Suite::main`] is the whole `shardquake` command with your own parts added. A part replaces an
/// earlier one of the same name.
#[derive(Clone)]
pub struct Suite {
    pub(crate) added_targets: Vec<Arc<dyn Target>>,
    pub(crate) faults: Vec<Arc<dyn Fault>>,
    builtin_workloads: Vec<Arc<dyn Workload>>,
    /// Their authors know what they run on, so no target need list them.
    pub(crate) added_workloads: Vec<Arc<dyn Workload>>,
}

impl Suite {
    /// What Shardquake comes with.
    pub fn builtin() -> Suite {
        Suite {
            added_targets: Vec::new(),
            faults: nemesis::builtin_faults(),
            builtin_workloads: workloads::builtin(),
            added_workloads: Vec::new(),
        }
    }

    /// Adds a target. The last one added is the default.
    pub fn target(mut self, target: impl Target + 'static) -> Suite {
        self.added_targets.push(Arc::new(target));
        self
    }

    /// Adds a workload.
    pub fn workload(mut self, workload: impl Workload + 'static) -> Suite {
        self.added_workloads.push(Arc::new(workload));
        self
    }

    /// Adds a fault, which `all` then includes for each target that has what it needs.
    pub fn fault(mut self, fault: impl Fault + 'static) -> Suite {
        self.faults.retain(|known| known.name() != fault.name());
        self.faults.push(Arc::new(fault));
        self
    }

    pub(crate) fn default_target(&self) -> &str {
        targets::default_name(&self.added_targets)
    }

    pub(crate) fn open(&self, target: &TargetOptions) -> Result<Arc<dyn Target>> {
        target.open(&self.added_targets)
    }

    /// Those that come first hide others of the same name.
    pub(crate) fn workloads(&self, abilities: &Abilities) -> Vec<Arc<dyn Workload>> {
        chain!(self.added_workloads.iter().rev(), &abilities.own_workloads, &self.builtin_workloads).cloned().collect()
    }

    /// The names of those that a target offers, with its default first.
    pub(crate) fn workloads_offered(&self, abilities: &Abilities) -> Vec<String> {
        let names = |workloads: &[Arc<dyn Workload>]| workloads.iter().map(|workload| workload.name().into()).collect();
        match (&abilities.workloads[..], &self.added_workloads[..]) {
            ([], []) => workloads::USUAL.map(String::from).into(),
            ([], added) => names(added),
            (listed, _) => listed.into(),
        }
    }

    pub(crate) fn faults_offered(&self, abilities: &Abilities) -> Vec<Arc<dyn Fault>> {
        let is_possible = |fault: &&Arc<dyn Fault>| Ability::refusal(fault.needs(), &abilities.allows).is_none();
        let is_hidden = |fault: &&Arc<dyn Fault>| abilities.own_faults.iter().any(|own| own.name() == fault.name());
        let offered = self.faults.iter().filter(|fault| is_possible(fault) && !is_hidden(fault));
        let roles = &abilities.roles;
        let is_taken = |fault: &&Arc<dyn Fault>| roles.is_empty() || roles.iter().any(|role| role.takes(fault.name()));
        offered.chain(&abilities.own_faults).filter(is_taken).cloned().collect()
    }

    pub(crate) fn all_workloads(&self) -> Vec<Arc<dyn Workload>> {
        let mut all = self.workloads(&Abilities::new([]));
        let builtin = TargetOptions::default().open(&[]).ok();
        let targets = builtin.iter().chain(&self.added_targets);
        all.extend(targets.flat_map(|target| target.abilities(&Settings::default()).own_workloads));
        all
    }

    /// What `check --model` takes.
    pub(crate) fn model_names(&self) -> Vec<String> {
        let own = self.all_workloads().into_iter().map(|workload| workload.model().unwrap_or(workload.name().into()));
        Builtin::names().map(String::from).chain(own).unique().collect()
    }

    /// A workload whose checker has no name of its own lends it its name.
    pub(crate) fn checker(&self, model: &str) -> Option<Box<dyn Checker>> {
        if let Ok(builtin) = model.parse::<Builtin>() {
            return Some(Box::new(builtin));
        }
        let has_it = |workload: &Arc<dyn Workload>| workload.model().as_deref().unwrap_or(workload.name()) == model;
        self.all_workloads().into_iter().find(has_it).map(|workload| workload.checker())
    }

    /// The checker of a run, if it is at hand.
    pub(crate) fn checker_of(&self, folder: &reports::RunFolder) -> Option<Box<dyn Checker>> {
        let added = || self.added_workloads.iter().rfind(|workload| workload.name() == folder.info.settings.workload);
        match folder.scope().model {
            Some(model) => self.checker(&model),
            None => added().map(|workload| workload.checker()),
        }
    }
}
