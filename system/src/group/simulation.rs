//! Drives several groups' state machines through random reconfigurations, with every step and
//! client write delayed, repeated and dropped at will.

use super::*;
use crate::controller::Change;
use crate::duplicates::{Receipt, WriteId};
use crate::ids::Key;
use crate::instruments::Bug;
use crate::{Config, GroupId, ShardId};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::sync::Arc;

const GROUPS: usize = 3;
const SHARDS: usize = 4;
const KEYS: u64 = 12;

#[derive(Clone)]
enum Message {
    Step(MigrationStep),
    Pull { by: usize, handover: Handover, after: Option<Key> },
    CatchUp { by: usize, handover: Handover, after: u64, revision: Option<u64> },
    Release { by: usize, handover: Handover },
    Append { client: u64, sequence: u64 },
}

struct World {
    rng: ChaCha8Rng,
    configs: Vec<Arc<Config>>,
    groups: Vec<GroupState>,
    /// Each group as it once was.
    followers: Vec<GroupState>,
    in_flight: Vec<(usize, Message)>,
    /// For each client, which writes only to its own key, the number of appends acknowledged.
    acknowledged: Vec<u64>,
    /// Whether the groups begin to keep events one by one, as in an upgrade, and not all from the start.
    is_upgrading: bool,
}

fn index(group: GroupId) -> usize {
    group.0 as usize - 1
}

impl World {
    fn reconfigure(&mut self) {
        let group = GroupId(self.rng.random_range(1..=GROUPS as u32));
        let change = match self.rng.random_range(0..3) {
            0 => Change::Join(vec![group]),
            1 => Change::Leave(vec![group]),
            _ => Change::Move(vec![(ShardId(self.rng.random_range(0..SHARDS as u32)), group)]),
        };
        self.change(change);
    }

    fn change(&mut self, change: Change) {
        let next = self.configs.last().unwrap().after(&change);
        self.configs.extend(next.map(Arc::new));
    }

    fn lead(&mut self, by: usize) {
        let group = &self.groups[by];
        if let Some(next) = self.configs.get(group.config().num.next().0 as usize) {
            // A log of format 1 may hold the other kind of step, for either side of a move.
            let step = if self.rng.random_bool(0.2) { MigrationStep::Configure } else { MigrationStep::Adopt };
            self.in_flight.push((by, Message::Step(step(next.clone()))));
        }
        self.in_flight.extend(group.migration_tasks().filter_map(|(handover, task)| match task {
            MigrationTask::Pull { from, after } => Some((index(from), Message::Pull { by, handover, after })),
            MigrationTask::CatchUp { from, after } => {
                let revision = group.events_pulled(handover.shard);
                Some((index(from), Message::CatchUp { by, handover, after, revision }))
            }
            MigrationTask::Release { from } => Some((index(from), Message::Release { by, handover })),
            MigrationTask::AwaitRelease => None,
        }));
    }

    fn deliver(&mut self, to: usize, message: Message) {
        if self.rng.random_bool(0.2) {
            self.followers[to] = self.groups[to].clone();
        }
        let group = &mut self.groups[to];
        let replica = if self.rng.random_bool(0.3) { &self.followers[to] } else { &*group };
        match message {
            Message::Step(step) => group.step(step),
            Message::Pull { by, handover, after } => {
                let chunk = replica.chunk(handover, after, 1);
                self.in_flight.extend(chunk.map(|chunk| (by, Message::Step(MigrationStep::Install(handover, chunk)))));
            }
            Message::CatchUp { by, handover, after, revision } => {
                let Some(changes) = replica.changes_and_events(handover, after, revision, 300) else { return };
                if changes.behind == 0 || self.rng.random_bool(0.1) {
                    self.in_flight.push((to, Message::Step(MigrationStep::Freeze(handover))));
                }
                self.in_flight.push((by, Message::Step(MigrationStep::CatchUp(handover, changes))));
            }
            Message::Release { by, handover } => {
                group.step(MigrationStep::Delete(handover));
                if group.has_released(handover) {
                    self.in_flight.push((by, Message::Step(MigrationStep::Settle(handover))));
                }
            }
            Message::Append { client, sequence } => {
                let write = Write::Append(format!("{sequence};").into());
                let reply = group.write(WriteId { client, sequence, seen: 0 }, client.to_string().into(), write);
                if matches!(reply, Ok(Receipt::Done { .. })) && self.rng.random_bool(0.5) {
                    let acknowledged = &mut self.acknowledged[client as usize];
                    *acknowledged = sequence.max(*acknowledged);
                }
            }
        }
    }

