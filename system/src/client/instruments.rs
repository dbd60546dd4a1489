//! The part of [`crate::instruments`] that needs the client's types.

use super::{Client, Error, SentWrite};
use crate::protocol::{Answer, Request};
use crate::router::{Attempts, Destination};
use crate::{Config, GroupId, Member, NodeStatus};
use bytes::Bytes;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

/// # For tests
impl Client {
    /// How the last operation went.
    pub fn attempts(&self) -> &Attempts {
        &self.attempts
    }

    /// Sets how long operations keep trying, and returns the timeout that it replaces.
    pub fn replace_timeout(&mut self, timeout: Duration) -> Duration {
        std::mem::replace(&mut self.timeout, timeout)
    }

    /// The last write, as it was last sent.
    pub fn last_write(&self) -> Option<SentWrite> {
        self.last_write.clone()
    }

    /// Sends a write again under its old id, as a network that had held a copy back would.
    pub async fn resend(mut self, SentWrite { write_id, key, write }: SentWrite) {
        let _ = self.read(Destination::Owner(&key), &Request::Write(write_id, key.clone(), write)).await;
    }

    /// The configuration by which the client now routes.
    pub fn routing_config(&self) -> Option<Arc<Config>> {
        self.router.routes().config.clone()
    }

    /// One node's own report, if it answers in time.
    pub async fn status_of(&self, node: Member, timeout: Duration) -> Option<NodeStatus> {
        match self.ask(node, Request::Status, timeout).await {
            Ok(Answer::Status(status)) => Some(status),
            _ => None,
        }
    }

    /// Has one node snapshot its state and drop its log.
    pub async fn compact(&self, node: Member, timeout: Duration) -> Result<(), Error> {
        self.ask(node, Request::Compact, timeout).await.map(drop)
    }

    /// Reads at one node, whoever owns the key.
    pub async fn get_at(&self, node: Member, key: &str) -> Result<(), Error> {
        self.ask(node, Request::Get(key.into()), Duration::from_secs(2)).await.map(drop)
    }
}

/// Now and then a reader asks another member, and moves there if that one answers too.
const TRY_ANOTHER_EVERY: usize = 20;

/// A reader for tests. It keeps reading from the same node of each group for as long as that node answers. An ordinary
/// client soon leaves a leader that has been cut off, and would never see its stale reads.
pub struct Pinned {
    client: Client,
    /// Counts reads, from a start that differs between readers.
    turn: usize,
    pins: HashMap<GroupId, Member>,
}

impl Pinned {
    /// Readers with different numbers try different members.
    pub fn new(client: Client, number: usize) -> Pinned {
        Pinned { client, turn: number * TRY_ANOTHER_EVERY, pins: HashMap::new() }
    }

    /// An ordinary session on the same host.
    pub fn fork(&self) -> Client {
        self.client.fork()
    }

    /// How the last read went.
    pub fn attempts(&self) -> &Attempts {
        &self.client.attempts
    }

    /// As [`Client::get`].
    pub async fn get(&mut self, key: &str) -> Result<Option<Bytes>, Error> {
        match self.read(Destination::Owner(key), || Request::Get(key.into())).await? {
            Answer::Value(value) => Ok(value),
            _ => Err(Error::mismatch()),
        }
    }

    /// As [`Client::query`], for the newest configuration.
    pub async fn query(&mut self) -> Result<Config, Error> {
        match self.read(Destination::Leader(GroupId::CONTROLLER), || Request::Query(None)).await? {
            Answer::Config(config) => Ok(Config::clone(&config)),
            _ => Err(Error::mismatch()),
        }
    }

    async fn read(&mut self, to: Destination<'_>, request: impl Fn() -> Request) -> Result<Answer, Error> {
        let candidates = {
            let routes = self.client.router.routes();
            let group = routes.group(to);
            let members = group.map_or(&[][..], |group| routes.directory.members(group));
            let another = members.iter().cycle().nth(self.turn / TRY_ANOTHER_EVERY % members.len().max(1));
            let pin = group.and_then(|group| self.pins.remove(&group));
            [another.copied().filter(|_| self.turn.is_multiple_of(TRY_ANOTHER_EVERY)), pin]
        };
        self.turn += 1;
        for node in candidates.into_iter().flatten() {
            if let Ok(answer) = self.client.ask(node, request(), self.client.timeout).await {
                self.client.attempts = Attempts { node: Some(node), ..Attempts::default() };
                self.pins.insert(node.id.group, node);
                return Ok(answer);
            }
        }
        let answer = self.client.read(to, &request()).await?;
        self.pins.extend(self.client.attempts.node.map(|node| (node.id.group, node)));
        Ok(answer)
    }
}
