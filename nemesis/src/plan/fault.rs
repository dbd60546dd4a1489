//! What a fault is.

use crate::plan::ability::Ability;
use crate::plan::act::Act;
use anyhow::{Context, Result};
use async_trait::async_trait;
use std::sync::Arc;

/// Something that goes wrong for a while, and is then healed.
#[async_trait(?Send)]
pub trait Fault: Send + Sync {
    /// What `--nemesis` calls it.
    fn name(&self) -> &str;

    /// Starts the fault, tells of it with [`Act::announce`], waits with [`Act::hold`] and heals it.
    /// A step that ends in an error does not count as a fault that happened.
    async fn run(&self, act: &mut Act<'_>) -> Result<()>;

    /// Its forms. The default suits a fault that hits [`Act::victim`].
    fn variants(&self) -> Vec<Variant> {
        vec![Variant::new("node", 1.5, 3.5), Variant::new("leader", 1.5, 3.5)]
    }

    /// It is offered only to targets that have all of these. Nodes get a drive or a clock of their own only if some
    /// fault of the run needs one.
    fn needs(&self) -> &[Ability] {
        &[]
    }

    /// Whether `all` includes it.
    fn is_part_of_all(&self) -> bool {
        true
    }

    /// Whether only a run can show that a target cannot take it. Under `all` that is then no reason for doubt.
    fn may_prove_impossible(&self) -> bool {
        false
    }
}

pub(crate) fn find<'a>(name: &str, faults: &'a [Arc<dyn Fault>]) -> Result<&'a dyn Fault> {
    faults.iter().map(|fault| &**fault).find(|fault| fault.name() == name).with_context(|| {
        let names: Vec<&str> = faults.iter().map(|fault| fault.name()).collect();
        format!("the fault {name:?} is not one of {}", names.join(", "))
    })
}

/// Whether the fault ends a node and starts it again, and so can be used in a volley.
pub(crate) fn crashes(fault: &dyn Fault) -> bool {
    fault.variants().iter().any(|variant| variant.is_crash)
}

/// One form of a fault.
#[derive(Clone, Copy, Debug)]
pub struct Variant {
    pub(crate) name: &'static str,
    pub(crate) least_seconds: f64,
    pub(crate) most_seconds: f64,
    pub(crate) always_planned: bool,
    pub(crate) is_mild: bool,
    pub(crate) is_brief: bool,
    pub(crate) only_with: Option<&'static str>,
    pub(crate) needs_shards: bool,
    pub(crate) needs_groups: bool,
    pub(crate) may_depose: bool,
    pub(crate) outlasts_lease: bool,
    pub(crate) is_crash: bool,
    pub(crate) is_drawn: bool,
    pub(crate) needs_held_call: bool,
    pub(crate) extra_steps: usize,
    pub(crate) is_undisturbed: bool,
}

impl Variant {
    /// Each step of it lasts a time between these two.
    pub const fn new(name: &'static str, least_seconds: f64, most_seconds: f64) -> Variant {
        Variant {
            name,
            least_seconds,
            most_seconds,
            always_planned: false,
            is_mild: false,
            is_brief: false,
            only_with: None,
            needs_shards: false,
            needs_groups: false,
            may_depose: false,
            outlasts_lease: false,
            is_crash: false,
            is_drawn: true,
            needs_held_call: false,
            extra_steps: 0,
            is_undisturbed: false,
        }
    }

    /// What a plan calls it.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// How many seconds it takes, if it is no state that could be held for any time.
    pub fn own_length(&self) -> Option<f64> {
        (self.is_brief || self.most_seconds == 0.0).then_some(self.most_seconds)
    }

    /// Whether it makes sense for a system with or without shards, and with this many roles, whatever its clients do.
    pub const fn suits(&self, is_sharded: bool, roles: usize) -> bool {
        self.is_drawn && !self.outlasts_lease && (is_sharded || !self.needs_shards && (roles > 1 || !self.needs_groups))
    }

    /// It exposes a class of bug that little else does, so it comes in every round of the plan.
    /// Unless it is mild, it also waits for earlier faults to end, to have a working system to aim at.
    pub const fn always_planned(self) -> Variant {
        Variant { always_planned: true, ..self }
    }

    /// It disturbs too little for other steps to wait for it.
    pub const fn mild(self) -> Variant {
        Variant { is_mild: true, ..self }
    }

    /// It neither waits for other steps nor is waited for, but it does disturb, so the next step comes
    /// after half the usual interval.
    pub const fn brief(self) -> Variant {
        Variant { is_mild: true, is_brief: true, ..self }
    }

    /// It is planned only if this other fault was asked for.
    pub const fn only_with(self, fault: &'static str) -> Variant {
        Variant { only_with: Some(fault), ..self }
    }

    /// It is planned only for a system that has a controller and groups.
    pub const fn needing_shards(self) -> Variant {
        Variant { needs_shards: true, ..self }
    }

    /// It is planned only for a system that has several groups, be they shards' or roles'.
    pub(crate) const fn needing_groups(self) -> Variant {
        Variant { needs_groups: true, ..self }
    }

    /// It is planned only if the clients hold leases, and its times are what it lasts beyond a lease.
    pub(crate) const fn outlasting_lease(self) -> Variant {
        Variant { outlasts_lease: true, ..self }
    }

    /// It ends one node and starts it again, so volleys use it. Its fault must have a variant `majority` too.
    pub(crate) const fn crashing(self) -> Variant {
        Variant { is_crash: true, ..self }
    }

    /// A plan may name it, but the planner does not choose it.
    pub(crate) const fn never_drawn(self) -> Variant {
        Variant { is_drawn: false, ..self }
    }

    /// It acts on the call before which its step holds a node.
    pub(crate) const fn needing_held_call(self) -> Variant {
        Variant { needs_held_call: true, is_drawn: false, ..self }
    }

    /// Besides its turns, it has about this many steps a minute at the usual interval, which hold no other step up.
    /// That suits a short fault on one group, which needs many tries to meet the moment that matters.
    pub(crate) const fn with_extra_steps(self, a_minute: usize) -> Variant {
        Variant { extra_steps: a_minute, ..self }
    }

    /// It needs leaders that last, so no extra steps come while it is in force.
    pub(crate) const fn undisturbed(self) -> Variant {
        Variant { is_undisturbed: true, ..self }
    }

    /// It can take a leader from its group, so it is held until the group has failed over.
    pub(crate) const fn deposing(self) -> Variant {
        Variant { may_depose: true, ..self }
    }
}
