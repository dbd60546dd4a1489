//! A reader that stays with one node.

use super::{Client, Error};
use crate::protocol::{Answer, Request};
use crate::router::{Destination, Trace};
use crate::{Config, GroupId, Member};
use bytes::Bytes;
use std::collections::HashMap;

/// Now and then a reader asks another member, and moves there if that one answers too.
const TRY_ANOTHER_EVERY: usize = 20;

/// Keeps reading from the same node of each group for as long as that node answers. An ordinary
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
    pub fn trace(&self) -> &Trace {
        &self.client.trace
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
                self.client.trace = Trace { node: Some(node), ..Trace::default() };
                self.pins.insert(node.id.group, node);
                return Ok(answer);
            }
        }
        let answer = self.client.read(to, &request()).await?;
        self.pins.extend(self.client.trace.node.map(|node| (node.id.group, node)));
        Ok(answer)
    }
}
