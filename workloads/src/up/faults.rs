//! Faults that are applied one at a time and held until they are healed. Each is a plan of one step, with a signal to
//! wind up of its own.

use super::news;
use super::protocol::NewFault;
use crate::api::Run;
use crate::describe::{Prepared, aim};
use crate::run::{fault_event, scene};
use anyhow::{Context, Result, bail, ensure};
use checker::events::{FaultEvent, FaultPhase};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use nemesis::{Ability, Fault, Schedule, ScheduledStep, Stop, Variant};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;
use tokio::sync::{mpsc, watch};

/// A hundred days in seconds, which is about the longest that a plan allows.
const UNTIL_HEALED: f64 = 100.0 * 86_400.0;

/// These variants are about the clients. All others leave them connected, so that a node which is cut off can be asked.
const CUT_CLIENTS: [&str; 2] = ["replies", "retry"];

/// A fault that is in force. Its events' sender is dropped when it is over.
#[derive(Clone)]
struct Applied {
    fault: String,
    stop: Stop,
    events: watch::Receiver<Vec<FaultEvent>>,
}

/// A step that waits to be performed.
pub struct Order {
    number: usize,
    step: ScheduledStep,
    stop: Stop,
    events: watch::Sender<Vec<FaultEvent>>,
}

pub struct Faults<'a> {
    test: &'a Prepared,
    run: &'a Run<'a>,
    /// Those that the machines are equipped for.
    offered: &'a [Arc<dyn Fault>],
    orders: mpsc::UnboundedSender<Order>,
    count: Cell<usize>,
    in_force: RefCell<BTreeMap<usize, Applied>>,
}

impl Applied {
    /// Waits until it is over, and gives its events from this one on.
    async fn until_over(mut self, first: usize) -> Vec<FaultEvent> {
        while self.events.changed().await.is_ok() {}
        self.events.borrow()[first..].into()
    }
}

impl<'a> Faults<'a> {
    /// Nothing happens unless [`Faults::perform`] is given the orders.
    pub fn new(
        test: &'a Prepared,
        run: &'a Run<'a>,
        offered: &'a [Arc<dyn Fault>],
    ) -> (Faults<'a>, mpsc::UnboundedReceiver<Order>) {
        let (orders, received) = mpsc::unbounded_channel();
        (Faults { test, run, offered, orders, count: Cell::new(0), in_force: RefCell::default() }, received)
    }

    /// Returns when the cluster is to go down, and every fault has been healed.
    pub async fn perform(&self, mut orders: mpsc::UnboundedReceiver<Order>) {
        let mut steps = FuturesUnordered::new();
        loop {
            tokio::select! {
                Some(order) = orders.recv() => steps.push(self.perform_one(order)),
                Some(()) = steps.next() => {}
                () = self.run.stop.wait() => break,
            }
        }
        steps.count().await;
    }

    async fn perform_one(&self, Order { number, step, stop, events }: Order) {
        let run = Run { site: self.run.site, cluster: self.run.cluster, stop: &stop };
        let hosts = run.cluster.client_hosts();
        let mut scene = scene(self.test, &run, &hosts);
        (scene.clients, scene.spared_clients) =
            if CUT_CLIENTS.contains(&&*step.variant) { (&hosts[..], &[][..]) } else { (&[][..], &hosts[..]) };
        scene.is_interactive = true;
        let tell = |_, step: &ScheduledStep, progress| {
            let event = fault_event(number, step, progress);
            run.site.note(event.clone());
            events.send_modify(|events| events.push(event));
        };
        let mut schedule = Schedule::default();
        schedule.steps.push(step);
        schedule.perform(self.offered, &scene, &tell).await;
        self.in_force.borrow_mut().remove(&number);
    }

    fn variants(&self, fault: &dyn Fault) -> Vec<Variant> {
        let is_sharded = self.test.abilities.allows.contains(&Ability::Shards);
        fault
            .variants()
            .into_iter()
            .filter(|variant| variant.suits(is_sharded, self.test.abilities.roles.len()))
            .collect()
    }

