//! What makes each of Maelstrom's workloads: its requests, their messages, and its checker.

use super::{kafka, lin_kv, simple, txn};
use crate::api::{Driver, Load, Run, Setup, Workload};
use crate::targets::maelstrom::link::{Failure, Link};
use crate::targets::maelstrom::options::Options;
use anyhow::Result;
use async_trait::async_trait;
use checker::Builtin::{self, *};
use checker::events::Request;
use checker::{AtLevels, Checker, Levels};
use serde_json::Value;
use std::sync::Arc;
use std::time::Duration;

/// Each workload's name and model. The first is the default.
pub const WORKLOADS: [(&str, Builtin); 10] = [
    ("lin-kv", LinKv),
    ("echo", Echo),
    ("unique-ids", UniqueIds),
    ("broadcast", Broadcast),
    ("g-set", GSet),
    ("g-counter", GCounter),
    ("pn-counter", PnCounter),
    ("kafka", Log),
    ("txn-list-append", ListAppend),
    ("txn-rw-register", RwRegister),
];

pub struct MaelstromWorkload {
    name: &'static str,
    model: Builtin,
    pub options: Options,
}

impl MaelstromWorkload {
    pub fn all(options: &Options) -> Vec<Arc<MaelstromWorkload>> {
        WORKLOADS.map(|(name, model)| Arc::new(MaelstromWorkload { name, model, options: options.clone() })).into()
    }

    /// Exchanges the messages of one operation, and gives its result.
    pub(in super::super) async fn perform(&self, link: &mut Link, request: &Request) -> Result<Value, Failure> {
        match self.model {
            LinKv => lin_kv::perform(link, request).await,
            Log => kafka::perform(link, request, self.options.recovery_time).await,
            ListAppend | RwRegister => txn::perform(link, request, self.model == ListAppend).await,
            model => simple::perform(link, request, model).await,
        }
    }

    /// How long the nodes get before the final reads.
    pub fn quiet_time(&self) -> Duration {
        match self.model {
            LinKv | Echo | UniqueIds => Duration::ZERO,
            ListAppend | RwRegister => self.options.recovery_time.min(Duration::from_secs(2)),
            _ => self.options.recovery_time,
        }
    }

    /// How long a client waits for a reply.
    pub fn timeout(&self) -> Duration {
        let latency = Duration::from_millis(self.options.latency.into());
        if self.model == LinKv { Duration::from_secs(1).max(10 * latency) } else { Duration::from_secs(5) }
    }

    /// Whether a definite error is taken at its word.
    pub fn has_definite_errors(&self) -> bool {
        !matches!(self.model, GSet | GCounter | PnCounter)
    }

    /// The neighbours that each node is told of after `init`.
    pub fn topology(&self) -> Option<Value> {
        (self.model == Broadcast).then(|| self.options.topology.of(&self.options.names))
    }
}

impl Workload for MaelstromWorkload {
    fn name(&self) -> &str {
        self.name
    }

    fn load(&self, setup: &Setup) -> Result<Load> {
        Ok(match self.model {
            _ if setup.settings.rate == 0.0 => Load::Driven(Box::new(Idle)),
            LinKv => lin_kv::load(self.options.names.len(), setup.settings.concurrency),
            Log => kafka::load(&self.options),
            ListAppend | RwRegister => txn::load(&self.options, self.model == ListAppend),
            model => simple::load(model),
        })
    }

    fn checker(&self) -> Box<dyn Checker> {
        match self.model {
            model @ (ListAppend | RwRegister) => {
                Box::new(AtLevels { model, levels: Levels::of(self.options.consistency_models.iter().copied()) })
            }
            model => Box::new(model),
        }
    }

    fn model(&self) -> Option<String> {
        self.checker().as_builtin().map(|_| self.name.into())
    }

    /// Other nodes may be right and send each other nothing, because they share no state or keep it in a service.
    fn nodes_must_talk(&self) -> bool {
        self.model == Broadcast
    }
}

/// Maelstrom's `--rate 0`, with which people watch their nodes elect a leader.
struct Idle;

#[async_trait(?Send)]
impl Driver for Idle {
    async fn start(&self, _: &Run) -> Result<()> {
        Ok(())
    }

    async fn load(&self, run: &Run) -> Result<()> {
        run.stop.wait().await;
        Ok(())
    }

    async fn finish(&self, _: &Run, _: Duration) -> Result<Option<String>> {
        Ok(None)
    }
}
