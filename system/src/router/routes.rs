//! What a router believes: the directory, the configuration and each group's leader.

use crate::controller::Directory;
use crate::protocol::Location;
use crate::rpc::Distrust;
use crate::{Config, GroupId, Member, NodeId};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

#[derive(Clone, Copy)]
pub(crate) enum Destination<'a> {
    Leader(GroupId),
    /// The leader of the group that owns this key.
    Owner(&'a str),
}

const PROBE_GAP: Duration = Duration::from_millis(15);

pub(crate) struct Routes {
    pub directory: Directory,
    pub config: Option<Arc<Config>>,
    /// Each with the term that it claimed.
    leaders: HashMap<GroupId, (Member, u64)>,
    /// When each node's last probe ended, or `None` while one is out.
    probes: HashMap<NodeId, Option<Instant>>,
    /// The nodes whose last probe TLS refused.
    distrusted: BTreeMap<NodeId, Distrust>,
}

impl Routes {
    pub(super) fn new(directory: Directory) -> Routes {
        Routes { directory, config: None, leaders: HashMap::new(), probes: HashMap::new(), distrusted: BTreeMap::new() }
    }

    pub fn group(&self, to: Destination) -> Option<GroupId> {
        match to {
            Destination::Leader(group) => Some(group),
            Destination::Owner(key) => self.config.as_ref().and_then(|config| config.owner(config.shard_of(key))),
        }
    }

    /// The node to ask, or why there is none.
    pub fn leader(&self, to: Destination) -> Result<Member, String> {
        let Some(group) = self.group(to) else {
            let silence = || self.distrust(|_| true).unwrap_or("no node answered".into());
            return Err(if self.config.is_some() { "no group has joined".into() } else { silence() });
        };
        self.leaders.get(&group).map(|&(leader, _)| leader).ok_or_else(|| {
            let cause = self.distrust(|node| node.group == group).map(|cause| format!("; {cause}"));
            format!("found no leader of {}{}", group.describe(), cause.unwrap_or_default())
        })
    }

    fn distrust(&self, wanted: impl Fn(NodeId) -> bool) -> Option<String> {
        self.distrusted.iter().find(|(node, _)| wanted(**node)).map(|(node, distrust)| format!("{node}: {distrust}"))
    }

    pub(super) fn note_trust(&mut self, node: NodeId, distrust: Option<&Distrust>) {
        match distrust {
            Some(distrust) => self.distrusted.insert(node, distrust.clone()),
            None => self.distrusted.remove(&node),
        };
    }

    pub(super) fn doubt(&mut self, node: Member) {
        if self.leaders.get(&node.id.group).is_some_and(|(leader, _)| leader.id == node.id) {
            self.leaders.remove(&node.id.group);
        }
    }

    /// Returns whether it was news.
    pub fn learn_config(&mut self, config: &Arc<Config>) -> bool {
        let newer = self.config.as_ref().is_none_or(|known| known.num < config.num);
        if newer {
            self.config = Some(config.clone());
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
            self.doubt(node);
        }
        self.learn_config(&config) || new_leader
    }
}
