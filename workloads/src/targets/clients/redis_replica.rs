//! A Redis server that is read, and the primary that takes its client's writes.

use super::args::Args;
use super::connection::{Aborted, Connection};
use super::redis::{Redis, open};
use anyhow::{Context, Result};
use checker::events::{Outcome, Request};
use std::net::SocketAddr;
use std::time::Duration;

pub struct RedisReplica {
    /// The client's own server and the primary, each connected when it is first needed, so that reads go on without the primary.
    servers: [(SocketAddr, Option<Redis>); 2],
    wrote_last: bool,
    timeout: Option<Duration>,
}

impl Connection for RedisReplica {
    async fn is(leader: bool, args: &Args) -> Result<bool> {
        Redis::is(leader, args).await
    }

    async fn connect(args: &Args) -> Result<RedisReplica> {
        let servers = [args.address, args.primary.unwrap_or(args.address)].map(|address| (address, None));
        Ok(RedisReplica { servers, wrote_last: false, timeout: args.timeout })
    }

    fn server(&self) -> Option<SocketAddr> {
        Some(self.servers[usize::from(self.wrote_last)].0)
    }

    async fn perform(&mut self, request: &Request) -> Result<Outcome> {
        self.wrote_last = !request.is_read();
        let (address, connection) = &mut self.servers[usize::from(self.wrote_last)];
        let redis = match connection {
            Some(redis) => redis,
            none => {
                let server = open(*address, self.timeout).context(Aborted)?;
                none.insert(Redis { server, address: *address, waits_for_aof: false })
            }
        };
        redis.perform(request).await
    }
}
