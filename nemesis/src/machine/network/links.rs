//! The table of directed links that drives a network. Faults overlap, so each adds a rule of its
//! own and takes only that away.

use rand::{Rng, RngExt};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// What happens to packets on a link. The default is nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Effect {
    /// The share that is dropped.
    pub loss: f64,
    /// The share that arrives twice.
    pub duplication: f64,
    /// The share that is held back for up to 30 ms, so that later ones overtake it.
    pub reordering: f64,
    /// Added to every packet.
    pub delay: Duration,
    /// Up to this much more, at random.
    pub jitter: Duration,
}

impl Effect {
    /// Nothing gets through.
    pub const CUT: Effect =
        Effect { loss: 1.0, duplication: 0.0, reordering: 0.0, delay: Duration::ZERO, jitter: Duration::ZERO };

    fn and(self, other: Effect) -> Effect {
        Effect {
            loss: self.loss.max(other.loss),
            duplication: self.duplication.max(other.duplication),
            reordering: self.reordering.max(other.reordering),
            delay: self.delay + other.delay,
            jitter: self.jitter + other.jitter,
        }
    }

    /// The delay of each copy of a packet that arrives.
    pub(crate) fn deliveries(self, rng: &mut impl Rng) -> impl Iterator<Item = Duration> {
        let copies = if rng.random_bool(self.loss) { 0 } else { 1 + usize::from(rng.random_bool(self.duplication)) };
        (0..copies).map(move |_| {
            let held =
                Duration::from_millis(if rng.random_bool(self.reordering) { rng.random_range(2..30) } else { 0 });
            self.delay + self.jitter.mul_f64(rng.random()) + held
        })
    }
}

type Link = (usize, usize);

#[derive(Default)]
struct Table {
    hosts: HashMap<String, usize>,
    rules: BTreeMap<u64, Imposed>,
    next_rule: u64,
    effects: HashMap<Link, Combined>,
    /// The packets with data that have been sent on all links, and that count at each link's latest one.
    data_packets: u64,
    latest_data: HashMap<Link, u64>,
}

struct Imposed {
    links: Vec<Link>,
    effect: Effect,
    traffic: Traffic,
}

/// All the rules on one link.
#[derive(Default)]
struct Combined {
    effect: Effect,
    traffic: Vec<Traffic>,
}

/// Counts the packets that meet one rule.
#[derive(Clone, Default)]
pub(crate) struct Traffic(Arc<AtomicU64>);

impl Traffic {
    pub fn packets(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

impl Table {
    fn host(&mut self, name: &str) -> usize {
        let next = self.hosts.len();
        *self.hosts.entry(name.into()).or_insert(next)
    }

    fn combine(&mut self) {
        self.effects.clear();
        for rule in self.rules.values() {
            for &link in &rule.links {
                let combined = self.effects.entry(link).or_default();
                combined.effect = combined.effect.and(rule.effect);
                combined.traffic.push(rule.traffic.clone());
            }
        }
    }
}

/// The links between named hosts. Clones share one table.
#[derive(Clone, Default)]
pub struct Links(Arc<Mutex<Table>>);

impl Links {
    /// Applies an effect to each `(from, to)` until the rule is dropped.
    pub fn impose(&self, links: &[(String, String)], effect: Effect) -> Rule {
        let mut table = self.0.lock().unwrap();
        let links = links.iter().map(|(from, to)| (table.host(from), table.host(to))).collect();
        table.next_rule += 1;
        let id = table.next_rule;
        table.rules.insert(id, Imposed { links, effect, traffic: Traffic::default() });
        table.combine();
        Rule { links: self.clone(), id }
    }

    /// What now happens between two hosts.
    pub fn effect(&self, from: &str, to: &str) -> Effect {
        let link = (self.host(from), self.host(to));
        self.0.lock().unwrap().effects.get(&link).map(|combined| combined.effect).unwrap_or_default()
    }

    /// How many packets with data have been sent so far. It marks a moment for [`Links::last_sender`].
    pub fn data_packets(&self) -> u64 {
        self.0.lock().unwrap().data_packets
    }

    /// Which of `senders` was the last to send data to a host, if any has done so since the moment `since`.
    pub fn last_sender<'a>(&self, senders: impl IntoIterator<Item = &'a str>, to: &str, since: u64) -> Option<&'a str> {
        let mut table = self.0.lock().unwrap();
        let to = table.host(to);
        let latest = |sender| {
            let from = table.host(sender);
            Some((*table.latest_data.get(&(from, to)).filter(|&&latest| latest > since)?, sender))
        };
        senders.into_iter().filter_map(latest).max().map(|(_, sender)| sender)
    }

    /// The number that a host goes by in [`Links::carry`].
    pub fn host(&self, name: &str) -> usize {
        self.0.lock().unwrap().host(name)
    }

    /// Counts a packet that a rule has met on a real host.
    pub(crate) fn count_packet(&self, from: &str, to: &str) {
        self.cross(self.host(from), self.host(to), 0);
    }

    /// For a network of your own: counts a packet, and gives the delay of each copy that arrives.
    pub fn carry(&self, from: usize, to: usize, rng: &mut impl Rng) -> Vec<Duration> {
        self.cross(from, to, 0).deliveries(rng).collect()
    }

    /// Counts a packet, and says what happens to it. `payload` is how many bytes of a program's data it is known to hold.
    pub(crate) fn cross(&self, from: usize, to: usize, payload: usize) -> Effect {
        let table = &mut *self.0.lock().unwrap();
        if payload > 0 {
            table.data_packets += 1;
            table.latest_data.insert((from, to), table.data_packets);
        }
        let Some(combined) = table.effects.get(&(from, to)) else { return Effect::default() };
        for traffic in &combined.traffic {
            traffic.0.fetch_add(1, Ordering::Relaxed);
        }
        combined.effect
    }
}

/// Dropping it heals the links.
#[must_use]
pub struct Rule {
    links: Links,
    id: u64,
}

impl Rule {
    pub(crate) fn traffic(&self) -> Traffic {
        self.links.0.lock().unwrap().rules[&self.id].traffic.clone()
    }
}

impl Drop for Rule {
    fn drop(&mut self) {
        let mut table = self.links.0.lock().unwrap();
        table.rules.remove(&self.id);
        table.combine();
    }
}
