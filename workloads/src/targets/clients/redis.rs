//! Redis alone, or behind Sentinel, where a client asks its own node's sentinel for the primary.

use super::args::{Args, System};
use super::connection::Connection;
use super::database::{self, Database, Transaction};
use super::optimistic::{Conditional, Optimistic};
use super::store::{self, Store};
use anyhow::{Result, bail, ensure};
use checker::events::{Outcome, Request};
use redis::{Client, cmd, pipe};
use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::time::Duration;

pub struct Redis {
    pub(super) server: redis::Connection,
    pub(super) address: SocketAddr,
    pub(super) waits_for_aof: bool,
}

pub(super) fn open(address: SocketAddr, timeout: Option<Duration>) -> Result<redis::Connection> {
    let client = Client::open(format!("redis://{address}"))?;
    let server =
        timeout.map_or_else(|| client.get_connection(), |timeout| client.get_connection_with_timeout(timeout))?;
    server.set_read_timeout(timeout)?;
    server.set_write_timeout(timeout)?;
    Ok(server)
}

impl Connection for Redis {
    async fn is(leader: bool, args: &Args) -> Result<bool> {
        if leader {
            return Ok(cmd("INFO")
                .arg("replication")
                .query::<String>(&mut open(args.address, args.timeout)?)?
                .contains("role:master"));
        }
        if args.system != System::Redis {
            return Ok(cmd("DBSIZE").exec(&mut open(args.address, args.timeout)?).map(|()| true)?);
        }
        // A sentinel cannot fail over until it has found the replicas and the other sentinels.
        let known: HashMap<String, String> =
            cmd("SENTINEL").arg(&["MASTER", "main"]).query(&mut open(args.address, args.timeout)?)?;
        let others = args.nodes.saturating_sub(1).to_string();
        Ok(["num-slaves", "num-other-sentinels"].iter().all(|count| known.get(*count) == Some(&others)))
    }

    async fn connect(args: &Args) -> Result<Redis> {
        let waits_for_aof = args.wait_aof;
        if args.system == System::RedisAlone {
            return Ok(Redis { server: open(args.address, args.timeout)?, address: args.address, waits_for_aof });
        }
        let (host, port): (String, u16) =
            cmd("SENTINEL").arg(&["GET-MASTER-ADDR-BY-NAME", "main"]).query(&mut open(args.address, args.timeout)?)?;
        let address = SocketAddr::new(host.parse()?, port);
        let mut server = open(address, args.timeout)?;
        if !cmd("INFO").arg("replication").query::<String>(&mut server)?.contains("role:master") {
            bail!("{host} is no longer the primary");
        }
        Ok(Redis { server, address, waits_for_aof })
    }

    fn server(&self) -> Option<SocketAddr> {
        Some(self.address)
    }

    async fn perform(&mut self, request: &Request) -> Result<Outcome> {
        let outcome = match database::perform(self, request).await? {
            Some(outcome) => outcome,
            None => store::perform(self, request).await?,
        };
        if self.waits_for_aof {
            let [synced, _]: [u32; 2] = cmd("WAITAOF").arg(&[1, 0, 0]).query(&mut self.server)?;
            ensure!(synced == 1, "WAITAOF did not confirm the write");
        }
        Ok(outcome)
    }

    async fn roll_back(&mut self) -> Result<()> {
        Ok(cmd("UNWATCH").exec(&mut self.server)?)
    }
}

impl Store for Redis {
    async fn get(&mut self, key: &str) -> Result<Option<(String, i64)>> {
        Ok(cmd("GET")
            .arg(key)
            .query::<Option<Vec<u8>>>(&mut self.server)?
            .map(|value| (String::from_utf8_lossy(&value).into(), 0)))
    }

    async fn put(&mut self, key: &str, value: &str) -> Result<()> {
        Ok(cmd("SET").arg(key).arg(value).exec(&mut self.server)?)
    }

    async fn swap(&mut self, _: &str, _: Option<i64>, _: &str) -> Result<bool> {
        bail!("this client has no compare-and-set; use the append workload")
    }

    async fn append(&mut self, key: &str, suffix: &str) -> Result<bool> {
        Ok(cmd("APPEND").arg(key).arg(suffix).exec(&mut self.server).map(|()| true)?)
    }
}

impl Conditional for &mut Redis {
    async fn watch(&mut self, key: &str) -> Result<Option<String>> {
        cmd("WATCH").arg(key).exec(&mut self.server)?;
        Ok(self.get(key).await?.map(|(text, _)| text))
    }

    async fn write_if_unchanged(self, writes: BTreeMap<String, String>) -> Result<bool> {
        let mut block = pipe();
        // The library would not send an empty one.
        block.atomic().cmd("PING");
        writes.iter().for_each(|(key, text)| _ = block.cmd("SET").arg(key).arg(text));
        Ok(block.query::<Option<Vec<String>>>(&mut self.server)?.is_some())
    }
}

impl Database for Redis {
    async fn begin(&mut self, _only_reads: bool) -> Result<impl Transaction> {
        Ok(Optimistic::new(self))
    }

    async fn add(&mut self, set: &str, element: &str) -> Result<()> {
        Ok(cmd("SADD").arg(set).arg(element).exec(&mut self.server)?)
    }

    async fn elements(&mut self, set: &str) -> Result<Vec<String>> {
        Ok(cmd("SMEMBERS").arg(set).query(&mut self.server)?)
    }

    async fn enqueue(&mut self, queue: &str, element: &str) -> Result<()> {
        Ok(cmd("RPUSH").arg(queue).arg(element).exec(&mut self.server)?)
    }

    async fn dequeue(&mut self, queue: &str) -> Result<Option<String>> {
        Ok(cmd("LPOP").arg(queue).query(&mut self.server)?)
    }

    async fn drain(&mut self, queue: &str) -> Result<Vec<String>> {
        Ok(cmd("LPOP").arg(queue).arg(i32::MAX).query(&mut self.server)?)
    }

    async fn increment(&mut self, key: &str, amount: i64) -> Result<i64> {
        Ok(cmd("INCRBY").arg(key).arg(amount).query(&mut self.server)?)
    }
}
