//! One step in progress, and the means that it has.

use crate::machine::disk::Keeps;
use crate::machine::handle::Machine;
use crate::machine::network::links::{Effect, Imposed, Links, Rule};
use crate::machine::processes::{Hold, Processes};
use crate::plan::ability::Ability;
use crate::plan::client_pauses::ClientPauses;
use crate::plan::failover::Failovers;
use crate::plan::pace::Pace;
use crate::plan::ranking::Ranking;
use crate::plan::role::Role;
use crate::plan::sites::Sites;
use crate::plan::step::{Progress, ScheduledStep};
use crate::plan::stop::Stop;
use crate::plan::system::{Node, System};
use crate::plan::traps::Held;
use anyhow::Context;
use rand::{RngExt, SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::Instant;

/// A node that stays down for longer has probably crashed.
const LONGEST_WAIT_FOR_A_NODE: Duration = Duration::from_secs(15);
const POLL_MILLISECONDS: u64 = 20;

/// Everything that faults act on.
#[non_exhaustive]
pub struct Scene<'a> {
    /// The system under test.
    pub system: &'a dyn System,
    /// What it lets faults do. That is nothing unless this is set.
    pub abilities: &'a [Ability],
    /// Its kinds of node. Without any, every fault may hit every node.
    pub roles: &'a [Role],
    /// Its nodes' processes and machines.
    pub processes: &'a Processes,
    /// Its network.
    pub links: &'a Links,
    /// The clients' hosts that faults may cut off.
    pub clients: &'a [String],
    /// Those that faults may disturb, but not cut off. There are none unless this is set.
    pub spared_clients: &'a [String],
    /// Where the clients learn that a step wants one of them stopped.
    pub client_pauses: ClientPauses,
    /// Ends the schedule early.
    pub stop: &'a Stop,
    /// The clock that steps start by. It starts when the scene is made.
    pub pace: Pace,
    /// What is known of the system's failovers.
    pub failovers: Failovers,
    /// What is known of the nodes' sites.
    pub sites: Sites,
    /// Whether a partition tests anything only if it meets packets between nodes. That is so unless this is cleared.
    pub nodes_must_talk: bool,
    /// Whether somebody has just asked for the step, so that it must do exactly that or nothing. It is unset by default.
    pub is_interactive: bool,
    /// For each fault that has cut links between nodes, whether any packet met such a cut.
    pub(crate) cuts_met: RefCell<BTreeMap<String, bool>>,
    /// The faults of which some step has ended, and had its effect, each with the nodes that such steps hit.
    pub(crate) effective_faults: RefCell<BTreeMap<String, BTreeSet<String>>>,
    /// Each group with the position of each version to which one of its nodes has been moved.
    pub(crate) versions_reached: RefCell<BTreeSet<(u32, usize)>>,
    /// Held while shards are moved, since two steps that did so at once would undo each other's aim.
    pub(crate) shard_changes: Mutex<()>,
    /// Held while members are changed, for the same reason.
    pub(crate) member_changes: Mutex<()>,
    /// Held while a clock is wrong, while the power is cut, and while a disk is harmed.
    pub(crate) clock_changes: Mutex<()>,
    pub(crate) power_cuts: Mutex<()>,
    disk_changes: Mutex<()>,
    /// Held while a step waits for a failover.
    pub(crate) failover_waits: Mutex<()>,
    /// Held from when a step begins to wait for its site until it has struck, so that such steps keep their order.
    pub(crate) site_waits: Mutex<()>,
    /// The sites that steps have waited for in vain.
    pub(crate) sites_missed: RefCell<BTreeSet<String>>,
    pub(super) ranking: RefCell<Ranking>,
}

