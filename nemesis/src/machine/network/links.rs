//! The table of directed links that drives a network. Faults overlap, so each adds a rule of its
//! own and takes only that away.

use rand::{Rng, RngExt};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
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
    /// The rules on each link.
    rules: HashMap<Link, Vec<Arc<Imposed>>>,
    /// The packets with data that have been sent on all links, and that count at each link's latest one.
    data_packets: u64,
    latest_data: HashMap<Link, u64>,
}

/// One rule's effect, with a count of the packets that have met it.
pub(crate) struct Imposed {
    effect: Effect,
    /// How many packets with data had been sent when it was imposed.
    since: u64,
    packets: AtomicU64,
}

impl Imposed {
    pub fn was_met(&self) -> bool {
        self.packets.load(Ordering::Relaxed) > 0
    }
}

impl Table {
    fn host(&mut self, name: &str) -> usize {
        let next = self.hosts.len();
        *self.hosts.entry(name.into()).or_insert(next)
    }

    fn rules_on(&self, link: Link) -> impl Iterator<Item = &Arc<Imposed>> {
        self.rules.get(&link).into_iter().flatten()
    }
}

/// The links between named hosts. Clones share one table.
#[derive(Clone, Default)]
pub struct Links(Arc<Mutex<Table>>);

impl Links {
    /// Applies an effect to each `(from, to)` until the rule is dropped.
    pub fn impose(&self, links: &[(String, String)], effect: Effect) -> Rule {
        let mut table = self.0.lock().unwrap();
        let imposed = Arc::new(Imposed { effect, since: table.data_packets, packets: AtomicU64::new(0) });
        for (from, to) in links {
            let link = (table.host(from), table.host(to));
            table.rules.entry(link).or_default().push(imposed.clone());
        }
        Rule { links: self.clone(), imposed }
    }

    /// What now happens between two hosts.
    pub fn effect(&self, from: &str, to: &str) -> Effect {
        let link = (self.host(from), self.host(to));
        self.0.lock().unwrap().rules_on(link).map(|rule| rule.effect).fold(Effect::default(), Effect::and)
    }

    /// How many packets with data have been sent so far. It marks a moment for the methods that take a `since`.
    pub fn data_packets(&self) -> u64 {
        self.0.lock().unwrap().data_packets
    }

    /// Whether one rule has let nothing through from one host to another, from before the moment `since` until now.
    pub fn is_cut_since(&self, from: &str, to: &str, since: u64) -> bool {
        let link = (self.host(from), self.host(to));
        self.0.lock().unwrap().rules_on(link).any(|rule| rule.effect == Effect::CUT && rule.since < since)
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
        let met = table.rules_on((from, to)).inspect(|rule| _ = rule.packets.fetch_add(1, Ordering::Relaxed));
        met.map(|rule| rule.effect).fold(Effect::default(), Effect::and)
    }
}

/// Dropping it heals the links.
#[must_use]
pub struct Rule {
    links: Links,
    pub(crate) imposed: Arc<Imposed>,
}

impl Drop for Rule {
    fn drop(&mut self) {
        let mut table = self.links.0.lock().unwrap();
        table.rules.values_mut().for_each(|rules| rules.retain(|rule| !Arc::ptr_eq(rule, &self.imposed)));
    }
}
