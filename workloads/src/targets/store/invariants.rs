//! What must hold inside the store, where clients cannot see. It judges the nodes' traces and their answers to
//! the harness's own reads, and does no I/O.

use checker::events::Notice;
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet};
use system::instruments::{Ballot, EntryId, MoveStep, Origin, Promises, TraceEvent};
use system::{ConfigNum, GroupId, NodeId, ShardId, ShardState};

/// Older hashes and moves are forgotten, so that a long run's memory stays flat.
const REMEMBERED: usize = 3000;

#[derive(Clone, Copy)]
struct StateSeen {
    node: NodeId,
    hash: u64,
    origin: Origin,
}

/// A shard in one configuration.
type Tenure = (ConfigNum, ShardId);

#[derive(Clone, Copy)]
struct StepSeen {
    node: NodeId,
    step: MoveStep,
    hash: u64,
    keys: usize,
}

/// A node's answer to a read of a counter that one client keeps raising.
pub struct Read {
    pub node: NodeId,
    pub found: u64,
    /// The highest value whose write had been acknowledged when the read began.
    pub acknowledged: u64,
    /// The voters that the node knew afterwards, and those of them that it was cut off from all through the read.
    pub voters: usize,
    pub cut_off: Vec<NodeId>,
}

impl Read {
    /// Half of the voters can be a quorum while one of them is being removed, so it takes more than half to be cut off.
    pub fn lacks_quorum(&self) -> bool {
        2 * self.cut_off.len() > self.voters
    }
}

#[derive(Default)]
pub struct Invariants {
    /// By log index.
    states: BTreeMap<GroupId, BTreeMap<u64, StateSeen>>,
    moves: BTreeMap<Tenure, Vec<StepSeen>>,
    servers: BTreeMap<Tenure, NodeId>,
    /// Steps whose cause was not yet known in this look and in the last. It may be in a trace that was read earlier.
    unexplained: [Vec<(Tenure, StepSeen)>; 2],
    found: Vec<Notice>,
    reported: BTreeSet<(&'static str, GroupId)>,
}

fn forget_oldest<K: Ord, V>(map: &mut BTreeMap<K, V>) {
    if map.len() > REMEMBERED {
        map.pop_first();
    }
}

fn source(origin: Origin) -> &'static str {
    match origin {
        Origin::Log => "from applying its log",
        Origin::OwnSnapshot => "from its own snapshot",
        Origin::LeadersSnapshot => "from its leader's snapshot",
    }
}

fn entry(id: Option<EntryId>) -> String {
    id.map_or("no entry".into(), |id| format!("entry {} of term {}", id.index, id.leader.term))
}

fn ballot(Ballot { term, node }: Ballot) -> String {
    format!("for member {node} in term {term}")
}

impl Invariants {
    pub fn take(&mut self, node: NodeId, event: &TraceEvent) {
        match *event {
            TraceEvent::State { index, hash, origin } => self.state(index, StateSeen { node, hash, origin }),
            TraceEvent::Restarted { promised, found } => self.restart(node, promised, found, "after a restart"),
            TraceEvent::Rehearsed { point, promised, ref found } => {
                let when = format!("after a power cut at {point}, rehearsed on a copy of what it had synced,");
                match found {
                    Ok(found) => self.restart(node, promised, *found, &when),
                    Err(error) => {
                        self.report("cannot-recover", &[node], format!("{node} cannot start {when} since {error}."))
                    }
                }
            }
            TraceEvent::Moved { shard, config, step, hash, keys } => {
                self.step((config, shard), StepSeen { node, step, hash, keys })
            }
            TraceEvent::Served { shard, config, state } => self.service(node, (config, shard), state),
            TraceEvent::Reached { .. } | TraceEvent::Held { .. } => {}
        }
    }

    pub fn take_read(&mut self, read: &Read) {
        let &Read { node, found, acknowledged, voters, .. } = read;
        if found < acknowledged {
            let before = format!("the write of {acknowledged} had been acknowledged before the read began");
            self.report("read-outdated", &[node], format!("{node} read {found} from a counter, although {before}."));
        }
        if read.lacks_quorum() {
            let others = read.cut_off.iter().join(" and ");
            let cut = format!("all through it the node was cut off from {others}, and the group has {voters} voters");
            self.report("read-without-quorum", &[node], format!("{node} answered a read, although {cut}."));
        }
    }

    /// Call it each time that every trace has been read to its end. It gives the first violation of each kind in each group.
    pub fn end_look(&mut self) -> Vec<Notice> {
        for (tenure, seen) in std::mem::take(&mut self.unexplained[1]) {
            self.demand_cause(tenure, seen);
        }
        self.unexplained.swap(0, 1);
        std::mem::take(&mut self.found)
    }