    fn random_event(&mut self) {
        let group = self.rng.random_range(0..GROUPS);
        match self.rng.random_range(0..100) {
            0 => self.reconfigure(),
            1 if self.rng.random_bool(0.1) => self.groups[group].step(MigrationStep::KeepEvents),
            1..15 => self.lead(group),
            15..35 => {
                let client = self.rng.random_range(0..KEYS);
                let sequence = self.acknowledged[client as usize] + 1;
                self.in_flight.push((group, Message::Append { client, sequence }));
            }
            _ if self.in_flight.is_empty() => {}
            roll => {
                let pick = self.rng.random_range(0..self.in_flight.len());
                let repeat = roll < 55;
                let (to, message) =
                    if repeat { self.in_flight[pick].clone() } else { self.in_flight.swap_remove(pick) };
                if roll < 92 {
                    self.deliver(to, message);
                }
            }
        }
    }

    /// Each key has at most one server, which holds every acknowledged append once, and perhaps the next.
    fn audit(&self) -> Result<usize, String> {
        let mut served = 0;
        for (client, &acknowledged) in self.acknowledged.iter().enumerate() {
            let copies: Vec<_> = self.groups.iter().filter_map(|group| group.read(&client.to_string()).ok()).collect();
            let up_to = |last: u64| (1..=last).map(|n| format!("{n};")).collect::<String>();
            let is_right =
                |value: &[u8]| [acknowledged, acknowledged + 1].iter().any(|&last| value == up_to(last).as_bytes());
            match &copies[..] {
                [] => {}
                [value] if is_right(value.as_deref().unwrap_or_default()) => served += 1,
                _ => return Err(format!("key {client} after {acknowledged} appends is {copies:?}")),
            }
            self.groups.iter().try_for_each(|group| self.audit_events(group, &client.to_string()))?;
        }
        Ok(served)
    }

    /// A key's events are its last appends, one each. Unless some are said to be gone, they are all its appends.
    fn audit_events(&self, group: &GroupState, key: &str) -> Result<(), String> {
        let Ok(Some(from_start)) = group.watch(key, 0, usize::MAX) else { return Ok(()) };
        let appends = |value: &Option<bytes::Bytes>| value.iter().flatten().filter(|&&byte| byte == b';').count();
        let all = appends(&group.read(key).unwrap());
        let (watched, is_whole) = match from_start {
            Watched::Compacted(floor) if self.is_upgrading => {
                (group.watch(key, floor, usize::MAX).unwrap().unwrap(), false)
            }
            watched => (watched, true),
        };
        let Watched::Events { events, .. } = &watched else { return Err(format!("key {key} has {watched:?}")) };
        let first = if is_whole { 1 } else { (all + 1).saturating_sub(events.len()) };
        let is_right = events.iter().map(|event| appends(&event.value)).eq(first..=all);
        if is_right { Ok(()) } else { Err(format!("key {key} after {all} appends has {watched:?}")) }
    }
}

