//! Traps at the sites of some nodes, and the node that one of them holds.

use crate::machine::handle::Machine;
use crate::machine::processes::Processes;
use crate::machine::site::{Catch, Trigger};
use anyhow::Result;
use futures_util::future::join_all;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use tokio::time::{Instant, sleep};

const POLL: Duration = Duration::from_millis(10);

/// A trap on one node. It outlasts the node's restarts, and dropping it lets a thread that it holds go on.
struct Trap {
    processes: Processes,
    machine: Machine,
    number: u64,
    triggers: Vec<Trigger>,
}

impl Drop for Trap {
    fn drop(&mut self) {
        // A host that cannot be asked is lost, and stops its node by itself.
        if self.machine.disarm(self.number).unwrap_or(false) {
            // This leaves a node paused if another fault has paused it.
            drop(self.processes.pause(&[self.machine.name().into()]));
        }
    }
}

/// A node that is held at a site, until this is dropped.
pub(crate) struct Held {
    trap: Trap,
    pub catch: Catch,
}

impl Held {
    pub fn node(&self) -> &str {
        self.trap.machine.name()
    }

    /// Has the call return EIO in place of being made.
    pub async fn fail_call(&self) -> Result<()> {
        self.trap.machine.fail_held_call(self.trap.number).await
    }
}

pub(crate) struct Traps {
    processes: Processes,
    set: Vec<Trap>,
}

impl Traps {
    pub fn new(processes: &Processes) -> Traps {
        Traps { processes: processes.clone(), set: Vec::new() }
    }

    /// Gives these nodes these triggers, of which the first wins if several apply.
    pub async fn arm(&mut self, nodes: &[String], triggers: &[Trigger]) {
        static TRAPS: AtomicU64 = AtomicU64::new(0);
        for machine in nodes.iter().filter_map(|node| self.processes.machine(node)) {
            if self.set.iter().all(|trap| trap.machine.name() != machine.name()) {
                let (processes, number) = (self.processes.clone(), TRAPS.fetch_add(1, Ordering::Relaxed));
                self.set.push(Trap { processes, machine, number, triggers: Vec::new() });
            }
        }
        let is_named = |trap: &&mut Trap| nodes.iter().any(|node| node == trap.machine.name());
        let arm = async |trap: &mut Trap| {
            if trap.triggers != triggers && trap.machine.arm(trap.number, triggers.into()).await.is_ok() {
                trap.triggers = triggers.into();
            }
        };
        join_all(self.set.iter_mut().filter(is_named).map(arm)).await;
    }

    /// Whether some node could be caught.
    pub fn is_any_armed(&self) -> bool {
        self.set.iter().any(|trap| !trap.triggers.is_empty())
    }

    /// Waits until a trap holds a node, or the time has come. The other traps stay. It can be cancelled without losing a
    /// catch.
    pub async fn until_sprung(&mut self, deadline: Instant) -> Option<Held> {
        loop {
            let catches = join_all(self.set.iter().map(|trap| trap.machine.catch(trap.number))).await;
            let mut catches = catches.into_iter().enumerate();
            if let Some((place, catch)) = catches.find_map(|(place, catch)| Some((place, catch.ok()??))) {
                return Some(Held { trap: self.set.remove(place), catch });
            }
            if Instant::now() >= deadline {
                return None;
            }
            sleep(POLL).await;
        }
    }
}
