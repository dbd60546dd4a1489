//! During the run, each shard must serve and each move must go on, wherever no fault is in the way.

use super::knobs;
use super::running::RunningStore;
use crate::support::load::Reading;
use futures_util::future::join_all;
use itertools::Itertools;
use std::cell::Cell;
use std::collections::BTreeSet;
use std::time::Duration;
use system::{Client, ConfigNum, GroupId, NodeStatus, ShardId, ShardState};
use tokio::time::sleep;

const TIMEOUT: Duration = Duration::from_secs(10);
const TICK: Duration = Duration::from_millis(100);
const PROBE_GAP: Duration = Duration::from_millis(500);
/// With hundreds of shards, the probes must not become the load.
const PROBE_GAP_PER_SHARD: Duration = Duration::from_millis(3);

/// How long something that is due has not happened. Ticks are counted and not timed, so a stall
/// of the harness adds nothing.
#[derive(Clone, Default)]
struct Wait {
    length: Cell<Duration>,
    since: Cell<Reading>,
}

impl Wait {
    fn tick(&self, is_due: bool, now: Reading) {
        if self.length.get().is_zero() {
            self.since.set(now);
        }
        self.length.set(if is_due { self.length.get() + TICK } else { Duration::ZERO });
    }

    fn exceeds(&self, timeout: Duration) -> bool {
        self.length.get() >= timeout
    }
}

struct Waits {
    controller: Wait,
    /// By shard.
    shards: Vec<Wait>,
    /// By group.
    moves: Vec<Wait>,
}

/// How far a group has got with its moves.
#[derive(Clone, PartialEq)]
struct Position {
    config: ConfigNum,
    /// Each moving shard, and the keys that the group holds of it.
    moving: Vec<(ShardId, ShardState, usize)>,
}

impl Position {
    fn of(status: &NodeStatus) -> Position {
        let moving = status.shards.iter().filter(|held| held.state.is_moving());
        // A shard that is served while its move ends gains keys from clients, which is not the move's doing.
        let moving = moving.map(|held| (held.shard, held.state, if held.state.serves() { 0 } else { held.keys }));
        Position { config: status.config, moving: moving.collect() }
    }
}

/// What one tick sees, by group.
struct View {
    statuses: Vec<NodeStatus>,
    able: Vec<Vec<String>>,
}

impl RunningStore {
    /// A key in the shard that no workload uses.
    pub fn probe_key(&self, shard: ShardId) -> String {
        self.key_in(shard, "probe")
    }

    /// Probes from a host that reaches every node.
    pub async fn demand_progress(&self) {
        let waits = Waits {
            controller: Wait::default(),
            shards: vec![Wait::default(); self.shape.shards as usize],
            moves: vec![Wait::default(); self.shape.groups as usize + 1],
        };
        let shards = (0..).map(ShardId).zip(&waits.shards).map(|(shard, wait)| {
            let key = self.probe_key(shard);
            let gap = PROBE_GAP.max(PROBE_GAP_PER_SHARD * self.shape.shards);
            self.keep_probing(wait, gap, async move |client| client.put(&key, "").await.is_ok())
        });
        let controller =
            self.keep_probing(&waits.controller, PROBE_GAP, async |client| client.query(None).await.is_ok());
        tokio::join!(join_all(shards), controller, self.count_waits(&waits));
    }

    async fn keep_probing(&self, wait: &Wait, gap: Duration, is_served: impl AsyncFn(&mut Client) -> bool) {
        let mut client = self.admin(2);
        loop {
            sleep(gap).await;
            if is_served(&mut client).await {
                wait.length.take();
            }
        }
    }

