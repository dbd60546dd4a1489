//! A fault that the system under test defines for itself.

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
        let started = act.scene.system.own_fault(&self.name, &node, false).await;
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
