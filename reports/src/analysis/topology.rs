//! Which nodes make up each group, who led it, which version each node ran, and which group served each shard.

use checker::events::Observation;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

/// A value that holds until the next.
pub struct Since<T> {
    pub time: u64,
    pub value: T,
}

#[derive(Default)]
pub struct Topology {
    pub members: BTreeMap<u32, BTreeSet<String>>,
    /// The names of the groups that have a role of their own, such as a controller.
    pub names: BTreeMap<u32, String>,
    /// Each group's leaders.
    pub leaders: BTreeMap<u32, Vec<Since<String>>>,
    /// Each node's versions, in a system that has several.
    pub versions: BTreeMap<String, Vec<Since<String>>>,
    /// Each shard's owners.
    pub owners: BTreeMap<u32, Vec<Since<u32>>>,
}

/// The value that held at the start, and those that followed.
fn during<'a, T>(values: Option<&'a Vec<Since<T>>>, times: &RangeInclusive<u64>) -> &'a [Since<T>] {
    let values = values.map_or(&[][..], Vec::as_slice);
    let up_to = |time: u64| values.partition_point(|since| since.time <= time);
    &values[up_to(*times.start()).saturating_sub(1)..up_to(*times.end())]
}

impl Topology {
    pub fn take(&mut self, time: u64, observation: &Observation) {
        match observation {
            Observation::Group { group, nodes, name } => {
                self.names.extend(name.clone().map(|name| (*group, name)));
                self.members.entry(*group).or_default().extend(nodes.iter().cloned())
            }
            Observation::Leader { group, node, .. } => {
                self.members.entry(*group).or_default().insert(node.clone());
                self.leaders.entry(*group).or_default().push(Since { time, value: node.clone() });
            }
            Observation::Owner { shard, group, .. } => {
                self.owners.entry(*shard).or_default().push(Since { time, value: *group });
            }
            Observation::Version { node, version } => {
                self.versions.entry(node.clone()).or_default().push(Since { time, value: version.clone() });
            }
            _ => {}
        }
    }

    pub fn group_of(&self, node: &str) -> Option<u32> {
        self.members.iter().find(|(_, nodes)| nodes.contains(node)).map(|(&group, _)| group)
    }

    pub fn leaders(&self, group: u32, times: &RangeInclusive<u64>) -> &[Since<String>] {
        during(self.leaders.get(&group), times)
    }

    pub fn versions(&self, node: &str, times: &RangeInclusive<u64>) -> &[Since<String>] {
        during(self.versions.get(node), times)
    }

    pub fn owners(&self, shard: u32, times: &RangeInclusive<u64>) -> &[Since<u32>] {
        during(self.owners.get(&shard), times)
    }

    /// The group's name as its target gave it, or else its number.
    pub fn name(&self, group: u32) -> String {
        self.names.get(&group).cloned().unwrap_or_else(|| format!("group {group}"))
    }

    /// Says that a node leads, and which group if there are several.
    pub fn leads(&self, node: &str, group: u32) -> String {
        if self.members.len() > 1 { format!("{node} leads {}", self.name(group)) } else { format!("{node} leads") }
    }
}
