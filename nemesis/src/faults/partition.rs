//! Cuts links.

use super::cuts::{Link, both_ways, cut_replies, one_way};
use super::failover::{hold_as_long_as_a_failover, hold_through_failover};
use crate::{Act, Group, Variant};
use anyhow::{Result, ensure};

pub(super) const VARIANTS: &[Variant] = &[
    Variant::new("leader", 2.0, 3.5).always_planned().deposing(),
    // Longer than a client's deadline, so that it must admit that it does not know.
    Variant::new("replies", 5.5, 7.0).always_planned().mild(),
    Variant::new("node", 1.5, 4.0).deposing(),
    Variant::new("halves", 1.5, 4.0).deposing(),
    Variant::new("bridge", 1.5, 4.0).deposing(),
    Variant::new("ring", 1.5, 4.0).deposing(),
    Variant::new("one-way", 1.5, 4.0).deposing(),
    Variant::new("groups", 1.5, 4.0).needing_groups(),
    Variant::new("controller", 1.5, 4.0).needing_shards(),
];

pub(super) async fn run(act: &mut Act<'_>) -> Result<()> {
    if act.step.variant == "replies" {
        let (_cut, host) = cut_replies(act, 3)?;
        act.announce(format!("cut the replies to the clients on {host}"), &[]);
        act.hold().await;
        return Ok(());
    }
    let holding_data = matches!(&*act.step.variant, "leader" | "groups" | "controller");
    let group = if holding_data { act.replica_group(true).await } else { act.any_group().await };
    let Shape { links, away, summary } = shape(act, &group);
    ensure!(!links.is_empty(), "there are too few nodes for this shape");
    let nodes = act.nodes(|_| true);
    let (between_nodes, with_clients): (Vec<Link>, Vec<Link>) =
        links.into_iter().partition(|(from, to)| nodes.contains(from) && nodes.contains(to));
    let cut = act.cut(&between_nodes);
    let _clients_cut = act.cut(&with_clients);
    act.announce(summary, &group.nodes);
    match away {
        Some(away) => hold_through_failover(act, &group, &away).await,
        None => hold_as_long_as_a_failover(act).await,
    }
    if !between_nodes.is_empty() {
        let mut cuts_met = act.scene.cuts_met.borrow_mut();
        *cuts_met.entry(act.step.fault.clone()).or_default() |= cut.imposed.was_met();
    }
    if !act.scene.nodes_must_talk {
        act.allow_silence();
    }
    Ok(())
}

struct Shape {
    links: Vec<Link>,
    /// The nodes that the rest of the group no longer hears, if the shape is as plain as that.
    away: Option<Vec<String>>,
    summary: String,
}

fn shape(act: &mut Act, group: &Group) -> Shape {
    let nodes = &group.nodes[..];
    let (first, others) = nodes.split_at(1);
    let isolating = |away: &[String], links, summary| Shape { links, away: Some(away.into()), summary };
    let thinning = |links, summary| Shape { links, away: None, summary };
    // Nodes that have nothing to say to each other, such as proxies, lose the other roles too. Replicas must not, even
    // if they name no leader, since a proxy that still reaches the minority is what shows its stale answers.
    let has_heard = |node: &String| {
        let peers = nodes.iter().filter(|peer| *peer != node).map(String::as_str);
        act.scene.links.last_sender(peers, node, 0).is_some()
    };
    let is_leaderless = act.scene.role_of(group.id).is_some_and(|role| !role.names_leader);
    let are_strangers = is_leaderless && !nodes.iter().any(has_heard);
    let outsiders = act.nodes(|node| are_strangers && node.group != group.id);
    let rest = &[others, &outsiders].concat();
    let whom = if outsiders.is_empty() { "its group" } else { "every other node" };
    // A role with one node has no links of its own to cut.
    let is_alone = others.is_empty() && act.scene.roles.len() > 1 && act.step.variant != "node";
    match if is_alone { "groups" } else { &act.step.variant } {
        "leader" => isolating(first, split(act, first, rest), format!("isolated {}, from {whom}", group.first())),
        "node" => {
            let node = [act.choose_node(nodes)];
            let everyone = [act.nodes(|_| true), act.scene.clients.to_vec()].concat();
            isolating(&node, both_ways(&node, &everyone), format!("isolated {} from everything", node[0]))
        }
        "halves" => {
            let mut nodes = nodes.to_vec();
            let turns = if act.step.node.is_some() { 1 } else { act.draw(0..group.voters as u64) };
            nodes[..group.voters].rotate_left(turns as usize);
            // Observers go with the minority, which they must not turn into a majority.
            let (majority, minority) = nodes.split_at(group.majority().min(nodes.len()));
            let majority = &[majority, &outsiders].concat();
            let summary = format!("split {} from {}", minority.join(" "), majority.join(" "));
            isolating(minority, split(act, minority, majority), summary)
        }
        "bridge" => {
            let middle = nodes.len() / 2;
            let (left, right) = (&nodes[..middle], &nodes[middle + 1..]);
            let summary =
                format!("split {} from {}, with {} seeing both", left.join(" "), right.join(" "), nodes[middle]);
            thinning(both_ways(left, right), summary)
        }
        "ring" => thinning(
            ring(nodes, group.majority()),
            format!("made a ring of {}, in which each sees a different majority", nodes.join(" ")),
        ),
        "one-way" if act.chance(0.5) => {
            thinning(one_way(first, rest), format!("dropped what {}, sends to {whom}", group.first()))
        }
        "one-way" => thinning(one_way(rest, first), format!("dropped what {whom} sends to {}", group.first())),
        "groups" => thinning(
            both_ways(nodes, &act.nodes(|node| ![0, group.id].contains(&node.group))),
            match act.scene.role_of(group.id) {
                Some(role) => format!("cut {} from the other roles", role.name),
                None => format!("cut group {} from the other groups", group.id),
            },
        ),
        _ => thinning(
            both_ways(nodes, &act.nodes(|node| node.group == 0)),
            format!("cut group {} from the controller", group.id),
        ),
    }
}

/// One host of clients goes with each side, and the others see both.
fn split(act: &Act, minority: &[String], majority: &[String]) -> Vec<Link> {
    let side = |nodes: &[String], host| nodes.iter().chain(act.scene.clients.get(host)).cloned().collect::<Vec<_>>();
    if minority.is_empty() { Vec::new() } else { both_ways(&side(minority, 0), &side(majority, 1)) }
}

/// Each node hears only its nearest neighbours. Three nodes are too few for that both ways, so
/// each then hears only the next.
fn ring(nodes: &[String], majority: usize) -> Vec<Link> {
    let count = nodes.len();
    let reach = majority / 2;
    let hears = |to: usize, from: usize| {
        let ahead = (from + count - to) % count;
        ahead <= reach || (count > 3 && count - ahead <= reach)
    };
    let pairs = (0..count).flat_map(|from| (0..count).map(move |to| (from, to)));
    pairs.filter(|&(from, to)| !hears(to, from)).map(|(from, to)| (nodes[from].clone(), nodes[to].clone())).collect()
}
