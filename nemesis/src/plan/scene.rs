//! What all the steps of a run act on, and what they share.

use crate::machine::network::links::Links;
use crate::machine::processes::Processes;
use crate::plan::ability::Ability;
use crate::plan::client_pauses::ClientPauses;
use crate::plan::failover::Failovers;
use crate::plan::pace::Pace;
use crate::plan::ranking::Ranking;
use crate::plan::role::Role;
use crate::plan::sites::Sites;
use crate::plan::stop::Stop;
use crate::plan::system::System;
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use tokio::sync::Mutex;

/// Everything that faults act on.
#[non_exhaustive]
pub struct Scene<'a> {
    /// The system under test.
    pub system: &'a dyn System,
    /// What it lets faults do. That is nothing unless this is set.
    pub abilities: &'a [Ability],
    /// Its kinds of node. Without any, every fault may hit every node.
    pub roles: &'a [Role],
    /// Its nodes' processes and machines.
    pub processes: &'a Processes,
    /// Its network.
    pub links: &'a Links,
    /// The clients' hosts that faults may cut off.
    pub clients: &'a [String],
    /// Those that faults may disturb, but not cut off. There are none unless this is set.
    pub spared_clients: &'a [String],
    /// Where the clients learn that a step wants one of them stopped.
    pub client_pauses: ClientPauses,
    /// Ends the schedule early.
    pub stop: &'a Stop,
    /// The clock that steps start by. It starts when the scene is made.
    pub pace: Pace,
    /// What is known of the system's failovers.
    pub failovers: Failovers,
    /// What is known of the nodes' sites.
    pub sites: Sites,
    /// Whether a partition tests anything only if it meets packets between nodes. That is so unless this is cleared.
    pub nodes_must_talk: bool,
    /// Whether somebody has just asked for the step, so that it must do exactly that or nothing. It is unset by default.
    pub is_interactive: bool,
    /// For each fault that has cut links between nodes, whether any packet met such a cut.
    pub(crate) cuts_met: RefCell<BTreeMap<String, bool>>,
    /// The faults of which some step has ended, and had its effect, each with the nodes that such steps hit.
    pub(crate) effective_faults: RefCell<BTreeMap<String, BTreeSet<String>>>,
    /// Each group with the position of each version to which one of its nodes has been moved.
    pub(crate) versions_reached: RefCell<BTreeSet<(u32, usize)>>,
    /// Held while shards are moved, since two steps that did so at once would undo each other's aim.
    pub(crate) shard_changes: Mutex<()>,
    /// Held while members are changed, for the same reason.
    pub(crate) member_changes: Mutex<()>,
    /// Held while a clock is wrong, while the power is cut, and while a disk is harmed.
    pub(crate) clock_changes: Mutex<()>,
    pub(crate) power_cuts: Mutex<()>,
    disk_changes: Mutex<()>,
    /// Held while a step waits for a failover.
    pub(crate) failover_waits: Mutex<()>,
    /// Held from when a step begins to wait for its site until it has struck, so that such steps keep their order.
    pub(crate) site_waits: Mutex<()>,
    /// The sites that steps have waited for in vain.
    pub(crate) sites_missed: RefCell<BTreeSet<String>>,
    /// Whether a step has held a node at the site that it named.
    pub(super) has_met_a_site: Cell<bool>,
    pub(super) ranking: RefCell<Ranking>,
}

impl<'a> Scene<'a> {
    /// Each argument is the field of the same name.
    pub fn new(
        system: &'a dyn System,
        processes: &'a Processes,
        links: &'a Links,
        clients: &'a [String],
        stop: &'a Stop,
    ) -> Scene<'a> {
        Scene {
            system,
            abilities: &[],
            roles: &[],
            processes,
            links,
            clients,
            spared_clients: &[],
            client_pauses: ClientPauses::default(),
            stop,
            pace: Pace::starting_now(),
            failovers: Failovers::default(),
            sites: Sites::default(),
            nodes_must_talk: true,
            is_interactive: false,
            cuts_met: RefCell::default(),
            effective_faults: RefCell::default(),
            versions_reached: RefCell::default(),
            shard_changes: Mutex::new(()),
            member_changes: Mutex::new(()),
            clock_changes: Mutex::new(()),
            power_cuts: Mutex::new(()),
            disk_changes: Mutex::new(()),
            failover_waits: Mutex::new(()),
            site_waits: Mutex::new(()),
            sites_missed: RefCell::default(),
            has_met_a_site: Cell::new(false),
            ranking: RefCell::default(),
        }
    }

    /// The faults that have cut only nodes that sent each other nothing meanwhile.
    pub fn cuts_between_silent_nodes(&self) -> Vec<String> {
        let cuts = self.cuts_met.borrow();
        cuts.iter().filter(|(_, was_met)| self.nodes_must_talk && !**was_met).map(|(fault, _)| fault.clone()).collect()
    }

    /// The sites that steps named, and that no node reached in time. Those steps struck all the same.
    pub fn sites_not_reached(&self) -> Vec<String> {
        self.sites_missed.borrow().iter().cloned().collect()
    }

    /// Whether steps have waited for the sites that they named, and every one of them in vain.
    pub fn has_missed_every_site(&self) -> bool {
        !self.has_met_a_site.get() && !self.sites_missed.borrow().is_empty()
    }

    /// Whether a step of this fault has had its effect on a node of the role.
    pub fn has_hit(&self, fault: &str, role: &Role) -> bool {
        self.effective_faults.borrow().get(fault).is_some_and(|hit| role.nodes.iter().any(|node| hit.contains(node)))
    }

    /// The first of a role's versions that none of its nodes has run.
    pub fn version_not_reached(&self, role: &Role) -> Option<String> {
        let names = self.system.versions().ok()?.of(role.nodes.first()?)?.names;
        let reached = self.versions_reached.borrow();
        (1..names.len())
            .find(|&version| !reached.contains(&(role.group, version)))
            .map(|version| names[version].clone())
    }

    /// Held while a disk is harmed. Where that can end in wiping the node, no other may be wiped meanwhile.
    pub(crate) fn disk_changes(&self) -> &Mutex<()> {
        if self.abilities.contains(&Ability::Rejoin) { &self.member_changes } else { &self.disk_changes }
    }

    pub(crate) fn role_of(&self, group: u32) -> Option<&'a Role> {
        self.roles.iter().find(|role| role.group == group)
    }

    /// Whether the system has an ability for this node.
    pub(crate) fn allows(&self, ability: Ability, node: &str) -> bool {
        let role = self.roles.iter().find(|role| role.nodes.iter().any(|own| own == node));
        role.map_or(self.abilities, |role| &role.abilities).contains(&ability)
    }

    /// Whether a power cut must wait until the nodes are back from the last, since otherwise they might never serve.
    /// A system that needs no drive for a power cut is one that was built for these tests, and is back at once.
    pub(crate) fn recovers_slowly(&self) -> bool {
        self.processes.machines().iter().any(|machine| machine.filesystem().is_some())
    }
}