impl<'a> Scene<'a> {
    /// Each argument is the field of the same name.
    pub fn new(
        system: &'a dyn System,
        processes: &'a Processes,
        links: &'a Links,
        clients: &'a [String],
        stop: &'a Stop,
    ) -> Scene<'a> {
        Scene {
            system,
            abilities: &[],
            roles: &[],
            processes,
            links,
            clients,
            spared_clients: &[],
            client_pauses: ClientPauses::default(),
            stop,
            pace: Pace::starting_now(),
            failovers: Failovers::default(),
            sites: Sites::default(),
            nodes_must_talk: true,
            is_interactive: false,
            cuts_met: RefCell::default(),
            effective_faults: RefCell::default(),
            versions_reached: RefCell::default(),
            shard_changes: Mutex::new(()),
            member_changes: Mutex::new(()),
            clock_changes: Mutex::new(()),
            power_cuts: Mutex::new(()),
            disk_changes: Mutex::new(()),
            failover_waits: Mutex::new(()),
            site_waits: Mutex::new(()),
            sites_missed: RefCell::default(),
            ranking: RefCell::default(),
        }
    }

    /// The faults that have cut only nodes that sent each other nothing meanwhile.
    pub fn cuts_between_silent_nodes(&self) -> Vec<String> {
        let cuts = self.cuts_met.borrow();
        cuts.iter().filter(|(_, was_met)| self.nodes_must_talk && !**was_met).map(|(fault, _)| fault.clone()).collect()
    }

    /// The sites that steps named, and that no node reached in time. Those steps struck all the same.
    pub fn sites_not_reached(&self) -> Vec<String> {
        self.sites_missed.borrow().iter().cloned().collect()
    }

    /// Whether a step of this fault has had its effect on a node of the role.
    pub fn has_hit(&self, fault: &str, role: &Role) -> bool {
        self.effective_faults.borrow().get(fault).is_some_and(|hit| role.nodes.iter().any(|node| hit.contains(node)))
    }

    /// The first of a role's versions that none of its nodes has run.
    pub fn version_not_reached(&self, role: &Role) -> Option<String> {
        let names = self.system.versions().ok()?.of(role.nodes.first()?)?.names;
        let reached = self.versions_reached.borrow();
        (1..names.len())
            .find(|&version| !reached.contains(&(role.group, version)))
            .map(|version| names[version].clone())
    }

    /// Held while a disk is harmed. Where that can end in wiping the node, no other may be wiped meanwhile.
    pub(crate) fn disk_changes(&self) -> &Mutex<()> {
        if self.abilities.contains(&Ability::Rejoin) { &self.member_changes } else { &self.disk_changes }
    }

    pub(crate) fn role_of(&self, group: u32) -> Option<&'a Role> {
        self.roles.iter().find(|role| role.group == group)
    }

    /// Whether the system has an ability for this node.
    pub(crate) fn allows(&self, ability: Ability, node: &str) -> bool {
        let role = self.roles.iter().find(|role| role.nodes.iter().any(|own| own == node));
        role.map_or(self.abilities, |role| &role.abilities).contains(&ability)
    }

    /// Whether a power cut must wait until the nodes are back from the last, since otherwise they might never serve.
    /// A system that needs no drive for a power cut is one that was built for these tests, and is back at once.
    pub(crate) fn recovers_slowly(&self) -> bool {
        self.processes.machines().iter().any(|machine| machine.filesystem().is_some())
    }
}

/// One step in progress. Whatever it imposes is healed when the rule or hold is dropped.
pub struct Act<'a> {
    /// What it acts on.
    pub scene: &'a Scene<'a>,
    /// What was planned.
    pub step: &'a ScheduledStep,
    rng: ChaCha8Rng,
    end: Instant,
    tell: &'a dyn Fn(Progress),
    /// The nodes that it has announced. `None` until it has begun.
    announced: Option<BTreeSet<String>>,
    /// What it has done to links.
    rules: RefCell<Vec<Arc<Imposed>>>,
    /// How many processes it has signalled, if it tried to.
    signalled: Cell<Option<usize>>,
    aim: Option<Aim<'a>>,
    /// Where its node is held, until that has been announced.
    moment: Option<String>,
    /// The failpoint that it has chosen.
    pub(super) point: Option<String>,
}

/// What a step that has waited for a site begins with.
pub(super) struct Aim<'a> {
    /// `None` if no node got there.
    pub held: Option<Held>,
    pub keeps: Option<Keeps>,
    pub turn: Option<MutexGuard<'a, ()>>,
}

