//! Redis Cluster. Each operation is one command on one key, so a redirect means that nothing was done.

use super::args::Args;
use super::connection::{Aborted, Connection};
use super::redis::{Redis, open};
use anyhow::{Context, Result, anyhow};
use checker::events::{Outcome, Request};
use redis::{ErrorKind, RedisError, ServerErrorKind, cmd};
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::net::SocketAddr;
use std::time::Duration;

/// Nodes that disagree about a slot send a client round in a circle.
const MOST_REDIRECTS: usize = 5;

pub struct RedisCluster {
    /// Every request starts here, and so follows this node's own idea of who has the slot.
    own: SocketAddr,
    current: SocketAddr,
    timeout: Option<Duration>,
    servers: HashMap<SocketAddr, Redis>,
}

impl RedisCluster {
    fn server_at(&mut self, address: SocketAddr) -> Result<&mut Redis> {
        self.current = address;
        Ok(match self.servers.entry(address) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(Redis { server: open(address, self.timeout)?, address, waits_for_aof: false })
            }
        })
    }
}

impl Connection for RedisCluster {
    async fn is(leader: bool, args: &Args) -> Result<bool> {
        if leader {
            return Redis::is(leader, args).await;
        }
        let info: String = cmd("CLUSTER").arg("INFO").query(&mut open(args.address, args.timeout)?)?;
        Ok(info.lines().any(|line| line == "cluster_state:ok"))
    }

    async fn connect(args: &Args) -> Result<RedisCluster> {
        Ok(RedisCluster { own: args.address, current: args.address, timeout: args.timeout, servers: HashMap::new() })
    }

    async fn perform(&mut self, request: &Request) -> Result<Outcome> {
        let (mut address, mut is_asked) = (self.own, false);
        for _ in 0..=MOST_REDIRECTS {
            let redis = self.server_at(address).context(Aborted)?;
            if is_asked {
                cmd("ASKING").exec(&mut redis.server).context(Aborted)?;
            }
            let error = match redis.perform(request).await {
                Ok(outcome) => return Ok(outcome),
                Err(error) => error.downcast::<RedisError>()?,
            };
            match (error.redirect_node(), error.kind()) {
                (Some((next, _slot)), kind) => {
                    address = next.parse().context(Aborted)?;
                    is_asked = kind == ErrorKind::Server(ServerErrorKind::Ask);
                }
                (None, ErrorKind::Server(ServerErrorKind::ClusterDown | ServerErrorKind::TryAgain)) => {
                    return Err(error).context(Aborted);
                }
                (None, _) => return Err(error.into()),
            }
        }
        Err(anyhow!("it was redirected more than {MOST_REDIRECTS} times")).context(Aborted)
    }

    /// Any of the connections may be the broken one.
    async fn roll_back(&mut self) -> Result<()> {
        self.servers.clear();
        Ok(())
    }

    fn server(&self) -> Option<SocketAddr> {
        Some(self.current)
    }
}
