//! Whether some fault is in the store's way.

use super::running::RunningStore;
use nemesis::Effect;
use system::GroupId;

/// Whether some `size` of the nodes are all connected to each other.
fn has_clique(nodes: &[String], size: usize, connected: &impl Fn(&str, &str) -> bool) -> bool {
    size == 0
        || (0..nodes.len()).any(|first| {
            let neighbours: Vec<String> =
                nodes[first + 1..].iter().filter(|other| connected(&nodes[first], other)).cloned().collect();
            has_clique(&neighbours, size - 1, connected)
        })
}

impl RunningStore {
    /// The voters that are in some running majority which is connected both ways. There are none
    /// while a packet fault or a failing disk acts on the group.
    pub fn able_voters(&self, group: GroupId) -> Vec<String> {
        let voters: Vec<String> = self.voters(group).iter().map(ToString::to_string).collect();
        let effect = |from: &str, to: &str| self.site.links.effect(from, to);
        let has_bad_disk =
            |node: &String| self.site.processes.machine(node).is_some_and(|at| at.disk_error().is_some());
        let is_whole_or_cut =
            |from: &String| voters.iter().all(|to| [Effect::default(), Effect::CUT].contains(&effect(from, to)));
        if voters.iter().any(has_bad_disk) || !voters.iter().all(is_whole_or_cut) {
            return Vec::new();
        }
        let running: Vec<String> = voters.iter().filter(|node| self.site.processes.is_running(node)).cloned().collect();
        let connected = |one: &str, other: &str| effect(one, other).loss == 0.0 && effect(other, one).loss == 0.0;
        let has_majority = |node: &&String| {
            let others: Vec<String> =
                running.iter().filter(|other| other != node && connected(node, other)).cloned().collect();
            has_clique(&others, voters.len() / 2, &connected)
        };
        running.iter().filter(has_majority).cloned().collect()
    }

    /// A move can wait on any group, since each takes configurations in order. So all must be able,
    /// and whichever nodes lead them must reach each other.
    pub fn nothing_hinders_moves(&self, able: &[Vec<String>]) -> bool {
        let is_clear = |from: &[String], to: &[String]| {
            from.iter().all(|from| to.iter().all(|to| self.site.links.effect(from, to) == Effect::default()))
        };
        able.iter().all(|from| !from.is_empty() && able.iter().all(|to| from == to || is_clear(from, to)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_majority_must_be_connected_pairwise() {
        let nodes = ["a", "b", "c", "d", "e"].map(String::from);
        let ring = |one: &str, other: &str| ["ab", "bc", "cd", "de", "ae"].contains(&&*format!("{one}{other}"));
        assert!(has_clique(&nodes, 2, &ring) && !has_clique(&nodes, 3, &ring));
        assert!(has_clique(&nodes, 3, &|one, other| one > "b" && other > "b"));
    }
}
