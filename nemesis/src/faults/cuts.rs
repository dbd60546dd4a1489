//! Sets of links that several faults cut.

use crate::{Act, Rule};
use anyhow::{Result, ensure};

pub(super) type Link = (String, String);

/// Each link from one of `from` to one of `to`.
pub(super) fn one_way(from: &[String], to: &[String]) -> Vec<Link> {
    from.iter().flat_map(|from| to.iter().filter(move |to| from != *to).map(|to| (from.clone(), to.clone()))).collect()
}

pub(super) fn both_ways(one: &[String], other: &[String]) -> Vec<Link> {
    [one_way(one, other), one_way(other, one)].concat()
}

pub(super) struct CutReplies {
    pub host: String,
    _rule: Rule,
}

/// Lets one host's requests through but not the replies, so its clients must retry blind.
pub(super) fn cut_replies(act: &Act, host: usize) -> Result<CutReplies> {
    let hosts = act.scene.clients;
    ensure!(!hosts.is_empty(), "there are too few clients to cut the replies to some");
    let host = hosts[host % hosts.len()].clone();
    let rule = act.cut(&one_way(&act.nodes(|node| act.may_hit(node)), std::slice::from_ref(&host)));
    Ok(CutReplies { host, _rule: rule })
}
