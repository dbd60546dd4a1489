//! Redis behind Sentinel: a client asks its own node's sentinel for the primary.

use super::args::Args;
use super::store::Store;
use anyhow::{Result, bail};
use redis::{Client, Connection, cmd};
use std::collections::HashMap;

pub struct Redis(Connection);

fn open(address: impl std::fmt::Display) -> Result<Connection> {
    Ok(Client::open(format!("redis://{address}"))?.get_connection()?)
}

impl Store for Redis {
    async fn is(leader: bool, args: &Args) -> Result<bool> {
        if leader {
            return Ok(cmd("INFO")
                .arg("replication")
                .query::<String>(&mut open(args.address)?)?
                .contains("role:master"));
        }
        // A sentinel cannot fail over until it has found the replicas and the other sentinels.
        let known: HashMap<String, String> =
            cmd("SENTINEL").arg(&["MASTER", "main"]).query(&mut open(args.address)?)?;
        let others = args.nodes.saturating_sub(1).to_string();
        Ok(["num-slaves", "num-other-sentinels"].iter().all(|count| known.get(*count) == Some(&others)))
    }

    async fn connect(args: &Args) -> Result<Redis> {
        let (host, port): (String, String) =
            cmd("SENTINEL").arg(&["GET-MASTER-ADDR-BY-NAME", "main"]).query(&mut open(args.address)?)?;
        let mut primary = open(format!("{host}:{port}"))?;
        if !cmd("INFO").arg("replication").query::<String>(&mut primary)?.contains("role:master") {
            bail!("{host} is no longer the primary");
        }
        Ok(Redis(primary))
    }

    async fn get(&mut self, key: &str) -> Result<Option<(String, i64)>> {
        Ok(cmd("GET")
            .arg(key)
            .query::<Option<Vec<u8>>>(&mut self.0)?
            .map(|value| (String::from_utf8_lossy(&value).into(), 0)))
    }

    async fn put(&mut self, key: &str, value: &str) -> Result<()> {
        Ok(cmd("SET").arg(key).arg(value).exec(&mut self.0)?)
    }

    async fn swap(&mut self, _: &str, _: Option<i64>, _: &str) -> Result<bool> {
        bail!("this client has no compare-and-set; use the append workload")
    }

    async fn append(&mut self, key: &str, suffix: &str) -> Result<bool> {
        Ok(cmd("APPEND").arg(key).arg(suffix).exec(&mut self.0).map(|()| true)?)
    }
}
