//! A step that crashes nodes again and again, each time at one of the sites that have been struck least.
//!
//! All the points that are due are armed at once, and the first to be reached is struck. The node is armed again
//! before it restarts, so that the sites of its recovery give double crashes.

use crate::machine::disk::Keeps;
use crate::machine::site::{Moment, Place, Trigger, Verb};
use crate::plan::ability::Ability;
use crate::plan::act::Aim;
use crate::plan::aimed::Stage;
use crate::plan::fault::Fault;
use crate::plan::ranking::Candidate;
use crate::plan::step::{Progress, ScheduledStep, rounded};
use crate::plan::traps::{Held, Traps};
use crate::plan::when::When;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::time::Duration;
use tokio::time::{Instant, sleep};

/// How often the sites are ranked again while none is reached.
const RANKING_INTERVAL: Duration = Duration::from_millis(100);
/// A node is struck at most this often before it has served again.
const MOST_IN_A_ROW: usize = 3;
/// After a recovery the system serves for a third as long as that took, within these bounds.
const SERVICE: [Duration; 2] = [Duration::from_millis(60), Duration::from_secs(2)];
/// A point is waited for twice as long as it usually takes to come, within these bounds.
const PATIENCE: [Duration; 2] = [Duration::from_millis(1500), Duration::from_secs(12)];
/// When all has been tried, each further strike comes after so many seconds of calm, in which rarer sites can show.
const CALMS: [f64; 10] = [11.0, 0.2, 0.2, 1.0, 0.2, 0.2, 0.2, 3.0, 0.2, 0.2];
/// The longest of those for a system that has shown no file operation while it served.
const CALM_WITHOUT_FILES: Duration = Duration::from_secs(3);
const DOWN: Duration = Duration::from_millis(10);
/// In the stored plan a node is down for longer, so that a step for its recovery can be armed meanwhile.
const STORED_DOWN_SECONDS: f64 = 0.2;
const STORED_OVERLAP_SECONDS: f64 = 0.005;
/// The share of the strikes that take a majority down with the node, since replicas make up for what one loses.
const SHARE_WITH_OTHERS: f64 = 0.25;

pub(super) struct Volley<'a> {
    stage: Stage<'a>,
    step: &'a ScheduledStep,
    /// The run's faults that crash a node.
    crashes: Vec<&'a dyn Fault>,
    /// Stores a strike in the plan, and gives its number there.
    store: &'a dyn Fn(ScheduledStep) -> usize,
    rng: ChaCha8Rng,
    traps: Traps,
    end: Instant,
    /// The time in the plan of the latest strike.
    latest: Option<f64>,
}

fn cuts_power(fault: &dyn Fault) -> bool {
    fault.needs().contains(&Ability::Power)
}

