//! Cuts links.

use super::{Fault, SHARDED, variant};
use crate::act::{Act, Group, both_ways, one_way};
use anyhow::{Result, ensure};
use rand::RngExt;

pub(super) const FAULT: Fault = Fault {
    name: "partition",
    variants: &[
        variant("leader", 2.0, 3.5).sharp(),
        // Longer than a client's deadline, so that it must admit that it does not know.
        variant("replies", 5.5, 7.0).sharp().slight(),
        variant("node", 1.5, 4.0),
        variant("halves", 1.5, 4.0),
        variant("bridge", 1.5, 4.0),
        variant("ring", 1.5, 4.0),
        variant("one-way", 1.5, 4.0),
        variant("groups", 1.5, 4.0).with(SHARDED),
        variant("controller", 1.5, 4.0).with(SHARDED),
    ],
    run: |act| Box::pin(run(act)),
};

type Cut = (Vec<(String, String)>, String);

async fn run(act: &mut Act<'_>) -> Result<()> {
    if act.step.variant == "replies" {
        let (_cut, host) = act.cut_replies(3);
        act.announce(format!("cut the replies to the clients on {host}"), &[]);
        act.hold().await;
        return Ok(());
    }
    let holding_data = matches!(&*act.step.variant, "leader" | "groups" | "controller");
    let group = if holding_data { act.replica_group(true).await } else { act.any_group().await };
    let (links, summary) = shape(act, &group);
    ensure!(!links.is_empty(), "there are too few nodes for this shape");
    let _cut = act.cut(&links);
    act.announce(summary, &group.nodes);
    act.hold().await;
    Ok(())
}

fn shape(act: &mut Act, group: &Group) -> Cut {
    let nodes = &group.nodes[..];
    match &*act.step.variant {
        "leader" => (split(act, &nodes[..1], &nodes[1..]), format!("isolated {}, from its group", group.first())),
        "node" => {
            let node = [act.choose(nodes)];
            (
                both_ways(&node, &[act.nodes(|_| true), act.stage.clients.to_vec()].concat()),
                format!("isolated {} from everything", node[0]),
            )
        }
        "halves" => {
            let mut nodes = nodes.to_vec();
            nodes[..group.voters].rotate_left(act.rng.random_range(0..group.voters));
            // Observers go with the minority, which they must not turn into a majority.
            let (majority, minority) = nodes.split_at(group.majority().min(nodes.len()));
            (split(act, minority, majority), format!("split {} from {}", minority.join(" "), majority.join(" ")))
        }
        "bridge" => {
            let (left, right) = (&nodes[..nodes.len() / 2], &nodes[nodes.len() / 2 + 1..]);
            (
                both_ways(left, right),
                format!(
                    "split {} from {}, with {} seeing both",
                    left.join(" "),
                    right.join(" "),
                    nodes[nodes.len() / 2]
                ),
            )
        }
        "ring" => (
            ring(nodes, group.majority()),
            format!("made a ring of {}, in which each sees a different majority", nodes.join(" ")),
        ),
        "one-way" if act.rng.random() => {
            (one_way(&nodes[..1], &nodes[1..]), format!("dropped what {}, sends to its group", group.first()))
        }
        "one-way" => (one_way(&nodes[1..], &nodes[..1]), format!("dropped what its group sends to {}", group.first())),
        "groups" => (
            both_ways(nodes, &act.nodes(|node| ![0, group.id].contains(&node.group))),
            format!("cut group {} from the other groups", group.id),
        ),
        _ => (
            both_ways(nodes, &act.nodes(|node| node.group == 0)),
            format!("cut group {} from the controller", group.id),
        ),
    }
}

/// One host of clients goes with each side, and the others see both.
fn split(act: &Act, minority: &[String], majority: &[String]) -> Vec<(String, String)> {
    let side = |nodes: &[String], host| nodes.iter().chain(act.stage.clients.get(host)).cloned().collect::<Vec<_>>();
    if minority.is_empty() { Vec::new() } else { both_ways(&side(minority, 0), &side(majority, 1)) }
}

/// Each node hears only its nearest neighbours. Three nodes are too few for that both ways, so
/// each then hears only the next.
fn ring(nodes: &[String], majority: usize) -> Vec<(String, String)> {
    let (count, reach) = (nodes.len(), majority / 2);
    let hears = |to: usize, from: usize| {
        let ahead = (from + count - to) % count;
        ahead <= reach || (count > 3 && count - ahead <= reach)
    };
    let pairs = (0..count).flat_map(|from| (0..count).map(move |to| (from, to)));
    pairs.filter(|&(from, to)| !hears(to, from)).map(|(from, to)| (nodes[from].clone(), nodes[to].clone())).collect()
}
