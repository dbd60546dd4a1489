//! Sets one node's clock wrong. The kernel's own is never touched.

use super::cuts::both_ways;
use crate::{Act, Machine, Variant};
use anyhow::{Context, Result, ensure};
use futures_util::future::join_all;
use std::time::Instant;

/// A jump is 2 to the power of one of these in milliseconds, so from a quarter of a second to four minutes.
const JUMP_POWERS: std::ops::Range<u64> = 8..19;
const TICK_MILLISECONDS: u64 = 10;

pub(super) const VARIANTS: &[Variant] = &[
    Variant::new("jump", 1.5, 3.5).always_planned(),
    Variant::new("strobe", 1.5, 3.5),
    Variant::new("drift", 2.5, 4.0),
    // A leader that is cut off while its clock is behind believes in a lease that has run out.
    Variant::new("lease", 3.0, 4.5).always_planned().only_with("partition"),
];

/// How far ahead the clock is, in milliseconds.
enum Skew {
    Jump(i64),
    /// It is so far ahead and right in turn, each for the second number of milliseconds.
    Strobe(i64, i64),
    /// It gains so many percent.
    Drift(i64),
}

/// Also gives it in words.
fn draw_skew(act: &mut Act, node: &str) -> (Skew, String) {
    let sign = if act.chance(0.5) { 1 } else { -1 };
    let shift = sign << act.draw(JUMP_POWERS);
    let moved = |shift: i64| format!("moved the clock of {node} by {:+.1} s", shift as f64 / 1000.0);
    match &*act.step.variant {
        "strobe" => {
            let period = 20 << act.draw(0..6);
            (Skew::Strobe(shift, period), format!("{} and back every {period} ms", moved(shift)))
        }
        "drift" => {
            let percent = if sign > 0 { act.draw(10..400) as i64 } else { -(act.draw(10..95) as i64) };
            (Skew::Drift(percent), format!("ran the clock of {node} at {}% of its speed", 100 + percent))
        }
        "lease" => (Skew::Jump(-60_000), moved(-60_000)),
        _ => (Skew::Jump(shift), moved(shift)),
    }
}

pub(super) async fn run(act: &mut Act<'_>) -> Result<()> {
    let _turn = act.take_turn(&act.scene.clock_changes).await?;
    let group = act.replica_group(false).await;
    let is_lease = act.step.variant == "lease";
    let node = if is_lease || act.chance(0.4) { group.nodes[0].clone() } else { act.choose_node(&group.nodes) };
    let machine = act.machine(&node)?;
    let bound = machine.max_clock_drift().context("the node has no clock of its own")?;
    let unreached = || format!("the clock of {node} did not move");
    machine.check_clock_reach().await.with_context(unreached)?;
    let (skew, mut words) = draw_skew(act, &node);

    // A lease is most at risk when its holder counts as slowly as it may, and those who granted it as fast.
    let monotonic_rate = match skew {
        Skew::Drift(percent) => 1.0 + bound.copysign(percent as f64),
        _ if is_lease => 1.0 - bound,
        _ => 1.0,
    };
    let mut peers = Vec::new();
    for peer in group.nodes[1..].iter().filter(|_| is_lease && bound > 0.0).flat_map(|peer| act.machine(peer)) {
        peers.extend(peer.check_clock_reach().await.is_ok().then_some(peer));
    }
    if monotonic_rate != 1.0 {
        words += &format!(", with its monotonic clock at {}", percentage(monotonic_rate));
    }
    if !peers.is_empty() {
        words += &format!(" and its peers' at {}", percentage(1.0 + bound));
    }
    let _cut = is_lease.then(|| act.cut(&both_ways(&group.nodes[..1], &group.nodes[1..])));
    words += if is_lease { ", and cut it off from its group" } else { "" };
    act.announce(words, std::slice::from_ref(&node));

    let moved = async {
        machine.take_clock_was_read().await?;
        machine.set_monotonic_rate(monotonic_rate).await?;
        for peer in &peers {
            peer.set_monotonic_rate(1.0 + bound).await?;
        }
        follow(&skew, &machine, act).await
    };
    let moved = moved.await;
    let heal = async |machine: &Machine| machine.shift_clock(0).await.and(machine.set_monotonic_rate(1.0).await);
    let healed = join_all(peers.iter().chain([&machine]).map(heal)).await;
    moved.with_context(unreached).and(healed.into_iter().collect())
}

fn percentage(rate: f64) -> String {
    format!("{}%", (rate * 1e8).round() / 1e6)
}

/// Keeps the clock skewed until the step is over. It fails if the node can have seen nothing of that. A node
/// that ran and never asked for the time has withstood the fault, since nothing that it does can depend on the clock.
async fn follow(skew: &Skew, machine: &Machine, act: &Act<'_>) -> Result<()> {
    if let Skew::Drift(percent) = *skew {
        machine.set_clock_rate(1.0 + percent as f64 / 100.0).await?;
    }
    let began = Instant::now();
    let mut shift = None;
    let mut has_run = false;
    while !act.is_over() {
        let next = match *skew {
            Skew::Jump(shift) => Some(shift),
            Skew::Strobe(shift, period) => Some(shift * (1 - began.elapsed().as_millis() as i64 / period % 2)),
            Skew::Drift(_) => None,
        };
        if let Some(milliseconds) = next.filter(|_| next != shift) {
            machine.shift_clock(milliseconds).await?;
            shift = next;
        }
        act.wait(TICK_MILLISECONDS).await;
        machine.check_clock_reach().await?;
        has_run |= act.scene.processes.is_running(machine.name());
    }
    ensure!(has_run || machine.take_clock_was_read().await?, "it was down or paused throughout");
    Ok(())
}
