//! MongoDB, through a router or at the primary that the client's own node names. Each key is a document, with its
//! text in `val`, a `version` that every write raises, and the time of that write in `at`.

use super::args::Args;
use super::bson::UUID;
use super::connection::{Aborted, Connection};
use super::database::{self, Database, Transaction};
use super::mongodb_wire::{Refusal, Server};
use super::store::{self, Store};
use anyhow::{Context, Result, bail, ensure};
use checker::events::{Outcome, Request};
use rand::distr::{Alphanumeric, SampleString};
use serde_json::{Value, json};
use std::net::SocketAddr;

pub(super) const DATABASE: &str = "shardquake";
pub(super) const COLLECTION: &str = "cells";
const DUPLICATE_KEY: i64 = 11000;

pub struct MongoDb {
    server: Server,
    read_concern: Value,
    write_concern: Value,
    session: Value,
    /// The number of the session's latest transaction.
    transaction: i64,
}

async fn hello(server: &mut Server) -> Result<Value> {
    server.run("admin", "hello", 1, json!({})).await
}

/// A router counts as its own primary.
pub(super) async fn primary(node: SocketAddr) -> Result<Server> {
    let mut server = Server::connect(node).await?;
    let own = hello(&mut server).await?;
    if own["isWritablePrimary"] != true {
        server = Server::connect(own["primary"].as_str().context("the node knows no primary")?.parse()?).await?;
        ensure!(hello(&mut server).await?["isWritablePrimary"] == true, "{} is no longer the primary", server.address);
    }
    Ok(server)
}

fn text_of(reply: &Value) -> Option<(String, i64)> {
    let document = &reply["cursor"]["firstBatch"][0];
    Some((document["val"].as_str()?.into(), document["version"].as_i64()?))
}

fn literal(text: &str) -> Value {
    json!({"$literal": text})
}

fn with_suffix(suffix: &str) -> Value {
    json!({"$concat": [{"$ifNull": ["$val", ""]}, literal(suffix)]})
}

/// The fields of an `update` command that sets the text to this expression.
fn update(filter: Value, text: Value, upsert: bool) -> Value {
    let changes = json!({"val": text, "version": {"$add": [{"$ifNull": ["$version", 0]}, 1]}, "at": "$$NOW"});
    json!({"updates": [{"q": filter, "u": [{"$set": changes}], "upsert": upsert}]})
}

impl MongoDb {
    /// Whether a document matched.
    async fn write(&mut self, command: &str, mut fields: Value) -> Result<bool> {
        fields["writeConcern"] = self.write_concern.clone();
        Ok(self.server.run(DATABASE, command, COLLECTION, fields).await?["n"] == 1)
    }

    fn in_transaction(&self, mut fields: Value) -> Value {
        fields["lsid"] = self.session.clone();
        fields["txnNumber"] = self.transaction.into();
        fields["autocommit"] = false.into();
        fields
    }
}

impl Connection for MongoDb {
    async fn is(leader: bool, args: &Args) -> Result<bool> {
        let hello = hello(&mut Server::connect(args.address).await?).await?;
        // A member that has no configuration yet is ready to be set up.
        let is_new = hello["isreplicaset"] == true;
        let follows = hello["secondary"] == true && hello["primary"].is_string();
        Ok(hello["isWritablePrimary"] == true || (!leader && (is_new || follows)))
    }

    async fn connect(args: &Args) -> Result<MongoDb> {
        let w = args.write_concern.parse::<i64>().map_or_else(|_| json!(args.write_concern), Value::from);
        Ok(MongoDb {
            server: primary(args.address).await?,
            read_concern: json!({"level": args.read_concern}),
            write_concern: json!({"w": w}),
            session: json!({"id": {UUID: Alphanumeric.sample_string(&mut rand::rng(), 16)}}),
            transaction: 0,
        })
    }

    async fn perform(&mut self, request: &Request) -> Result<Outcome> {
        // A router's snapshot is only as new as what it last heard from a shard. Snapshot isolation allows that,
        // but a snapshot from before the accounts were opened would look like a bank that has lost them.
        if self.transaction == 0 && request.key.as_deref() == Some("bank") {
            self.get("bank").await.context(Aborted)?;
        }
        match database::perform(self, request).await? {
            Some(outcome) => Ok(outcome),
            None => store::perform(self, request).await,
        }
    }

