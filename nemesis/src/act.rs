//! Carries out a plan, and gives each step the means to do its work.

use crate::{Effect, Links, Node, Plan, Processes, Rule, Step, System, faults};
use futures_util::future::join_all;
use rand::{RngExt, SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};
use std::time::Duration;
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, sleep_until};

/// Tells everything in a run to wind up. Clones share one signal.
#[derive(Clone, Default)]
pub struct Stop(watch::Sender<bool>);

impl Stop {
    /// Gives the signal.
    pub fn now(&self) {
        self.0.send_replace(true);
    }

    /// Whether it has been given.
    pub fn is_set(&self) -> bool {
        *self.0.borrow()
    }

    /// Waits for it.
    pub async fn wait(&self) {
        let _ = self.0.subscribe().wait_for(|stopped| *stopped).await;
    }

    /// Waits until a time, and returns false at once if the signal comes first.
    pub async fn until(&self, time: Instant) -> bool {
        tokio::select! {
            biased;
            () = self.wait() => false,
            () = sleep_until(time) => true,
        }
    }
}

/// Everything that faults act on.
pub struct Stage<'a> {
    /// The system under test.
    pub system: &'a dyn System,
    /// Its processes.
    pub processes: &'a Processes,
    /// Its network.
    pub links: &'a Links,
    /// The clients' hosts that faults may cut off.
    pub clients: &'a [String],
    /// Notes an event in the history, as its `f` and its `value`.
    pub record: &'a dyn Fn(&str, Value),
    /// Ends the plan early.
    pub stop: &'a Stop,
}

/// Two steps that changed the same thing at once would undo each other's aim.
#[derive(Default)]
pub(crate) struct Turns {
    pub shards: Mutex<()>,
    pub members: Mutex<()>,
}

impl Stage<'_> {
    /// Returns when every step that began has been healed.
    pub async fn perform(&self, plan: &Plan) {
        let (start, turns) = (Instant::now(), &Turns::default());
        let perform = async |(number, step): (usize, &Step)| {
            if self.stop.until(start + Duration::from_secs_f64(step.at)).await {
                let (rng, end) = (
                    ChaCha8Rng::seed_from_u64(step.pick.into()),
                    start + Duration::from_secs_f64(step.at + step.lasts),
                );
                let mut act = Act { stage: self, turns, step, number, rng, end, announced: false };
                let outcome = (faults::named(&step.fault).run)(&mut act).await;
                let error = outcome.err().map(|error| format!("{error:#}"));
                if act.announced {
                    (self.record)(&format!("stop-{}", step.fault), json!({"step": number, "error": error}));
                } else if error.is_some() {
                    (self.record)(
                        &format!("skip-{}", step.fault),
                        json!({"step": number, "variant": step.variant, "error": error}),
                    );
                }
            }
        };
        join_all((1..).zip(&plan.steps).map(perform)).await;
    }
}

/// One step in progress. Whatever it imposes is healed when the rule or hold is dropped.
pub(crate) struct Act<'a> {
    pub stage: &'a Stage<'a>,
    pub turns: &'a Turns,
    pub step: &'a Step,
    pub rng: ChaCha8Rng,
    number: usize,
    end: Instant,
    announced: bool,
}

/// A group's nodes: the leader first if it is known, then the other voters, then the observers.
pub(crate) struct Group {
    pub id: u32,
    pub nodes: Vec<String>,
    pub voters: usize,
    leader_known: bool,
}

impl Group {
    pub fn majority(&self) -> usize {
        self.voters / 2 + 1
    }

    pub fn first(&self) -> String {
        if self.leader_known { format!("{}, the leader", self.nodes[0]) } else { self.nodes[0].clone() }
    }
}

/// Each link from one of `from` to one of `to`.
pub(crate) fn one_way(from: &[String], to: &[String]) -> Vec<(String, String)> {
    from.iter().flat_map(|from| to.iter().filter(move |to| from != *to).map(|to| (from.clone(), to.clone()))).collect()
}

pub(crate) fn both_ways(one: &[String], other: &[String]) -> Vec<(String, String)> {
    [one_way(one, other), one_way(other, one)].concat()
}

impl Act<'_> {
    /// Says in the history what the step hit. The first call marks its start.
    pub fn announce(&mut self, summary: String, nodes: &[String]) {
        let verb = if std::mem::replace(&mut self.announced, true) { "continue" } else { "start" };
        let value = json!({"step": self.number, "variant": self.step.variant, "summary": summary, "nodes": nodes});
        (self.stage.record)(&format!("{verb}-{}", self.step.fault), value);
    }

    /// Waits until the step is due to be healed.
    pub async fn hold(&self) {
        self.stage.stop.until(self.end).await;
    }

    pub async fn wait(&self, milliseconds: u64) {
        self.stage.stop.until(Instant::now() + Duration::from_millis(milliseconds)).await;
    }

    pub fn is_over(&self) -> bool {
        self.stage.stop.is_set() || Instant::now() >= self.end
    }

    pub fn cut(&self, links: &[(String, String)]) -> Rule {
        self.stage.links.impose(links, Effect::CUT)
    }

    pub fn nodes(&self, wanted: impl Fn(&Node) -> bool) -> Vec<String> {
        self.stage.system.nodes().into_iter().filter(wanted).map(|node| node.name).collect()
    }

    pub fn choose<T: Clone>(&mut self, from: &[T]) -> T {
        from[self.rng.random_range(0..from.len())].clone()
    }

    /// Any group, and the guests half the time if there are any.
    pub async fn any_group(&mut self) -> Group {
        if !self.nodes(|node| node.group == Node::GUESTS).is_empty() && self.rng.random() {
            return self.group(Node::GUESTS).await;
        }
        self.replica_group(false).await
    }

    /// A group of replicas. With `holding_data`, the controller only if there is no other.
    pub async fn replica_group(&mut self, holding_data: bool) -> Group {
        let mut ids: Vec<u32> = self.stage.system.nodes().iter().map(|node| node.group).collect();
        ids.retain(|&id| id != Node::GUESTS);
        ids.sort_unstable();
        ids.dedup();
        if holding_data && ids.len() > 1 {
            ids.retain(|&id| id != 0);
            let owning = self.stage.system.shards().map(|shards| shards.owning()).unwrap_or_default();
            if !owning.is_empty() {
                ids = owning;
            }
        }
        let id = self.choose(&ids);
        self.group(id).await
    }

    pub async fn group(&mut self, id: u32) -> Group {
        let leader = self.stage.system.leader(id).await;
        let mut nodes: Vec<Node> = self.stage.system.nodes().into_iter().filter(|node| node.group == id).collect();
        nodes.shuffle(&mut self.rng);
        nodes.sort_by_key(|node| (Some(&node.name) != leader.as_ref(), !node.voter));
        let (voters, leader_known) =
            (nodes.iter().filter(|node| node.voter).count().max(1), Some(&nodes[0].name) == leader.as_ref());
        Group { id, nodes: nodes.into_iter().map(|node| node.name).collect(), voters, leader_known }
    }

    /// Lets one host's requests through but not the replies, so its clients must retry blind.
    pub fn cut_replies(&mut self, host: usize) -> (Rule, String) {
        let host = self.stage.clients[host % self.stage.clients.len()].clone();
        (self.cut(&one_way(&self.nodes(|_| true), std::slice::from_ref(&host))), host)
    }
}
