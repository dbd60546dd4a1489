//! What makes one of Maelstrom's workloads: its requests, their messages, and its checker.

use super::client::Failure;
use super::link::Link;
use crate::api::{Driver, Generator, Load, Run, Setup, Workload};
use anyhow::Result;
use async_trait::async_trait;
use checker::Checker;
use checker::events::Request;
use serde_json::Value;
use std::sync::Arc;
use std::time::Duration;

#[async_trait(?Send)]
pub(super) trait Protocol: Send + Sync {
    fn name(&self) -> &'static str;

    fn generator(&self, setup: &Setup) -> Box<dyn Generator>;

    /// Exchanges the messages of one operation, and gives its result.
    async fn perform(&self, link: &mut Link, request: &Request) -> Result<Value, Failure>;

    fn checker(&self) -> Box<dyn Checker>;

    /// Whether a partition that meets no message has tested nothing. Most nodes may be right and send each other
    /// none, because they share no state or keep it in a service.
    fn nodes_must_talk(&self) -> bool {
        false
    }

    /// How long the nodes get before the final reads, given `--recovery-time`.
    fn quiet_time(&self, _recovery: Duration) -> Duration {
        Duration::ZERO
    }

    /// How long a client waits for a reply, given `--latency`.
    fn timeout(&self, _latency: Duration) -> Duration {
        Duration::from_secs(5)
    }

    /// Whether a definite error is taken at its word.
    fn has_definite_errors(&self) -> bool {
        true
    }

    fn has_topology(&self) -> bool {
        false
    }
}

pub(super) struct AsWorkload(pub Arc<dyn Protocol>);

impl Workload for AsWorkload {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn load(&self, setup: &Setup) -> Result<Load> {
        Ok(if setup.settings.rate == 0.0 {
            Load::Driven(Box::new(Idle))
        } else {
            Load::Clients(self.0.generator(setup))
        })
    }

    fn checker(&self) -> Box<dyn Checker> {
        self.0.checker()
    }

    fn model(&self) -> Option<String> {
        self.0.checker().as_builtin().map(|_| self.0.name().into())
    }

    fn nodes_must_talk(&self) -> bool {
        self.0.nodes_must_talk()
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