/// The nodes that replicate together.
#[non_exhaustive]
pub struct Group {
    /// As in [`Node::group`].
    pub id: u32,
    /// The node that the step names or else the leader, then the other voters, then the observers.
    pub nodes: Vec<String>,
    /// How many of them vote.
    pub voters: usize,
    /// Its leader when the step began, if that is known.
    pub(crate) leader: Option<String>,
}

impl Group {
    /// How many voters make a majority.
    pub fn majority(&self) -> usize {
        self.voters / 2 + 1
    }

    /// The first node, in words.
    pub fn first(&self) -> String {
        let leads = self.leader.as_ref() == Some(&self.nodes[0]);
        if leads { format!("{}, the leader", self.nodes[0]) } else { self.nodes[0].clone() }
    }
}

impl<'a> Act<'a> {
    pub(super) fn new(
        scene: &'a Scene<'a>,
        step: &'a ScheduledStep,
        end: Instant,
        tell: &'a dyn Fn(Progress),
        aim: Option<Aim<'a>>,
    ) -> Self {
        let rng = ChaCha8Rng::seed_from_u64(step.pick.into());
        let moment = aim.as_ref().and_then(|aim| Some(aim.held.as_ref()?.catch.words()));
        let (rules, signalled) = Default::default();
        Act { scene, step, rng, end, tell, announced: None, rules, signalled, aim, moment, point: None }
    }

    /// Whether it has waited for a site, be that in vain, or is part of a volley.
    pub(crate) fn is_aimed(&self) -> bool {
        self.aim.is_some()
    }

    /// What a power cut is to leave of this node's unsynced changes, if the step says.
    pub(crate) fn keeps(&self, node: &str) -> Option<Keeps> {
        self.aim.as_ref()?.keeps.filter(|_| self.step.node.as_ref().is_none_or(|named| named == node))
    }

    /// Where its node is held, in words, for a fault that announces that itself.
    pub(crate) fn take_moment(&mut self) -> Option<String> {
        self.moment.take()
    }

    /// Has the call before which its node is held fail, and says in words which that was.
    pub(crate) async fn fail_held_call(&mut self) -> anyhow::Result<String> {
        let held = self.aim.as_ref().and_then(|aim| aim.held.as_ref()).context("no node reached the site")?;
        held.fail_call().await?;
        self.moment = None;
        Ok(held.catch.site.operation.to_string())
    }

    /// A node that the step has paused stays held until the end, since it would otherwise still make its call.
    fn let_go(&mut self) {
        let (Some(aim), processes) = (&mut self.aim, self.scene.processes) else { return };
        aim.held.take_if(|held| processes.is_running(held.node()) || processes.id(held.node()).is_none());
        aim.turn = None;
    }

    /// Tells how the step ended. One that touched nothing is an attempt, and not a fault.
    pub(crate) fn finish(self, outcome: anyhow::Result<()>) {
        let error = outcome.err().map(|error| format!("{error:#}"));
        match (&self.announced, error) {
            (Some(nodes), error) => {
                let error = error.or(self.futility().map(String::from));
                if error.is_none() {
                    let mut effective = self.scene.effective_faults.borrow_mut();
                    effective.entry(self.step.fault.clone()).or_default().extend(nodes.iter().cloned());
                }
                (self.tell)(Progress::Stopped { error });
            }
            (None, Some(error)) => (self.tell)(Progress::Skipped { error }),
            (None, None) => {}
        }
    }