    async fn count_waits(&self, waits: &Waits) {
        let timeout = TIMEOUT.mul_f64(knobs::stretch(&self.site.knobs));
        let mut positions = Vec::new();
        // One finding for each group says enough.
        let mut blamed = BTreeSet::new();
        loop {
            sleep(TICK).await;
            let statuses: Option<Vec<NodeStatus>> =
                self.groups_and_controller().map(|group| self.furthest(group)).collect();
            let Some(statuses) = statuses else { continue };
            let view =
                View { statuses, able: self.groups_and_controller().map(|group| self.able_voters(group)).collect() };
            waits.controller.tick(!view.able[0].is_empty(), self.site.gauge.reading());
            let owners = self.tick_shards(&view, &waits.shards);
            self.tick_moves(&view, &waits.moves, &mut positions);
            for group in self.groups_and_controller() {
                let complaint = complaint(group, waits, &owners, &view, timeout);
                if let Some((explanation, since)) = complaint.filter(|_| blamed.insert(group)) {
                    self.site.standstill(explanation, view.able[group.0 as usize].clone(), since);
                }
            }
        }
    }

    /// A shard is due where the probes are sent, if that group says that it serves it. Returns that group for each.
    fn tick_shards(&self, view: &View, waits: &[Wait]) -> Vec<Option<GroupId>> {
        let owners = self.admin.routing_config().map(|config| config.owners.clone()).unwrap_or_default();
        for ((shard, owner), wait) in (0..).map(ShardId).zip(&owners).zip(waits) {
            let serves = |group: usize| {
                view.statuses[group].shards.iter().any(|held| held.shard == shard && held.state.serves())
            };
            let is_due =
                owner.is_some_and(|GroupId(group)| serves(group as usize) && !view.able[group as usize].is_empty());
            wait.tick(is_due, self.site.gauge.reading());
        }
        owners
    }

    /// A group that has moving to do may be waiting for any group that is no further on.
    fn tick_moves(&self, view: &View, waits: &[Wait], before: &mut Vec<Position>) {
        let now: Vec<Position> = view.statuses.iter().map(Position::of).collect();
        let newest = now.iter().map(|position| position.config).max();
        let advanced = before.iter().zip(&now).skip(1).filter(|(before, now)| before != now);
        let hindmost_advance = advanced.map(|(before, _)| before.config).min();
        let is_clear = self.nothing_hinders_moves(&view.able);
        for (position, wait) in now.iter().zip(waits).skip(1) {
            let has_work = Some(position.config) < newest || !position.moving.is_empty();
            let is_helped = hindmost_advance.is_some_and(|config| config <= position.config);
            wait.tick(is_clear && has_work && !is_helped, self.site.gauge.reading());
        }
        *before = now;
    }
}

/// What the group has failed to do for too long, and since when.
fn complaint(
    group: GroupId,
    waits: &Waits,
    owners: &[Option<GroupId>],
    view: &View,
    timeout: Duration,
) -> Option<(String, Reading)> {
    let seconds = timeout.as_secs();
    let although = "although a majority was running and connected";
    if group == GroupId::CONTROLLER {
        let explanation = || format!("The controller served nothing for {seconds} s, {although}.");
        return waits.controller.exceeds(timeout).then(|| (explanation(), waits.controller.since.get()));
    }
    let own_shards = || owners.iter().positions(|&owner| owner == Some(group));
    if let Some(wait) = own_shards().map(|shard| &waits.shards[shard]).find(|wait| wait.exceeds(timeout)) {
        // The other shards' last probes were a moment later.
        let starved = own_shards().filter(|&shard| waits.shards[shard].exceeds(timeout - 2 * PROBE_GAP)).collect_vec();
        let explanation = format!("Group {group} served nothing for {seconds} s in shards {starved:?}, {although}.");
        return Some((explanation, wait.since.get()));
    }
    let wait = Some(&waits.moves[group.0 as usize]).filter(|wait| wait.exceeds(timeout))?;
    let Position { config, moving } = Position::of(&view.statuses[group.0 as usize]);
    let moving = moving.iter().map(|(shard, state, _)| format!("shard {shard} {state}")).join(", ");
    let state = if moving.is_empty() { "not taking the next".into() } else { format!("with {moving}") };
    let stood = format!("Group {group} stood at configuration {config} for {seconds} s, {state}");
    Some((format!("{stood}, although no fault was in the way of any move."), wait.since.get()))
}