fn simulate(seed: u64, bug: Option<Bug>) -> Result<(), String> {
    let mut world = World {
        rng: ChaCha8Rng::seed_from_u64(seed),
        configs: vec![Arc::new(Config::empty(SHARDS))],
        groups: (1..=GROUPS as u32).map(|id| GroupState::new(GroupId(id), SHARDS)).collect(),
        followers: Vec::new(),
        in_flight: Vec::new(),
        acknowledged: vec![0; KEYS as usize],
        is_upgrading: seed.is_multiple_of(3),
    };
    if !world.is_upgrading {
        world.groups.iter_mut().for_each(|group| group.step(MigrationStep::KeepEvents));
    }
    world.groups.iter_mut().for_each(|group| group.bug = bug);
    world.followers = world.groups.clone();
    for step in 0..3000 {
        world.random_event();
        if step % 10 == 0 {
            world.audit()?;
        }
    }
    world.change(Change::Join(vec![GroupId(1)]));
    for _ in 0..1000 {
        (0..GROUPS).for_each(|group| world.lead(group));
        while let Some((to, message)) = world.in_flight.pop() {
            world.deliver(to, message);
        }
    }
    assert_eq!(world.audit()?, KEYS as usize, "every key is served in the end");
    assert_eq!(world.groups.iter().map(|group| group.shards().count()).sum::<usize>(), SHARDS, "no copy is left");
    Ok(())
}

#[test]
fn migration_loses_and_duplicates_nothing() {
    for seed in 0..150 {
        assert_eq!(simulate(seed, None), Ok(()), "seed {seed}");
    }
}

#[test]
fn the_simulation_notices_broken_migration() {
    for bug in [Bug::DedupLeftBehind, Bug::ServeBeforeArrival, Bug::UncheckedOwner, Bug::EventsLeftBehind] {
        assert!((0..50).any(|seed| simulate(seed, Some(bug)).is_err()), "{bug:?}");
    }
}

#[test]
fn a_shard_serves_until_its_last_changes_and_arrives_with_them() {
    let first = Config::empty(1).after(&Change::Join(vec![GroupId(1), GroupId(2)])).unwrap();
    let from = first.owners[0].unwrap();
    let to = GroupId(3 - from.0);
    let second = first.after(&Change::Move(vec![(ShardId(0), to)])).unwrap();
    let handover = Handover { config: second.num, shard: ShardId(0) };
    let [mut old, mut new] = [from, to].map(|id| GroupState::new(id, 1));
    let mut sequences = 1..;
    let mut write = |group: &mut GroupState, key: &str, write| {
        group.write(WriteId { client: 1, sequence: sequences.next().unwrap(), seen: 0 }, key.into(), write).map(drop)
    };
    [&mut old, &mut new].into_iter().for_each(|group| group.step(MigrationStep::Adopt(Arc::new(first.clone()))));
    ["gone", "kept"].into_iter().for_each(|key| write(&mut old, key, Write::Put("old".into())).unwrap());
    [&mut old, &mut new].into_iter().for_each(|group| group.step(MigrationStep::Adopt(Arc::new(second.clone()))));

    new.step(MigrationStep::Install(handover, old.chunk(handover, None, 100).unwrap()));
    write(&mut old, "gone", Write::Delete).unwrap();
    let early = old.changes(handover, 0, 100).unwrap();
    let after = early.upto;
    new.step(MigrationStep::CatchUp(handover, early));
    write(&mut old, "late", Write::Put("new".into())).unwrap();
    assert_eq!(new.read("kept"), Err(NotServing::Arriving(from)));

    old.step(MigrationStep::Freeze(handover));
    assert_eq!(write(&mut old, "kept", Write::Delete), Err(NotServing::NotOwner(Some(to))));
    new.step(MigrationStep::CatchUp(handover, old.changes(handover, after, 100).unwrap()));
    let values = ["gone", "kept", "late"].map(|key| new.read(key).unwrap());
    assert_eq!(values, [None, Some("old".into()), Some("new".into())]);
    assert_eq!(new.hash_of(ShardId(0)), old.hash_of(ShardId(0)));
}
