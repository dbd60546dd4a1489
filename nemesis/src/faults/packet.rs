//! Loses, delays, duplicates and reorders packets.

use super::cuts::both_ways;
use crate::{Act, Effect, Variant};
use anyhow::Result;
use std::time::Duration;

pub(super) const VARIANTS: &[Variant] = &[
    Variant::new("loss", 2.0, 4.0),
    Variant::new("delay", 2.0, 4.0),
    Variant::new("duplicate", 2.0, 4.0),
    Variant::new("reorder", 2.0, 4.0),
];

pub(super) async fn run(act: &mut Act<'_>) -> Result<()> {
    let percent = act.draw(5..31);
    let share = percent as f64 / 100.0;
    let span = Duration::from_millis(percent);
    let none = Effect::default();
    let (effect, what) = match &*act.step.variant {
        "loss" => (Effect { loss: share, ..none }, format!("lost {percent}% of packets")),
        "delay" => (
            Effect { delay: span, jitter: span, ..none },
            format!("delayed packets by {percent} to {} ms", 2 * percent),
        ),
        "duplicate" => (Effect { duplication: share, ..none }, format!("duplicated {percent}% of packets")),
        _ => (Effect { reordering: share, ..none }, format!("reordered {percent}% of packets")),
    };
    let nodes = act.any_group().await.nodes;
    let everyone = [&act.nodes(|_| true), act.scene.clients, act.scene.spared_clients].concat();
    let mut links = both_ways(&nodes, &everyone);
    links.sort();
    links.dedup();
    let _rule = act.impose(&links, effect);
    act.announce(format!("{what} to and from {}", nodes.join(" ")), &nodes);
    act.hold().await;
    Ok(())
}
