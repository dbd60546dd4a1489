//! Moves slots of a Redis Cluster, by the steps that the manual of `CLUSTER SETSLOT` gives.

use super::args::Args;
use super::moves::Moves;
use super::redis::open;
use anyhow::{Context, Result, ensure};
use rand::seq::IndexedRandom;
use redis::cmd;
use std::net::SocketAddr;

/// Longer than any fault. After a timeout the source would serve the key again, while a copy is still on its way.
const MIGRATE_MILLISECONDS: u32 = 600_000;
/// The key that was used last among this many is likely to be under load.
const SAMPLES: usize = 16;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Primary {
    id: String,
    address: SocketAddr,
    epoch: String,
    slots: Vec<String>,
}

/// The primaries as one node sees them, and the slots that it has not finished moving.
fn view_of(node: SocketAddr) -> Result<(Vec<Primary>, Vec<u16>)> {
    let table: String = cmd("CLUSTER").arg("NODES").query(&mut open(node, None)?)?;
    let (mut primaries, mut unfinished) = (Vec::new(), Vec::new());
    for line in table.lines() {
        let fields: Vec<&str> = line.split(' ').collect();
        let [id, addresses, flags, _primary, _ping, _pong, epoch, _link, slots @ ..] = &fields[..] else { continue };
        // A slot on the move looks like `[93->-ID]` or `[93-<-ID]`.
        let (moving, owned): (Vec<&str>, Vec<&str>) = slots.iter().partition(|slot| slot.starts_with('['));
        unfinished.extend(moving.iter().filter_map(|slot| slot[1..].split('-').next()?.parse::<u16>().ok()));
        if flags.split(',').any(|flag| flag == "master") && !owned.is_empty() {
            primaries.push(Primary {
                id: (*id).into(),
                address: addresses.split('@').next().unwrap_or_default().parse()?,
                epoch: (*epoch).into(),
                slots: owned.into_iter().map(String::from).collect(),
            });
        }
    }
    primaries.sort();
    Ok((primaries, unfinished))
}

fn busiest_slot(node: SocketAddr) -> Result<u16> {
    let server = &mut open(node, None)?;
    let mut keys = Vec::new();
    for _ in 0..SAMPLES {
        let key: String = cmd("RANDOMKEY").query::<Option<String>>(server)?.context("the node has no key to move")?;
        keys.push((cmd("OBJECT").arg("IDLETIME").arg(&key).query::<u64>(server)?, key));
    }
    Ok(cmd("CLUSTER").arg("KEYSLOT").arg(keys.into_iter().min().map(|(_, key)| key)).query(server)?)
}

fn set_slot(node: &Primary, slot: u16, state: &str, other: &Primary) -> Result<()> {
    Ok(cmd("CLUSTER").arg("SETSLOT").arg(slot).arg(state).arg(&other.id).exec(&mut open(node.address, None)?)?)
}

fn move_keys(slot: u16, source: &Primary, target: &Primary) -> Result<()> {
    let server = &mut open(source.address, None)?;
    while let Some(key) = cmd("CLUSTER").arg("GETKEYSINSLOT").arg(slot).arg(1).query::<Vec<String>>(server)?.pop() {
        let (host, port) = (target.address.ip().to_string(), target.address.port());
        // An earlier attempt may have left a copy, and the source's is the one that clients have been using.
        cmd("MIGRATE").arg(host).arg(port).arg(key).arg(0).arg(MIGRATE_MILLISECONDS).arg("REPLACE").exec(server)?;
    }
    Ok(())
}

async fn move_slot(node: SocketAddr, moves: &Moves) -> Result<()> {
    let (primaries, _) = view_of(node)?;
    let mut unfinished = Vec::new();
    for primary in &primaries {
        // The target takes a new epoch without a vote, which is the highest only if it knows all the others.
        let (seen, moving) = view_of(primary.address)?;
        ensure!(seen == primaries, "the nodes disagree about who has which slot");
        unfinished.extend(moving);
    }
    let [source, target]: [usize; 2] =
        Vec::from_iter(0..primaries.len()).sample_array(&mut rand::rng()).context("there is only one primary")?;
    let (source, target) = (&primaries[source], &primaries[target]);
    let slot = busiest_slot(source.address)?;
    ensure!(!unfinished.contains(&slot), "an earlier move of slot {slot} was not finished");
    // A primary that gives up its last slot becomes a replica.
    ensure!(source.slots != [slot.to_string()], "slot {slot} is its node's last");

    moves.insist(async || set_slot(target, slot, "IMPORTING", source)).await?;
    moves.insist(async || set_slot(source, slot, "MIGRATING", target)).await?;
    moves.insist(async || move_keys(slot, source, target)).await?;
    moves.insist(async || set_slot(target, slot, "NODE", target)).await?;
    moves.insist(async || set_slot(source, slot, "NODE", target)).await
}

pub(super) async fn move_slots(args: &Args) -> Result<()> {
    Moves::make(async |moves| move_slot(args.address, moves).await).await
}
