//! ZooKeeper, with a node under the root for each key.

use super::args::Args;
use super::connection::Connection;
use super::store::{self, Store};
use anyhow::Result;
use checker::events::{Outcome, Request};
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use zookeeper_client::{Acls, Client, CreateMode, Error};

/// The key of the write that comes before a read.
const BARRIER: &str = "shardquake-barrier";

pub struct ZooKeeper {
    client: Client,
    before_read: BeforeRead,
}

/// What makes a server's copy fresh before it is read.
enum BeforeRead {
    /// ZooKeeper promises that a read which follows a write of the same session is linearizable.
    Write,
    /// This does not wait for a quorum, so a deposed leader may answer it.
    Sync,
    Nothing,
}

impl Connection for ZooKeeper {
    async fn is(leader: bool, args: &Args) -> Result<bool> {
        let mut server = tokio::net::TcpStream::connect(args.address).await?;
        server.write_all(b"srvr").await?;
        let mut status = String::new();
        server.read_to_string(&mut status).await?;
        Ok(status.contains(if leader { "Mode: leader" } else { "Mode: " }))
    }

    async fn connect(args: &Args) -> Result<ZooKeeper> {
        // Otherwise requests queue up while there is no connection.
        let connector = Client::connector().with_fail_eagerly().with_session_timeout(Duration::from_secs(6));
        let before_read = match (args.local_reads, args.sync_reads) {
            (true, _) => BeforeRead::Nothing,
            (false, true) => BeforeRead::Sync,
            (false, false) => BeforeRead::Write,
        };
        Ok(ZooKeeper { client: connector.connect(&args.address.to_string()).await?, before_read })
    }

    async fn perform(&mut self, request: &Request) -> Result<Outcome> {
        store::perform(self, request).await
    }
}

impl Store for ZooKeeper {
    async fn get(&mut self, key: &str) -> Result<Option<(String, i64)>> {
        match self.before_read {
            BeforeRead::Write => self.put(BARRIER, "").await?,
            BeforeRead::Sync => self.client.sync("/").await?,
            BeforeRead::Nothing => {}
        }
        match self.client.get_data(&format!("/{key}")).await {
            Ok((data, stat)) => Ok(Some((String::from_utf8_lossy(&data).into(), stat.version.into()))),
            Err(Error::NoNode) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Nodes are never deleted, so if another client creates this one first, setting it then works.
    async fn put(&mut self, key: &str, value: &str) -> Result<()> {
        let path = format!("/{key}");
        match self.client.set_data(&path, value.as_bytes(), None).await {
            Err(Error::NoNode) if self.swap(key, None, value).await? => Ok(()),
            Err(Error::NoNode) => Ok(self.client.set_data(&path, value.as_bytes(), None).await.map(drop)?),
            outcome => Ok(outcome.map(drop)?),
        }
    }

    async fn swap(&mut self, key: &str, version: Option<i64>, value: &str) -> Result<bool> {
        let path = format!("/{key}");
        let outcome = match version {
            Some(version) => self.client.set_data(&path, value.as_bytes(), Some(version as i32)).await.map(drop),
            None => self
                .client
                .create(&path, value.as_bytes(), &CreateMode::Persistent.with_acls(Acls::anyone_all()))
                .await
                .map(drop),
        };
        match outcome {
            Err(Error::BadVersion | Error::NodeExists) => Ok(false),
            outcome => Ok(outcome.map(|()| true)?),
        }
    }
}