    pub fn names(&self) -> String {
        Vec::from_iter(self.offered.iter().map(|fault| fault.name())).join(", ")
    }

    /// Each fault with its variants.
    pub fn list(&self) -> Vec<String> {
        let line = |fault: &Arc<dyn Fault>| format!("{:10} {}", fault.name(), names(&self.variants(&**fault)));
        self.offered.iter().map(line).collect()
    }

    /// What each fault that is in force has done.
    pub fn in_force(&self) -> Vec<String> {
        let lines = |applied: &Applied| Vec::from_iter(applied.events.borrow().iter().map(news::of_fault));
        self.in_force.borrow().values().flat_map(lines).collect()
    }

    fn variant(&self, name: &str, asked: &NewFault) -> Result<Variant> {
        let fault = self.offered.iter().find(|fault| fault.name() == name);
        let fault = fault.with_context(|| format!("this cluster takes no fault {name:?}, only {}", self.names()))?;
        let variants = self.variants(&**fault);
        let named = |wanted: &str| variants.iter().find(|variant| variant.name() == wanted);
        let variant = match &asked.variant {
            Some(wanted) => named(wanted),
            // A node that is named takes the leader's place, and is then the only one to be hit.
            None => named("node").or(named("leader").filter(|_| asked.node.is_some())).or(variants.first()),
        };
        variant.copied().with_context(|| format!("{name} has no such variant, only {}", names(&variants)))
    }

    /// Returns once the fault has begun, or when it is over if it cannot be held.
    pub async fn apply(&self, name: &str, asked: &NewFault) -> Result<Vec<String>> {
        let variant = self.variant(name, asked)?;
        let mut step = ScheduledStep::default();
        (step.fault, step.variant, step.node) = (name.into(), variant.name().into(), asked.node.clone());
        step.role = asked.role.clone();
        aim::check_step(&step, &self.test.abilities.roles)?;
        step.pick = asked.pick.unwrap_or_else(rand::random);
        step.lasts = asked.lasts.map(|time| time.as_secs_f64()).or(variant.own_length()).unwrap_or(UNTIL_HEALED);

        self.count.update(|count| count + 1);
        let (number, stop, (sender, events)) = (self.count.get(), self.run.stop.child(), watch::channel(Vec::new()));
        let mut applied = Applied { fault: name.into(), stop: stop.clone(), events };
        self.in_force.borrow_mut().insert(number, applied.clone());
        ensure!(self.orders.send(Order { number, step, stop, events: sender }).is_ok(), "the cluster is going down");
        let events = if asked.lasts.is_none() && variant.own_length().is_some() {
            applied.until_over(0).await
        } else {
            let _ = applied.events.changed().await;
            applied.events.borrow().clone()
        };
        match events.first() {
            None => bail!("{name} found nothing to do"),
            Some(FaultEvent { phase: FaultPhase::Skip { error, .. }, .. }) => bail!("{name} could not begin: {error}"),
            Some(_) => Ok(events.iter().map(news::of_fault).collect()),
        }
    }

    /// Heals the faults with this number or name, or else all, and returns when they are over.
    pub async fn heal(&self, which: Option<&str>) -> Result<Vec<String>> {
        let mut chosen = self.in_force.borrow().clone();
        chosen
            .retain(|number, applied| which.is_none_or(|which| which == number.to_string() || which == applied.fault));
        if chosen.is_empty() {
            return which
                .map_or(Ok(vec!["no fault is in force".into()]), |which| bail!("no fault {which} is in force"));
        }
        let stop = |applied: Applied| {
            applied.stop.now();
            let told = applied.events.borrow().len();
            applied.until_over(told)
        };
        let events = futures_util::future::join_all(chosen.into_values().map(stop)).await;
        Ok(events.iter().flatten().map(news::of_fault).collect())
    }
}

fn names(variants: &[Variant]) -> String {
    Vec::from_iter(variants.iter().map(Variant::name)).join(", ")
}
