//! Sets one node's wall clock wrong. The machine's own is never touched.

use super::cuts::both_ways;
use crate::{Ability, Act, Fault, Variant};
use anyhow::{Context, Result};
use async_trait::async_trait;
use std::time::Instant;

/// A jump is 2 to the power of one of these in milliseconds, so from a quarter of a second to four minutes.
const JUMP_POWERS: std::ops::Range<u64> = 8..19;
const TICK_MILLISECONDS: u64 = 10;

pub(super) struct Clock;

/// How far ahead the clock is, in milliseconds.
enum Course {
    Jump(i64),
    /// It is wrong and right in turn.
    Strobe {
        shift: i64,
        period: i64,
    },
    /// It gains so many percent.
    Drift(i64),
}

impl Course {
    fn draw(act: &mut Act) -> Course {
        let sign = if act.chance(0.5) { 1 } else { -1 };
        let shift = sign << act.draw(JUMP_POWERS);
        match &*act.step.variant {
            "strobe" => Course::Strobe { shift, period: 20 << act.draw(0..6) },
            "drift" => Course::Drift(if sign > 0 { act.draw(10..400) as i64 } else { -(act.draw(10..95) as i64) }),
            "lease" => Course::Jump(-60_000),
            _ => Course::Jump(shift),
        }
    }

    fn at(&self, elapsed: i64) -> i64 {
        match *self {
            Course::Jump(shift) => shift,
            Course::Strobe { shift, period } => shift * (1 - elapsed / period % 2),
            Course::Drift(percent) => elapsed * percent / 100,
        }
    }

    fn in_words(&self, node: &str) -> String {
        let seconds = |shift: i64| format!("{:+.1} s", shift as f64 / 1000.0);
        match *self {
            Course::Jump(shift) => format!("moved the clock of {node} by {}", seconds(shift)),
            Course::Strobe { shift, period } => {
                format!("moved the clock of {node} by {} and back every {period} ms", seconds(shift))
            }
            Course::Drift(percent) => format!("ran the clock of {node} at {}% of its speed", 100 + percent),
        }
    }
}

#[async_trait(?Send)]
impl Fault for Clock {
    fn name(&self) -> &str {
        "clock"
    }

    fn needs(&self) -> &[Ability] {
        &[Ability::Clocks]
    }

    fn variants(&self) -> Vec<Variant> {
        vec![
            Variant::new("jump", 1.5, 3.5).always_planned(),
            Variant::new("strobe", 1.5, 3.5),
            Variant::new("drift", 2.5, 4.0),
            // A leader that is cut off while its clock is behind believes in a lease that has run out.
            Variant::new("lease", 3.0, 4.5).always_planned().only_with("partition"),
        ]
    }

    fn may_prove_impossible(&self) -> bool {
        true
    }

    async fn run(&self, act: &mut Act<'_>) -> Result<()> {
        let _turn = act.take_turn(&act.scene.clock_changes).await?;
        let group = act.replica_group(false).await;
        let is_lease = act.step.variant == "lease";
        let node = if is_lease || act.chance(0.4) { group.nodes[0].clone() } else { act.choose_node(&group.nodes) };
        let clock = act
            .scene
            .system
            .clocks()
            .and_then(|clocks| clocks.clock(&node))
            .context("the node has no clock of its own")?;
        let course = Course::draw(act);
        let readings_before = clock.shifted_readings()?;
        let _cut = is_lease.then(|| act.cut(&both_ways(&group.nodes[..1], &group.nodes[1..])));
        let words = course.in_words(&node) + if is_lease { ", and cut it off from its group" } else { "" };
        act.announce(words, std::slice::from_ref(&node));
        let began = Instant::now();
        while !act.is_over() {
            clock.shift(course.at(began.elapsed().as_millis() as i64))?;
            act.wait(TICK_MILLISECONDS).await;
        }
        clock.shift(0)?;
        let was_read = clock.shifted_readings()? > readings_before;
        clock
            .demand_reach(act.scene.processes.id(&node), was_read)
            .with_context(|| format!("the clock of {node} did not move"))
    }
}
