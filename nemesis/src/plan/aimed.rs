//! Runs one step, at its site if it names one.

use crate::machine::disk::Keeps;
use crate::machine::site::{Place, Trigger};
use crate::plan::act::{Act, Aim};
use crate::plan::fault::{Fault, crashes, find};
use crate::plan::scene::Scene;
use crate::plan::step::{Progress, ScheduledStep};
use crate::plan::system::Node;
use crate::plan::traps::{Held, Traps};
use crate::plan::when::When;
use anyhow::{Result, ensure};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep};

const DEFAULT_WITHIN_SECONDS: f64 = 20.0;
const POLL: Duration = Duration::from_millis(10);
/// Asking whether a node is ready may start a process, so a write that it acknowledges is awaited first.
const BETWEEN_QUESTIONS: Duration = Duration::from_millis(400);
const LONGEST_RECOVERY: Duration = Duration::from_secs(60);
/// How long a system whose node is ready gets to acknowledge a write.
const LONGEST_WAIT_FOR_A_WRITE: Duration = Duration::from_secs(5);

/// What the steps of one schedule share.
#[derive(Clone, Copy)]
pub(super) struct Stage<'a> {
    pub faults: &'a [Arc<dyn Fault>],
    pub scene: &'a Scene<'a>,
    /// It is given each step's number, from 1.
    pub tell: &'a dyn Fn(usize, &ScheduledStep, Progress),
}

async fn run(faults: &[Arc<dyn Fault>], act: &mut Act<'_>) -> Result<()> {
    ensure!(!act.nodes(|_| true).is_empty(), "the target has no nodes");
    ensure!(!act.nodes(|node| act.may_hit(node)).is_empty(), "the fault is kept off every node");
    if let Some(named) = &act.step.node {
        ensure!(!act.nodes(|node| node.name == *named).is_empty(), "there is no node {named}");
    }
    find(&act.step.fault, faults)?.run(act).await
}

impl<'a> Stage<'a> {
    /// Runs a step now, and heals it at `end`. Returns the failpoint that it chose, if any.
    pub async fn act(self, number: usize, step: &ScheduledStep, end: Instant, aim: Option<Aim<'a>>) -> Option<String> {
        let tell = |progress| (self.tell)(number, step, progress);
        let mut act = Act::new(self.scene, step, end, &tell, aim);
        let outcome = run(self.faults, &mut act).await;
        let point = act.point.take();
        act.finish(outcome);
        point
    }

    /// The nodes whose role takes the fault, within the node or the role that the step names.
    pub fn nodes_for(self, step: &ScheduledStep, fault: &str) -> Vec<Node> {
        let is_wanted = |node: &Node| {
            let role = self.scene.role_of(node.group);
            step.node.as_ref().is_none_or(|named| *named == node.name)
                && role.is_none_or(|role| role.takes(fault) && step.role.as_ref().is_none_or(|name| *name == role.name))
        };
        self.scene.system.nodes().into_iter().filter(is_wanted).collect()
    }

    async fn until_held(self, step: &ScheduledStep, when: &When, site: &str) -> Option<Held> {
        let scene = self.scene;
        let mut nodes = Vec::new();
        for node in self.nodes_for(step, &step.fault) {
            let must_lead = step.variant == "leader" && step.node.is_none();
            if !must_lead || scene.system.leader(node.group).await.is_none_or(|leader| leader == node.name) {
                nodes.push(node.name);
            }
        }
        let (place, needs_tear) = (Place::Pattern(site.into()), when.keeps == Some(Keeps::Torn));
        let mut traps = Traps::new(scene.processes);
        traps.arm(&nodes, &[Trigger { place, moment: when.moment, visit: when.visit, needs_tear }]).await;
        let within = if traps.is_any_armed() { when.within.unwrap_or(DEFAULT_WITHIN_SECONDS) } else { 0.0 };
        tokio::select! {
            biased;
            () = scene.stop.wait() => None,
            held = traps.until_sprung(Instant::now() + Duration::from_secs_f64(within)) => held,
        }
    }

    /// Does the work with the plan's clock stopped, and has the load make up for the time.
    async fn outside_the_plan<T>(self, work: impl Future<Output = T>) -> T {
        let pace = &self.scene.pace;
        let (_later_steps, _load, before) = (pace.stop_clock(), pace.extend_load(), Instant::now());
        let outcome = work.await;
        pace.make_up_for(before.elapsed());
        outcome
    }

    /// Waits for the step's site, and runs it there.
    pub async fn act_at(self, number: usize, step: &ScheduledStep, when: &When, site: &str) {
        let scene = self.scene;
        let turn = scene.site_waits.lock().await;
        let held = self.outside_the_plan(self.until_held(step, when, site)).await;
        if scene.stop.is_set() {
            let error = format!("the load ended before `{site}` was reached");
            return (self.tell)(number, step, Progress::Skipped { error });
        }
        let mut step = step.clone();
        match &held {
            Some(held) => {
                step.node = Some(held.node().into());
                scene.has_met_a_site.set(true);
                scene.sites.note_strike(held.node(), &held.catch.site);
            }
            None => _ = scene.sites_missed.borrow_mut().insert(site.into()),
        }
        let end = Instant::now() + Duration::from_secs_f64(step.lasts);
        self.act(number, &step, end, Some(Aim { held, keeps: when.keeps, turn: Some(turn) })).await;
        // A step that has the turn by now is waiting for a site of this very recovery.
        let is_crash = find(&step.fault, self.faults).is_ok_and(crashes);
        if let Some(node) = step.node.as_ref().filter(|_| is_crash && scene.site_waits.try_lock().is_ok()) {
            self.outside_the_plan(self.until_serving(node)).await;
        }
    }

    /// Waits until a node that has just been started again is ready, and the system has acknowledged a write.
    pub async fn until_serving(self, node: &str) {
        let Scene { failovers, processes, system, stop, .. } = self.scene;
        let (since, began) = (Instant::now().into_std(), Instant::now());
        let (mut asked, mut ready) = (began, None);
        while !failovers.has_written_at(node, since) {
            let is_hopeless = stop.is_set() || processes.has_given_up(node) || processes.has_failed();
            if is_hopeless || processes.machine(node).is_none() || began.elapsed() > LONGEST_RECOVERY {
                return;
            }
            if ready.is_none() && asked.elapsed() >= BETWEEN_QUESTIONS {
                ready = system.is_ready(node).await.then(Instant::now);
                asked = Instant::now();
            }
            let has_written = !failovers.has_seen_writes() || failovers.has_written_without(&[], since);
            if ready.is_some_and(|ready| has_written || ready.elapsed() > LONGEST_WAIT_FOR_A_WRITE) {
                return;
            }
            sleep(POLL).await;
        }
    }
}