    fn futility(&self) -> Option<&'static str> {
        let rules = self.rules.borrow();
        if rules.iter().any(|rule| rule.was_met()) {
            return None;
        }
        match self.signalled.get() {
            Some(1..) => None,
            Some(0) => Some("none of its nodes had a process"),
            None => (!rules.is_empty()).then_some("no packet was sent on the links that it touched"),
        }
    }

    /// Has the step count although no packet has met it, for a system whose nodes need never talk.
    pub(crate) fn allow_silence(&self) {
        self.rules.take();
    }

    /// Says in the history what the step hit. The first call marks its start, and lets a node that is held at a
    /// site go on.
    pub fn announce(&mut self, summary: impl Into<String>, nodes: &[String]) {
        let (mut summary, has_begun) = (summary.into(), self.announced.is_some());
        if let (Some(moment), Some(node)) = (self.moment.take(), &self.step.node) {
            summary += &format!(", with {node} held {moment}");
        }
        self.let_go();
        self.announced.get_or_insert_default().extend(nodes.iter().cloned());
        let nodes = nodes.to_vec();
        (self.tell)(if has_begun {
            Progress::Continued { summary, nodes }
        } else {
            Progress::Started { summary, nodes }
        });
    }

    /// Waits until the step is due to be healed, or the run winds up.
    pub async fn hold(&self) {
        self.scene.stop.until(self.end).await;
    }

    /// Has the step last as long as it was planned to, from now on.
    pub(crate) fn start_afresh(&mut self) {
        self.end = Instant::now() + Duration::from_secs_f64(self.step.lasts);
    }

    /// Waits for a lock, and then has the step last as long as it was planned to.
    pub(crate) async fn take_turn(&mut self, lock: &'a Mutex<()>) -> anyhow::Result<MutexGuard<'a, ()>> {
        let turn = lock.lock().await;
        anyhow::ensure!(!self.scene.stop.is_set(), "the run ended before its turn came");
        self.start_afresh();
        Ok(turn)
    }

    /// Puts the step off while another has all of these nodes down, and then has it last as long as it was planned to.
    pub(crate) async fn wait_until_any_runs(&mut self, nodes: &[String]) {
        let is_any_running = || nodes.iter().any(|node| self.scene.processes.id(node).is_some());
        if is_any_running() {
            return;
        }
        let _later_steps = self.scene.pace.stop_clock();
        let deadline = Instant::now() + LONGEST_WAIT_FOR_A_NODE;
        while !is_any_running() && Instant::now() < deadline && !self.scene.stop.is_set() {
            self.wait(POLL_MILLISECONDS).await;
        }
        self.start_afresh();
    }

    /// Waits this long, or until the run winds up.
    pub async fn wait(&self, milliseconds: u64) {
        self.scene.stop.until(Instant::now() + Duration::from_millis(milliseconds)).await;
    }

    /// Whether [`Act::hold`] would return at once.
    pub fn is_over(&self) -> bool {
        self.scene.stop.is_set() || Instant::now() >= self.end
    }

    /// Where a node lives. Through that a fault can run commands, change files, and reach the node's drive and clock.
    pub fn machine(&self, node: &str) -> anyhow::Result<Machine> {
        self.scene.processes.machine(node).with_context(|| format!("{node} has been removed, or is on no machine"))
    }

    /// Applies an effect to each `(from, to)`.
    pub fn impose(&self, links: &[(String, String)], effect: Effect) -> Rule {
        let rule = self.scene.links.impose(links, effect);
        self.rules.borrow_mut().push(rule.imposed.clone());
        rule
    }

    /// Lets nothing through on each `(from, to)`.
    pub fn cut(&self, links: &[(String, String)]) -> Rule {
        self.impose(links, Effect::CUT)
    }

    /// SIGKILL. Dropping the hold restarts the nodes.
    pub fn kill(&self, nodes: &[String]) -> Hold {
        self.count_processes(nodes);
        self.scene.processes.kill(nodes)
    }

    /// As [`Act::kill`], but the nodes' hosts fall silent and lose their memory. It does nothing to their disks.
    pub fn cut_power(&self, nodes: &[String]) -> Hold {
        self.count_processes(nodes);
        self.scene.processes.cut_power(nodes)
    }

    /// SIGSTOP. Dropping the hold resumes the nodes.
    pub fn pause(&self, nodes: &[String]) -> Hold {
        self.count_processes(nodes);
        self.scene.processes.pause(nodes)
    }

    fn count_processes(&self, nodes: &[String]) {
        let alive = nodes.iter().filter(|node| self.scene.processes.id(node).is_some()).count();
        self.signalled.set(Some(self.signalled.get().unwrap_or(0) + alive));
    }

    /// The names of the nodes that are `wanted`.
    pub fn nodes(&self, wanted: impl Fn(&Node) -> bool) -> Vec<String> {
        self.scene.system.nodes().into_iter().filter(wanted).map(|node| node.name).collect()
    }

    /// Whether the node's role takes this step's fault. [`Act::victim`] and the groups keep to that by themselves.
    pub fn may_hit(&self, node: &Node) -> bool {
        self.scene.role_of(node.group).is_none_or(|role| role.takes(&self.step.fault))
    }

    /// A number in the range, which the step's `pick` decides.
    pub fn draw(&mut self, range: std::ops::Range<u64>) -> u64 {
        self.rng.random_range(range)
    }

    /// True with this probability.
    pub fn chance(&mut self, probability: f64) -> bool {
        self.rng.random_bool(probability)
    }

    /// One of these, which must not be empty.
    pub fn choose<T: Clone>(&mut self, from: &[T]) -> T {
        from[self.rng.random_range(0..from.len())].clone()
    }

    /// The failpoint that the step names, or else the one among these that has been struck least. They must not be empty.
    pub(crate) fn choose_point(&mut self, from: &[String]) -> String {
        // The draw is made either way, so that a step which is repeated makes its other choices as before.
        let mut points = from.to_vec();
        points.shuffle(&mut self.rng);
        let point = self.step.point.clone().unwrap_or_else(|| self.scene.sites.least_struck(points));
        self.scene.sites.note_arming(&point);
        self.point.insert(point).clone()
    }

    /// The node that the step names if it is among these, or else any of them.
    pub fn choose_node(&mut self, from: &[String]) -> String {
        self.step.node.clone().filter(|named| from.contains(named)).unwrap_or_else(|| self.choose(from))
    }

    /// The node that the step names, the leader in the variant `leader`, or else any node.
    pub async fn victim(&mut self) -> String {
        let group = self.any_group().await;
        if self.step.variant == "leader" { group.nodes[0].clone() } else { self.choose_node(&group.nodes) }
    }

    /// The group of the node or the role that the step names.
    pub(crate) fn named_group(&self) -> Option<u32> {
        let of_node = self.scene.system.nodes().into_iter().find(|node| Some(&node.name) == self.step.node.as_ref());
        let of_role = self.scene.roles.iter().find(|role| Some(&role.name) == self.step.role.as_ref());
        of_node.map(|node| node.group).or(of_role.map(|role| role.group))
    }

    /// Any group, and the guests half the time if there are any.
    pub async fn any_group(&mut self) -> Group {
        let has_guests = !self.nodes(|node| node.group == Node::GUESTS).is_empty();
        if has_guests && self.step.node.is_none() && self.rng.random() {
            return self.group(Node::GUESTS).await;
        }
        self.replica_group(false).await
    }

    /// A group of replicas. With `holding_data`, the controller only if there is no other.
    pub async fn replica_group(&mut self, holding_data: bool) -> Group {
        let mut ids: Vec<u32> =
            self.scene.system.nodes().iter().filter(|node| self.may_hit(node)).map(|node| node.group).collect();
        ids.retain(|&id| id != Node::GUESTS);
        ids.sort_unstable();
        ids.dedup();
        let names_leader = |id: &u32| self.scene.role_of(*id).is_some_and(|role| role.names_leader);
        if self.step.variant == "leader" && ids.iter().any(names_leader) {
            ids.retain(names_leader);
        }
        if holding_data && ids.len() > 1 {
            ids.retain(|&id| id != 0);
            let owning = self.scene.system.shards().map(|shards| shards.owning()).unwrap_or_default();
            if !owning.is_empty() {
                ids = owning;
            }
        }
        let id = self.named_group().unwrap_or_else(|| self.choose(&ids));
        self.group(id).await
    }

    /// The group with this number, which must have a node.
    pub async fn group(&mut self, id: u32) -> Group {
        let leader = self.scene.system.leader(id).await;
        let is = |node: &Node, name: &Option<String>| Some(&node.name) == name.as_ref();
        let mut nodes: Vec<Node> = self.scene.system.nodes().into_iter().filter(|node| node.group == id).collect();
        nodes.shuffle(&mut self.rng);
        nodes.sort_by_key(|node| (!is(node, &self.step.node), !is(node, &leader), !node.voter));
        Group {
            id,
            voters: nodes.iter().filter(|node| node.voter).count().max(1),
            leader,
            nodes: nodes.into_iter().map(|node| node.name).collect(),
        }
    }
}
