//! Sets MongoDB up and moves its chunks, since its shell is in no package of Debian's or conda-forge's.

use super::args::Args;
use super::mongodb::{COLLECTION, DATABASE, primary};
use super::mongodb_wire::{Refusal, Server};
use super::moves::Moves;
use anyhow::{Context, Result};
use rand::seq::IteratorRandom;
use serde_json::{Value, json};

/// What `replSetInitiate` and `create` answer when an earlier attempt has worked.
const ALREADY_DONE: [i64; 2] = [23, 48];
/// Short enough for a failover to fit into a fault. The defaults are 10 s and 2 s.
const ELECTION_MILLISECONDS: u32 = 2000;
const HEARTBEAT_MILLISECONDS: u32 = 500;

fn unless_already_done(reply: Result<Value>) -> Result<()> {
    let is_done = |refusal: &Refusal| refusal.code().is_some_and(|code| ALREADY_DONE.contains(&code));
    match reply {
        Err(error) if error.downcast_ref().is_some_and(is_done) => Ok(()),
        reply => reply.map(drop),
    }
}

/// Makes a replica set of `NAME=HOST,HOST`, whose members all listen on the port of this one.
pub(super) async fn initiate(args: &Args, set: &str) -> Result<()> {
    let (name, hosts) = set.split_once('=').context("--initiate takes NAME=HOST,HOST")?;
    let member = |(id, host)| json!({"_id": id, "host": format!("{host}:{}", args.address.port())});
    let members = Vec::from_iter(hosts.split(',').enumerate().map(member));
    let settings =
        json!({"electionTimeoutMillis": ELECTION_MILLISECONDS, "heartbeatIntervalMillis": HEARTBEAT_MILLISECONDS});
    let config = json!({"_id": name, "members": members, "settings": settings});
    unless_already_done(Server::connect(args.address).await?.run("admin", "replSetInitiate", config, json!({})).await)
}

/// Runs a command at the primary. Its name is given beside its JSON, in which no key is the first.
pub(super) async fn run(args: &Args, database: &str, command: &str, json: &str) -> Result<()> {
    let mut fields: Value = json.parse()?;
    let subject = fields.as_object_mut().and_then(|fields| fields.remove(command));
    let subject = subject.with_context(|| format!("the JSON has no {command}"))?;
    unless_already_done(primary(args.address).await?.run(database, command, subject, fields).await)
}

/// Moves the chunk that starts at the key which was written last.
async fn move_chunk(args: &Args) -> Result<()> {
    let router = &mut Server::connect(args.address).await?;
    let namespace = format!("{DATABASE}.{COLLECTION}");
    let latest = router.run(DATABASE, "find", COLLECTION, json!({"sort": {"at": -1}, "limit": 1})).await?;
    let key = latest["cursor"]["firstBatch"][0].get("_id").context("there is no key to move")?;
    // This is refused if a chunk starts there already.
    let split = router.run("admin", "split", &*namespace, json!({"middle": {"_id": key}})).await;
    let chunks = router.run("config", "find", "chunks", json!({"filter": {"min": {"_id": key}}})).await?;
    let Some(owner) = chunks["cursor"]["firstBatch"][0].get("shard") else {
        return Err(split.err().context("the chunk that was split off is not listed")?);
    };
    let shards = router.run("admin", "listShards", 1, json!({})).await?;
    let others = shards["shards"].as_array().into_iter().flatten().map(|shard| &shard["_id"]).filter(|id| *id != owner);
    let to = others.choose(&mut rand::rng()).context("there is only one shard")?;
    // A chunk cannot return to a shard that still has its old copy.
    let order = json!({"find": {"_id": key}, "to": to, "_waitForDelete": true});
    router.run("admin", "moveChunk", namespace, order).await.map(drop)
}

pub(super) async fn move_chunks(args: &Args) -> Result<()> {
    Moves::make(async |_| move_chunk(args).await).await
}