    async fn roll_back(&mut self) -> Result<()> {
        let fields = self.in_transaction(json!({}));
        match self.server.run("admin", "abortTransaction", 1, fields).await {
            // The server has often aborted it already, which may be because it no longer leads.
            Err(error) if error.is::<Refusal>() && hello(&mut self.server).await?["isWritablePrimary"] == true => {
                Ok(())
            }
            outcome => outcome.map(drop),
        }
    }

    fn server(&self) -> Option<SocketAddr> {
        Some(self.server.address)
    }
}

impl Store for MongoDb {
    async fn get(&mut self, key: &str) -> Result<Option<(String, i64)>> {
        let fields = json!({"filter": {"_id": key}, "readConcern": self.read_concern});
        Ok(text_of(&self.server.run(DATABASE, "find", COLLECTION, fields).await?))
    }

    async fn put(&mut self, key: &str, value: &str) -> Result<()> {
        self.write("update", update(json!({"_id": key}), literal(value), true)).await.map(drop)
    }

    async fn swap(&mut self, key: &str, version: Option<i64>, value: &str) -> Result<bool> {
        if let Some(version) = version {
            return self.write("update", update(json!({"_id": key, "version": version}), literal(value), false)).await;
        }
        match self.write("insert", json!({"documents": [{"_id": key, "val": value, "version": 1}]})).await {
            Err(error) if error.downcast_ref().and_then(Refusal::code) == Some(DUPLICATE_KEY) => Ok(false),
            outcome => outcome,
        }
    }

    async fn append(&mut self, key: &str, suffix: &str) -> Result<bool> {
        self.write("update", update(json!({"_id": key}), with_suffix(suffix), true)).await.map(|_| true)
    }
}

struct MongoTransaction<'a> {
    mongo: &'a mut MongoDb,
    has_begun: bool,
}

impl MongoTransaction<'_> {
    async fn run(&mut self, command: &str, fields: Value) -> Result<Value> {
        let mut fields = self.mongo.in_transaction(fields);
        if !std::mem::replace(&mut self.has_begun, true) {
            fields["startTransaction"] = true.into();
            fields["readConcern"] = json!({"level": "snapshot"});
        }
        self.mongo.server.run(DATABASE, command, COLLECTION, fields).await
    }
}

impl Transaction for MongoTransaction<'_> {
    async fn read(&mut self, key: &str) -> Result<Option<String>> {
        Ok(text_of(&self.run("find", json!({"filter": {"_id": key}})).await?).map(|(text, _)| text))
    }

    async fn write(&mut self, key: &str, text: &str) -> Result<()> {
        self.run("update", update(json!({"_id": key}), literal(text), true)).await.map(drop)
    }

    async fn append(&mut self, key: &str, suffix: &str) -> Result<()> {
        self.run("update", update(json!({"_id": key}), with_suffix(suffix), true)).await.map(drop)
    }

    async fn commit(self) -> Result<()> {
        let fields = self.mongo.in_transaction(json!({"writeConcern": self.mongo.write_concern}));
        let is_aborted = |refusal: &Refusal| refusal.has_label("TransientTransactionError");
        match self.mongo.server.run("admin", "commitTransaction", 1, fields).await {
            Err(error) if error.downcast_ref().is_some_and(is_aborted) => Err(error.context(Aborted)),
            outcome => outcome.map(drop),
        }
    }
}

/// A set is a text of elements, each with a space after it.
impl Database for MongoDb {
    async fn begin(&mut self, _only_reads: bool) -> Result<impl Transaction> {
        self.transaction += 1;
        Ok(MongoTransaction { mongo: self, has_begun: false })
    }

    async fn add(&mut self, set: &str, element: &str) -> Result<()> {
        Store::append(self, set, &format!("{element} ")).await.map(drop)
    }

    async fn elements(&mut self, set: &str) -> Result<Vec<String>> {
        Ok(self.get(set).await?.unwrap_or_default().0.split_whitespace().map(String::from).collect())
    }

    async fn dequeue(&mut self, _: &str) -> Result<Option<String>> {
        bail!("this client has no queues")
    }

    async fn drain(&mut self, _: &str) -> Result<Vec<String>> {
        bail!("this client has no queues")
    }

    async fn increment(&mut self, _: &str, _: i64) -> Result<i64> {
        bail!("this client has no counters")
    }
}
