//! The kinds of node that a system has, and which faults may hit each.

use crate::plan::ability::Ability;
use crate::plan::step::ScheduledStep;
use std::collections::BTreeMap;

/// One kind of node, such as a database or its proxy. Its nodes are one group.
#[derive(Clone, Debug, Default)]
pub struct Role {
    /// What a plan and the command line call it.
    pub name: String,
    /// As in [`Node::group`](crate::Node::group).
    pub group: u32,
    /// Its nodes' names.
    pub nodes: Vec<String>,
    /// Those of the target's abilities that this role has.
    pub abilities: Vec<Ability>,
    /// The faults that may hit it. `None` stands for all.
    pub only: Option<Vec<String>>,
    /// The faults that are kept off it all the same.
    pub spared: Vec<String>,
    /// Whether it can say which of its nodes leads.
    pub names_leader: bool,
    /// Whether another of its nodes is meant to take over from the leader.
    pub fails_over: bool,
}

impl Role {
    /// Whether the fault with this name may hit it.
    pub fn takes(&self, fault: &str) -> bool {
        let lists = |names: &Vec<String>| names.iter().any(|name| name == fault);
        self.only.as_ref().is_none_or(lists) && !lists(&self.spared)
    }
}

/// Gives each step a role. The roles take turns at each fault, since chance would often leave one out of a short run.
pub(crate) fn deal_out(roles: &[Role], steps: &mut [ScheduledStep]) {
    let (mut firsts, mut turns) = (BTreeMap::new(), BTreeMap::<(String, String), usize>::new());
    // A volley goes wherever the sites are.
    for step in steps.iter_mut().filter(|step| step.when.is_none()) {
        let mut takers: Vec<&Role> = roles.iter().filter(|role| role.takes(&step.fault)).collect();
        if step.variant == "leader" {
            let rank = |role: &&Role| (role.names_leader, role.nodes.len() > 1);
            let best = takers.iter().map(rank).max();
            takers.retain(|role| Some(rank(role)) == best);
        }
        // Each variant has its own turns. Otherwise one that comes in every round could always get the same role.
        let begun = turns.keys().filter(|(fault, _)| *fault == step.fault).count();
        let first = *firsts.entry(step.fault.clone()).or_insert(step.pick as usize);
        let turn = turns.entry((step.fault.clone(), step.variant.clone())).or_insert(first + begun);
        let Some(role) = takers.get(*turn % takers.len().max(1)) else { continue };
        *turn += 1;
        step.role = Some(role.name.clone());
        step.awaits_failover &= role.fails_over;
    }
}
