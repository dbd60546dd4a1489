//! The part of [`crate::instruments`] that needs the client's types.

use super::pins::{Pins, TRY_ANOTHER_EVERY};
use super::{Client, Watch};
use crate::protocol::{Answer, Request};
use crate::router::{Attempts, Destination};
use crate::{Config, Error, KeyWrite, Member, NodeStatus};
use bytes::Bytes;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

/// # For tests
impl Client {
    /// Has the session keep reading from the same node of each group for as long as that node answers. An ordinary
    /// client soon leaves a leader that has been cut off, and would never see its stale reads. Readers with
    /// different numbers try different members.
    pub fn pinned(mut self, number: usize) -> Client {
        self.pins = Some(Pins { turn: number * TRY_ANOTHER_EVERY, nodes: HashMap::new() });
        self
    }

    /// How the last operation went.
    pub fn attempts(&self) -> &Attempts {
        &self.attempts
    }

    /// Sets how long operations keep trying, and returns the timeout that it replaces.
    pub fn replace_timeout(&mut self, timeout: Duration) -> Duration {
        std::mem::replace(&mut self.timeout, timeout)
    }

    /// The last write, as it was last sent.
    pub fn last_write(&self) -> Option<KeyWrite> {
        self.last_write.clone()
    }

    /// Sends a write again under its old id, as a network that had held a copy back would.
    pub async fn resend(mut self, write: KeyWrite) {
        let _ = self.read(Destination::Owner(&write.key.clone()), &Request::Write(write)).await;
    }

    /// The configuration by which the client now routes.
    pub fn routing_config(&self) -> Option<Arc<Config>> {
        self.router.routes().config.clone()
    }

    /// One node's own report, if it answers in time.
    pub async fn status_of(&self, node: Member, timeout: Duration) -> Option<NodeStatus> {
        let Ok(Answer::Status(status)) = self.ask(node, &Request::Status, timeout).await else { return None };
        Some(status)
    }

    /// Has one node snapshot its state and drop its log.
    pub async fn compact(&self, node: Member, timeout: Duration) -> Result<(), Error> {
        self.ask(node, &Request::Compact, timeout).await.map(drop)
    }

    /// Reads at one node, whoever owns the key.
    pub async fn get_at(&self, node: Member, key: &str) -> Result<Option<Bytes>, Error> {
        match self.ask(node, &Request::Get(key.into()), Duration::from_secs(2)).await? {
            Answer::Value(value) => Ok(value),
            _ => Err(Error::mismatch()),
        }
    }
}

/// # For tests
impl Watch {
    /// How the last call went.
    pub fn attempts(&self) -> &Attempts {
        self.client.attempts()
    }
}
