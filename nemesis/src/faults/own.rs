//! A fault that the system under test defines for itself.

use super::repair::until_ready;
use crate::{Act, Fault};
use anyhow::Result;
use async_trait::async_trait;

/// Hits one node through [`System::own_fault`](crate::System::own_fault).
pub struct OwnFault {
    name: String,
    heals: bool,
}

impl OwnFault {
    /// One that is started, held and healed.
    pub fn new(name: &str) -> OwnFault {
        OwnFault { name: name.into(), heals: true }
    }

    /// One that is over as soon as it has happened.
    pub fn one_shot(name: &str) -> OwnFault {
        OwnFault { name: name.into(), heals: false }
    }
}

#[async_trait(?Send)]
impl Fault for OwnFault {
    fn name(&self) -> &str {
        &self.name
    }

    async fn run(&self, act: &mut Act<'_>) -> Result<()> {
        let node = act.victim().await;
        let mut started = act.scene.system.own_fault(&self.name, &node, false).await;
        // Some commands are meant for a node that is down, so only one that failed on it is put off.
        if started.is_err() && act.scene.processes.id(&node).is_none() {
            act.wait_until_any_runs(std::slice::from_ref(&node)).await;
            if act.scene.processes.id(&node).is_some() {
                until_ready(act, &node, || act.scene.stop.is_set()).await;
                started = act.scene.system.own_fault(&self.name, &node, false).await;
            }
        }
        if started.is_ok() {
            act.announce(format!("{} on {node}", self.name), std::slice::from_ref(&node));
        }
        if !self.heals {
            return started;
        }
        if started.is_ok() {
            act.hold().await;
        }
        // A start that failed may have done half its work.
        started.and(act.scene.system.own_fault(&self.name, &node, true).await)
    }
}