    fn report(&mut self, kind: &'static str, nodes: &[NodeId], explanation: String) {
        if self.reported.insert((kind, nodes[0].group)) {
            let nodes = nodes.iter().map(NodeId::to_string).collect();
            self.found.push(Notice::Violation { kind: kind.into(), explanation, nodes });
        }
    }

    fn state(&mut self, index: u64, seen: StateSeen) {
        let states = self.states.entry(seen.node.group).or_default();
        let first = *states.entry(index).or_insert(seen);
        forget_oldest(states);
        if first.hash != seen.hash {
            let has =
                |seen: StateSeen| format!("{} has the state {:08x} {}", seen.node, seen.hash, source(seen.origin));
            let explanation = format!("At log index {index}, {}, but {}.", has(first), has(seen));
            self.report("replicas-diverged", &[seen.node, first.node], explanation);
        }
    }

    fn restart(&mut self, node: NodeId, promised: Promises, found: Promises, when: &str) {
        if found.vote < promised.vote {
            let explanation =
                format!("{node} had voted {}, but {when} its vote is {}.", ballot(promised.vote), ballot(found.vote));
            self.report("vote-forgotten", &[node], explanation);
        }
        if found.log < promised.log {
            let (promised, found) = (entry(promised.log), entry(found.log));
            let explanation = format!("{node} had acknowledged {promised}, but {when} its log ends at {found}.");
            self.report("log-forgotten", &[node], explanation);
        }
        if let Some(installed) = promised.snapshot.filter(|_| found.snapshot < promised.snapshot) {
            let has = found.snapshot.map_or("none".into(), |index| format!("one up to entry {index}"));
            let explanation =
                format!("{node} had acknowledged a snapshot up to entry {installed}, but {when} it has {has}.");
            self.report("snapshot-forgotten", &[node], explanation);
        }
    }

    fn step(&mut self, tenure @ (config, shard): Tenure, seen: StepSeen) {
        let steps = self.moves.entry(tenure).or_default();
        let other = steps.iter().find(|other| other.hash != seen.hash).copied();
        if steps.iter().all(|other| other.step != seen.step) {
            steps.push(seen);
            self.unexplained[0].push((tenure, seen));
        }
        forget_oldest(&mut self.moves);
        if let Some(other) = other {
            let held = |seen: StepSeen| {
                let when = match seen.step {
                    MoveStep::Frozen => "was frozen",
                    MoveStep::Arrived => "arrived",
                    MoveStep::Deleted => "was deleted",
                };
                format!("{} keys and the hash {:08x} when it {when} at {}", seen.keys, seen.hash, seen.node)
            };
            let had = format!("shard {shard} had {}, but {}", held(other), held(seen));
            let covers = "The hash covers keys, values and the duplicate table";
            let explanation = format!("In the move of configuration {config}, {had}. {covers}.");
            self.report("shard-changed-in-move", &[seen.node, other.node], explanation);
        }
    }

    fn demand_cause(&mut self, tenure @ (config, shard): Tenure, StepSeen { node, step, keys, .. }: StepSeen) {
        let lacks = |step| self.moves.get(&tenure).is_some_and(|steps| steps.iter().all(|other| other.step != step));
        if step == MoveStep::Arrived && lacks(MoveStep::Frozen) {
            let arrived = format!("Shard {shard} arrived at {node} in configuration {config}");
            self.report("shard-served-twice", &[node], format!("{arrived}, although no group had frozen it."));
        } else if step == MoveStep::Deleted && lacks(MoveStep::Arrived) {
            let deleted = format!("{node} deleted shard {shard}, with {keys} keys, in configuration {config}");
            self.report("shard-dropped", &[node], format!("{deleted}, before it had arrived anywhere."));
        }
    }

