//! What a router believes: the directory, the configuration and each group's leader.

use crate::controller::Directory;
use crate::protocol::Location;
use crate::rpc::PeerMismatch;
use crate::{Config, GroupId, Member, NodeId, ShardId};
use foldhash::HashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

#[derive(Clone, Copy)]
pub(crate) enum Destination<'a> {
    Leader(GroupId),
    /// The leader of the group that owns this key.
    Owner(&'a str),
}

const PROBE_GAP: Duration = Duration::from_millis(15);

/// Where a shard is sought. While it moves, that is not where the configuration says.
#[derive(Default)]
struct Redirect {
    group: Option<GroupId>,
    /// How often, and when last, the search has gone on to another group unprompted.
    guesses: usize,
    guessed: Option<Instant>,
}

#[derive(Default)]
pub(crate) struct Routes {
    pub directory: Directory,
    pub config: Option<Arc<Config>>,
    redirects: HashMap<ShardId, Redirect>,
    /// Each with the term that it claimed.
    leaders: HashMap<GroupId, (Member, u64)>,
    /// When each node's last probe ended, or `None` while one is out.
    probes: HashMap<NodeId, Option<Instant>>,
    /// The nodes that refused their last probe for good.
    mismatched: BTreeMap<NodeId, PeerMismatch>,
}

impl Routes {
    pub(super) fn new(directory: Directory) -> Routes {
        Routes { directory, ..Routes::default() }
    }

    pub fn group(&self, to: Destination) -> Option<GroupId> {
        match to {
            Destination::Leader(group) => Some(group),
            Destination::Owner(key) => {
                let config = self.config.as_ref()?;
                let shard = config.shard_of(key);
                self.redirects.get(&shard).and_then(|redirect| redirect.group).or(config.owner(shard))
            }
        }
    }

    fn shard(&self, to: Destination) -> Option<(&Config, ShardId)> {
        let Destination::Owner(key) = to else { return None };
        self.config.as_deref().map(|config| (config, config.shard_of(key)))
    }

    /// Follows the hint from a group that does not serve the key's shard.
    pub(super) fn follow(&mut self, to: Destination, hint: Option<GroupId>) {
        if let Some((_, shard)) = self.shard(to) {
            self.redirects.entry(shard).or_default().group = hint;
        }
    }

    /// For when hints lead to a group that is down, or in a circle through groups at different configurations.
    /// Any group may be the one that serves on, so each is tried in turn, with the owner in between.
    pub(super) fn guess(&mut self, to: Destination, interval: Duration) {
        let Some((config, shard)) = self.shard(to) else { return };
        let owner = config.owner(shard);
        let all: BTreeSet<GroupId> = self.directory.nodes().map(|member| member.id.group).collect();
        let likeliest_first = config.last_owners[shard.index()].into_iter().chain(all);
        let others: Vec<GroupId> =
            likeliest_first.filter(|&group| group != GroupId::CONTROLLER && Some(group) != owner).collect();
        let redirect = self.redirects.entry(shard).or_default();
        if others.is_empty() || redirect.guessed.is_some_and(|guessed| guessed.elapsed() < interval) {
            return;
        }
        redirect.group = redirect.guesses.is_multiple_of(2).then(|| others[redirect.guesses / 2 % others.len()]);
        redirect.guesses += 1;
        redirect.guessed = Some(Instant::now());
    }

    /// The node to ask, or why there is none.
    pub fn leader(&self, to: Destination) -> Result<Member, String> {
        let Some(group) = self.group(to) else {
            let silence = || self.mismatch(|_| true).unwrap_or("no node answered".into());
            return Err(if self.config.is_some() { "no group has joined".into() } else { silence() });
        };
        self.leaders.get(&group).map(|&(leader, _)| leader).ok_or_else(|| {
            let cause = self.mismatch(|node| node.group == group).map(|cause| format!("; {cause}"));
            format!("found no leader of {}{}", group.describe(), cause.unwrap_or_default())
        })
    }

    fn mismatch(&self, wanted: impl Fn(NodeId) -> bool) -> Option<String> {
        self.mismatched.iter().find(|(node, _)| wanted(**node)).map(|(node, mismatch)| format!("{node}: {mismatch}"))
    }

    pub(super) fn note_mismatch(&mut self, node: NodeId, mismatch: Option<&PeerMismatch>) {
        match mismatch {
            Some(mismatch) => self.mismatched.insert(node, mismatch.clone()),
            None => self.mismatched.remove(&node),
        };
    }

    pub(super) fn forget_leader(&mut self, node: Member) {
        if self.leaders.get(&node.id.group).is_some_and(|(leader, _)| leader.id == node.id) {
            self.leaders.remove(&node.id.group);
        }
    }

    /// Returns whether it is newer than the one known.
    pub fn learn_config(&mut self, config: &Arc<Config>) -> bool {
        let newer = self.config.as_ref().is_none_or(|known| known.num < config.num);
        if newer {
            self.config = Some(config.clone());
            self.redirects.clear();
        }
        newer
    }

    /// However many operations are waiting, each node gets one probe at a time.
    pub(super) fn due_for_probe(&mut self, group: Option<GroupId>) -> Vec<Member> {
        let mut members: Vec<Member> =
            group.map_or_else(|| self.directory.nodes().collect(), |g| self.directory.members(g).into());
        members.retain(|member| {
            self.probes.get(&member.id).is_none_or(|ended| ended.is_some_and(|at| at.elapsed() >= PROBE_GAP))
        });
        self.probes.extend(members.iter().map(|member| (member.id, None)));
        members
    }

    /// Returns whether there is a new leader or configuration.
    pub(super) fn probed(&mut self, node: Member, location: Option<Location>) -> bool {
        self.probes.insert(node.id, Some(Instant::now()));
        let Some(Location { leads, term, config, directory }) = location else { return false };
        self.directory.merge(directory);
        // openraft allows two leaders in a term, of which the higher number supersedes the lower.
        let supersedes = |&(known, its_term): &(Member, u64)| (its_term, known.id) < (term, node.id);
        let new_leader = leads && self.leaders.get(&node.id.group).is_none_or(supersedes);
        if new_leader {
            self.leaders.insert(node.id.group, (node, term));
        } else if !leads {
            self.forget_leader(node);
        }
        self.learn_config(&config) || new_leader
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn guesses_reach_every_group_whatever_the_hints_say() {
        let address = ([127, 0, 0, 1], 1).into();
        let member = |group| Member { id: NodeId { group: GroupId(group), number: 1 }, address, voter: true };
        let mut routes = Routes::new(Directory::seeded(&[0, 1, 2, 3, 4].map(member)));
        let owners = vec![Some(GroupId(2))];
        routes.learn_config(&Arc::new(Config { last_owners: owners.clone(), owners, ..Config::empty(1) }));
        let to = Destination::Owner("key");
        let mut next = || {
            routes.follow(to, Some(GroupId(4)));
            routes.guess(to, Duration::ZERO);
            routes.group(to).unwrap().0
        };
        assert_eq!([next(), next(), next(), next(), next()], [1, 2, 3, 2, 4]);
    }
}
