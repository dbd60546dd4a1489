//! A reader that stays with one node.

use super::{Client, Error};
use crate::protocol::{Answer, Request};
use crate::router::{Destination, Trace};
use crate::{Config, GroupId, Member};
use bytes::Bytes;
use std::collections::HashMap;

/// Keeps reading from the same node of each group for as long as that node answers. An ordinary
/// client soon leaves a leader that has been cut off, and would never see its stale reads.
pub struct Pinned {
    client: Client,
    /// Which member of a group to start with.
    rank: usize,
    pins: HashMap<GroupId, Option<Member>>,
}

impl Pinned {
    /// Readers with different ranks start on different members.
    pub fn new(client: Client, rank: usize) -> Pinned {
        Pinned { client, rank, pins: HashMap::new() }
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
        let pin = {
            let routes = self.client.router.routes();
            routes.group(to).and_then(|group| {
                let members = routes.directory.members(group);
                self.pins.entry(group).or_insert_with(|| members.get(self.rank % members.len().max(1)).copied()).take()
            })
        };
        self.client.trace = Trace { node: pin, ..Trace::default() };
        let pinned = match pin {
            Some(node) => self.client.ask(node, request(), self.client.timeout).await.ok(),
            None => None,
        };
        let answer = match pinned {
            Some(answer) => answer,
            None => self.client.read(to, &request()).await?,
        };
        self.pins.extend(self.client.trace.node.map(|node| (node.id.group, Some(node))));
        Ok(answer)
    }
}