    fn service(&mut self, node: NodeId, tenure @ (config, shard): Tenure, state: Option<ShardState>) {
        // The old owner serves until it freezes the shard, and an arrival without a freeze is found among the steps.
        if matches!(state, Some(ShardState::CopyOut(_))) {
            return;
        }
        let first = *self.servers.entry(tenure).or_insert(node);
        forget_oldest(&mut self.servers);
        if first.group != node.group {
            let explanation = format!("Both {first} and {node} served shard {shard} in configuration {config}.");
            self.report("shard-served-twice", &[node, first], explanation);
        }
        // Not `ShardState::serves`, which is among the things under test.
        if !matches!(state, Some(ShardState::Normal | ShardState::Gc(_))) {
            let state = state.map_or("not there".into(), |state| state.to_string());
            let explanation =
                format!("{node} served shard {shard} in configuration {config}, while its copy was {state}.");
            self.report("shard-served-unowned", &[node], explanation);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each inner list is one look at the traces.
    fn kinds(looks: &[&[(&str, TraceEvent)]]) -> Vec<String> {
        let mut invariants = Invariants::default();
        let mut kinds = Vec::new();
        for look in looks.iter().chain([&&[][..]; 2]) {
            look.iter().for_each(|(node, event)| invariants.take(node.parse().unwrap(), event));
            for violation in invariants.end_look() {
                let Notice::Violation { kind, .. } = violation else { panic!("{violation:?}") };
                kinds.push(kind);
            }
        }
        kinds
    }

    #[test]
    fn replicas_of_one_group_must_agree_at_one_index() {
        let state = |index, hash| TraceEvent::State { index, hash, origin: Origin::Log };
        let agreeing = [("g1n1", state(8, 1)), ("g1n2", state(8, 1)), ("g1n2", state(9, 2)), ("g2n1", state(8, 3))];
        assert!(kinds(&[&agreeing]).is_empty());
        let differing = [("g1n1", state(8, 1)), ("g1n2", state(8, 2)), ("g1n3", state(8, 3))];
        assert_eq!(kinds(&[&differing]), ["replicas-diverged"]);
    }

    #[test]
    fn each_promise_must_survive_a_restart() {
        let promises = |term, index, snapshot| {
            let vote = Ballot { term, node: 1 };
            Promises { vote, log: Some(EntryId { leader: Ballot::default(), index }), snapshot: Some(snapshot) }
        };
        let finding = |found| kinds(&[&[("g1n1", TraceEvent::Restarted { promised: promises(3, 20, 10), found })]]);
        assert!(finding(promises(3, 20, 10)).is_empty() && finding(promises(4, 25, 15)).is_empty());
        assert_eq!(finding(promises(2, 20, 10)), ["vote-forgotten"]);
        assert_eq!(finding(promises(3, 19, 10)), ["log-forgotten"]);
        assert_eq!(finding(promises(3, 20, 9)), ["snapshot-forgotten"]);
    }

    #[test]
    fn a_node_must_be_able_to_start_from_what_it_has_synced() {
        let point = system::instruments::Point::SnapshotSaved;
        let rehearsed =
            |found| kinds(&[&[("g1n1", TraceEvent::Rehearsed { point, promised: Promises::default(), found })]]);
        assert!(rehearsed(Ok(Promises::default())).is_empty());
        assert_eq!(rehearsed(Err("it has lost its snapshot".into())), ["cannot-recover"]);
    }

    #[test]
    fn a_shard_is_frozen_arrives_whole_and_only_then_is_deleted() {
        let step = |node, step, hash| {
            (node, TraceEvent::Moved { shard: ShardId(0), config: ConfigNum(2), step, hash, keys: 1 })
        };
        let frozen = || step("g1n1", MoveStep::Frozen, 7);
        let deleted = || step("g1n1", MoveStep::Deleted, 7);
        let arrived = |hash| step("g2n1", MoveStep::Arrived, hash);
        assert!(kinds(&[&[frozen(), deleted()], &[arrived(7)]]).is_empty(), "traces are read one after another");
        assert_eq!(kinds(&[&[frozen(), deleted()], &[], &[arrived(7)]]), ["shard-dropped"]);
        assert_eq!(kinds(&[&[frozen(), arrived(8)]]), ["shard-changed-in-move"]);
        assert_eq!(kinds(&[&[arrived(7)]]), ["shard-served-twice"]);
    }

    #[test]
    fn a_read_sees_what_was_acknowledged_and_needs_a_quorum() {
        let kinds = |found, voters, cut_off: usize| {
            let (mut invariants, node) = (Invariants::default(), "g1n1".parse().unwrap());
            invariants.take_read(&Read { node, found, acknowledged: 5, voters, cut_off: vec![node; cut_off] });
            Vec::from_iter(invariants.reported.into_iter().map(|(kind, _)| kind))
        };
        assert!([kinds(5, 1, 0), kinds(6, 3, 1), kinds(5, 4, 2)].iter().all(Vec::is_empty));
        assert_eq!(kinds(4, 3, 0), ["read-outdated"]);
        assert_eq!([kinds(5, 3, 2), kinds(5, 4, 3)], [["read-without-quorum"]; 2]);
    }

    #[test]
    fn a_shard_is_served_by_one_group_that_holds_it() {
        let served =
            |config, state| TraceEvent::Served { shard: ShardId(0), config: ConfigNum(config), state: Some(state) };
        let normal = |config| served(config, ShardState::Normal);
        assert!(kinds(&[&[("g1n1", normal(1)), ("g1n2", normal(1)), ("g2n1", normal(2))]]).is_empty());
        assert_eq!(kinds(&[&[("g1n1", normal(1)), ("g2n1", normal(1))]]), ["shard-served-twice"]);
        assert_eq!(kinds(&[&[("g1n1", served(1, ShardState::Parked))]]), ["shard-served-unowned"]);
    }
}
