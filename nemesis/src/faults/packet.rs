//! Loses, delays, duplicates and reorders packets.

use super::{Fault, variant};
use crate::Effect;
use crate::act::{Act, both_ways};
use anyhow::Result;
use rand::RngExt;
use std::time::Duration;

pub(super) const FAULT: Fault = Fault {
    name: "packet",
    variants: &[
        variant("loss", 2.0, 4.0),
        variant("delay", 2.0, 4.0),
        variant("duplicate", 2.0, 4.0),
        variant("reorder", 2.0, 4.0),
    ],
    run: |act| Box::pin(run(act)),
};

async fn run(act: &mut Act<'_>) -> Result<()> {
    let percent = act.rng.random_range(5..=30);
    let (share, span) = (f64::from(percent) / 100.0, Duration::from_millis(percent as u64));
    let (effect, what) = match &*act.step.variant {
        "loss" => (Effect { loss: share, ..Effect::default() }, format!("lost {percent}% of packets")),
        "delay" => (
            Effect { delay: span, jitter: span, ..Effect::default() },
            format!("delayed packets by {percent} to {} ms", 2 * percent),
        ),
        "duplicate" => {
            (Effect { duplication: share, ..Effect::default() }, format!("duplicated {percent}% of packets"))
        }
        _ => (Effect { reordering: share, ..Effect::default() }, format!("reordered {percent}% of packets")),
    };
    let nodes = act.any_group().await.nodes;
    let mut links = both_ways(&nodes, &[act.nodes(|_| true), act.stage.clients.to_vec()].concat());
    links.sort();
    links.dedup();
    let _rule = act.stage.links.impose(&links, effect);
    act.announce(format!("{what} to and from {}", nodes.join(" ")), &nodes);
    act.hold().await;
    Ok(())
}
