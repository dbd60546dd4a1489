//! Sets of links that several faults cut or slow down.

use crate::{Act, Effect, Rule};
use anyhow::{Result, ensure};
use std::time::Duration;

pub(super) type Link = (String, String);

/// Each link from one of `from` to one of `to`.
pub(super) fn one_way(from: &[String], to: &[String]) -> Vec<Link> {
    from.iter().flat_map(|from| to.iter().filter(move |to| from != *to).map(|to| (from.clone(), to.clone()))).collect()
}

pub(super) fn both_ways(one: &[String], other: &[String]) -> Vec<Link> {
    [one_way(one, other), one_way(other, one)].concat()
}

pub(super) fn delay(milliseconds: u64) -> Effect {
    Effect { delay: Duration::from_millis(milliseconds), ..Effect::default() }
}

/// Lets one host's requests through but not the replies, so its clients must retry blind. Also names the host.
pub(super) fn cut_replies(act: &Act, host: usize) -> Result<(Rule, String)> {
    let hosts = act.scene.clients;
    ensure!(!hosts.is_empty(), "there are too few clients to cut the replies to some");
    let host = hosts[host % hosts.len()].clone();
    Ok((act.cut(&one_way(&act.nodes(|node| act.may_hit(node)), std::slice::from_ref(&host))), host))
}