impl<'a> Volley<'a> {
    pub fn new(
        stage: Stage<'a>,
        step: &'a ScheduledStep,
        crashes: Vec<&'a dyn Fault>,
        store: &'a dyn Fn(ScheduledStep) -> usize,
    ) -> Volley<'a> {
        let (rng, traps) = (ChaCha8Rng::seed_from_u64(step.pick.into()), Traps::new(stage.scene.processes));
        Volley { stage, step, crashes, store, rng, traps, end: Instant::now(), latest: None }
    }

    /// `number` is the volley's own in the plan.
    pub async fn run(mut self, number: usize) {
        let scene = self.stage.scene;
        self.until_left_alone().await;
        self.end = Instant::now() + Duration::from_secs_f64(self.step.lasts);
        while !self.is_over() && !self.nodes().is_empty() {
            let held = self.until_held().await;
            // A volley that has found no site by its end still strikes once, so that its fault has happened.
            if scene.stop.is_set() || held.is_none() && self.is_over() && self.latest.is_some() {
                break;
            }
            let end = self.end;
            let overtime = async {
                tokio::time::sleep_until(end).await;
                let _later_steps = scene.pace.stop_clock();
                std::future::pending().await
            };
            tokio::select! {
                biased;
                () = self.strike_and_recover(held) => {}
                never = overtime => never,
            }
        }
        if self.latest.is_none() && !scene.stop.is_set() {
            (self.stage.tell)(number, self.step, Progress::Skipped { error: "it had no node or no time".into() });
        }
    }

    fn is_over(&self) -> bool {
        self.stage.scene.stop.is_set() || Instant::now() >= self.end
    }

    /// A node that is joining with an empty disk, or whose disk is failing, makes fewer promises.
    async fn until_left_alone(&self) {
        let scene = self.stage.scene;
        let _later_steps = scene.pace.stop_clock();
        drop(scene.member_changes.lock().await);
        drop(scene.disk_changes().lock().await);
    }

    fn nodes(&self) -> Vec<String> {
        let processes = self.stage.scene.processes;
        let takers = self.crashes.iter().flat_map(|fault| self.stage.nodes_for(self.step, fault.name()));
        let mut nodes: Vec<String> = takers.map(|node| node.name).collect();
        nodes.sort();
        nodes.dedup();
        nodes.retain(|node| !processes.has_given_up(node) && processes.exits_since_damage(node).is_none());
        nodes
    }

    fn due(&self) -> Vec<Candidate> {
        let scene = self.stage.scene;
        scene.ranking.borrow().due(&scene.sites.table(), self.crashes.iter().copied().any(cuts_power))
    }

    async fn arm(&mut self, nodes: &[String], due: &[Candidate], is_wanted: impl Fn(&Candidate) -> bool) {
        let new = [Moment::Before, Moment::After].map(|moment| Trigger {
            place: Place::New,
            moment,
            visit: 1,
            needs_tear: false,
        });
        let known = due.iter().filter(|candidate| is_wanted(candidate)).map(|candidate| candidate.trigger.clone());
        self.traps.arm(nodes, &Vec::from_iter(known.chain(new))).await;
    }

    /// As [`Traps::until_sprung`], but a site that is new only to its node is passed by.
    async fn until_sprung(&mut self, deadline: Instant) -> Option<Held> {
        loop {
            let held = self.traps.until_sprung(deadline).await?;
            if held.catch.trigger.place != Place::New || self.stage.scene.ranking.borrow().is_untouched(&held.catch) {
                return Some(held);
            }
        }
    }

    /// As [`Volley::until_sprung`]. Afterwards the traps are gone, so that none holds up a recovery.
    async fn until_sprung_before(&mut self, end: Instant) -> Option<Held> {
        let held = self.until_sprung(end).await;
        self.traps = Traps::new(self.stage.scene.processes);
        held
    }

    /// `None` if the system shows no site that is worth waiting for, or the volley is over.
    async fn until_held(&mut self) -> Option<Held> {
        let scene = self.stage.scene;
        let calm = Duration::from_secs_f64(CALMS[scene.ranking.borrow().calms % CALMS.len()]);
        let began = Instant::now();
        let mut awaited_since = began;
        while !self.is_over() {
            scene.sites.collect(scene.processes).await;
            let due = self.due();
            // Most systems compact their files. Until this one has been seen to, the first calm comes early.
            let awaits_compaction =
                scene.ranking.borrow().calms == 0 && !scene.sites.table().has_steady(Verb::destroys);
            let is_spent = if awaits_compaction { Candidate::is_dull } else { Candidate::is_exhausted };
            let is_all_tried = due.iter().all(|candidate| candidate.period.is_none() || is_spent(candidate));
            let has_files = scene.sites.table().has_steady(|verb| verb != Verb::Log);
            let calm = if has_files { calm } else { calm.min(CALM_WITHOUT_FILES) };
            let is_calm = is_all_tried && began.elapsed() < calm;
            let soonest = due.iter().filter_map(|candidate| candidate.period).min();
            if is_calm {
                awaited_since = Instant::now();
            } else if soonest.is_none() || began.elapsed() > calm + 2 * PATIENCE[1] {
                scene.ranking.borrow_mut().calms += 1;
                return None;
            } else if soonest
                .is_some_and(|period| awaited_since.elapsed() > (2 * period).clamp(PATIENCE[0], PATIENCE[1]))
            {
                let awaited = due.iter().filter(|candidate| candidate.period.is_some());
                awaited.for_each(|candidate| scene.ranking.borrow_mut().note_miss(&candidate.trigger));
                awaited_since = Instant::now();
                continue;
            }
            self.arm(&self.nodes(), &due, |candidate| !is_calm || !is_spent(candidate)).await;
            if let Some(held) = self.until_sprung(Instant::now() + RANKING_INTERVAL).await {
                scene.ranking.borrow_mut().calms += usize::from(is_all_tried && !is_calm);
                return Some(held);
            }
        }
        None
    }

    async fn strike_and_recover(&mut self, mut held: Option<Held>) {
        let (stage, began) = (self.stage, Instant::now());
        let scene = stage.scene;
        let mut is_recovering = false;
        for count in 1..=MOST_IN_A_ROW {
            let Some(node) = self.strike(held.take(), is_recovering, count < MOST_IN_A_ROW).await else { return };
            is_recovering = true;
            let end = self.end;
            let recovery = async {
                stage.until_serving(&node).await;
                is_recovering = false;
                scene.sites.collect(scene.processes).await;
                scene.sites.note_recovery(&node);
                scene.stop.until(Instant::now() + (began.elapsed() / 3).clamp(SERVICE[0], SERVICE[1])).await;
            };
            held = tokio::select! {
                biased;
                () = recovery => return,
                Some(held) = self.until_sprung_before(end) => Some(held),
            };
            if scene.stop.is_set() {
                return;
            }
        }
    }

    /// The fault and the step's `when` for a node that is held.
    fn aim_at(&mut self, held: &Held, faults: &[&'a dyn Fault]) -> Option<(&'a dyn Fault, When)> {
        let (scene, catch) = (self.stage.scene, &held.catch);
        let [kill, power] = [false, true].map(|cuts| faults.iter().copied().find(|&fault| cuts_power(fault) == cuts));
        let outcomes = match (power, &catch.outcomes[..]) {
            (None, _) => &[Keeps::Everything],
            // The system keeps its own record, and decides what a cut takes.
            (Some(_), []) => &[Keeps::Nothing, Keeps::Everything][..1 + usize::from(kill.is_some())],
            (Some(_), outcomes) => outcomes,
        };
        let table = scene.sites.table();
        let earlier = table.earlier.get(&catch.site.to_string()).copied().unwrap_or(0);
        let keeps = scene.ranking.borrow_mut().choose(catch, outcomes, earlier, &mut self.rng);
        let fault = kill.filter(|_| keeps == Keeps::Everything).or(power)?;
        let Trigger { moment, visit, .. } = catch.trigger;
        let period = table.known.get(&catch.site).and_then(|known| table.period(known.steady_visits()));
        let when = When {
            site: Some(if moment == Moment::Before {
                catch.site.to_string()
            } else {
                catch.site.operation.to_string()
            }),
            moment,
            visit,
            keeps: Some(keeps).filter(|_| cuts_power(fault) && !catch.outcomes.is_empty()),
            within: Some(period.map_or(10.0, |period| (3.0 * period.as_secs_f64()).ceil().clamp(5.0, 60.0))),
        };
        Some((fault, when))
    }

    /// Crashes the node that is held, or else any, and gives its name once it has been started again.
    async fn strike(&mut self, held: Option<Held>, is_recovering: bool, may_strike_again: bool) -> Option<String> {
        let (stage, scene) = (self.stage, self.stage.scene);
        // The other nodes may be held too.
        self.traps = Traps::new(scene.processes);
        let nodes = self.nodes();
        let any = nodes.get(self.rng.random_range(0..nodes.len().max(1)));
        let name = held.as_ref().map(Held::node).or(any.map(String::as_str))?.to_owned();
        let takes = |fault: &&dyn Fault| stage.nodes_for(self.step, fault.name()).iter().any(|node| node.name == name);
        let faults: Vec<&dyn Fault> = self.crashes.iter().copied().filter(takes).collect();
        let group = scene.system.nodes().into_iter().find(|node| node.name == name)?.group;
        scene.sites.collect(scene.processes).await;
        let (fault, when) = match &held {
            Some(held) => self.aim_at(held, &faults).map(|(fault, when)| (fault, Some(when)))?,
            None => (*faults.get(self.rng.random_range(0..faults.len().max(1)))?, None),
        };
        held.iter().for_each(|held| scene.sites.note_strike(&name, &held.catch.site));

        let has_peers = scene.system.nodes().iter().any(|node| node.group == group && node.name != name);
        let takes_others = has_peers && self.step.node.is_none() && self.rng.random_bool(SHARE_WITH_OTHERS);
        let at = self.latest.filter(|_| is_recovering).map(|latest| latest + STORED_OVERLAP_SECONDS);
        let at = rounded(at.unwrap_or(scene.pace.now().as_secs_f64()));
        self.latest = Some(at);
        let step = ScheduledStep {
            at,
            lasts: STORED_DOWN_SECONDS,
            fault: fault.name().into(),
            variant: if takes_others { "majority" } else { "node" }.into(),
            pick: self.rng.random(),
            node: Some(name.clone()),
            role: scene.role_of(group).filter(|_| scene.roles.len() > 1).map(|role| role.name.clone()),
            awaits_failover: false,
            when,
            point: None,
        };
        // Where leaders or members change, another node may be the one to reach the site in the next run.
        let is_any_node = scene.abilities.contains(&Ability::Members) || scene.system.leader(group).await.is_some();
        let node = if is_any_node { self.step.node.clone() } else { step.node.clone() };
        let number = (self.store)(ScheduledStep { node, ..step.clone() });

        if may_strike_again && !self.is_over() {
            let (due, repeats) = (self.due(), self.rng.random_bool(0.3));
            let is_wanted = |candidate: &Candidate| !candidate.is_busy() && (repeats || !candidate.is_exhausted());
            self.arm(std::slice::from_ref(&name), &due, is_wanted).await;
        }
        let aim = Aim { held, keeps: step.when.as_ref().and_then(|when| when.keeps), turn: None };
        stage.act(number, &step, Instant::now() + DOWN, Some(aim)).await;
        // A step that fails at once must not be tried again at once.
        sleep(DOWN).await;
        Some(name)
    }
}
