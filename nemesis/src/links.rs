//! The table of directed links that drives a network. Faults overlap, so each adds a rule of its
//! own and takes only that away.

use rand::{Rng, RngExt};
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// What happens to packets on a link. The default is nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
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
    rules: BTreeMap<u64, (Vec<Link>, Effect)>,
    next_rule: u64,
    effects: HashMap<Link, Effect>,
}

impl Table {
    fn host(&mut self, name: &str) -> usize {
        let next = self.hosts.len();
        *self.hosts.entry(name.into()).or_insert(next)
    }

    fn combine(&mut self) {
        self.effects.clear();
        for (links, effect) in self.rules.values() {
            for &link in links {
                self.effects.entry(link).and_modify(|so_far| *so_far = so_far.and(*effect)).or_insert(*effect);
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
        table.rules.insert(id, (links, effect));
        table.combine();
        Rule { links: self.clone(), id }
    }

    /// What now happens between two hosts.
    pub fn effect(&self, from: &str, to: &str) -> Effect {
        self.between(self.host(from), self.host(to))
    }

    pub(crate) fn host(&self, name: &str) -> usize {
        self.0.lock().unwrap().host(name)
    }

    pub(crate) fn between(&self, from: usize, to: usize) -> Effect {
        self.0.lock().unwrap().effects.get(&(from, to)).copied().unwrap_or_default()
    }
}

/// Dropping it heals the links.
#[must_use]
pub struct Rule {
    links: Links,
    id: u64,
}

impl Drop for Rule {
    fn drop(&mut self) {
        let mut table = self.links.0.lock().unwrap();
        table.rules.remove(&self.id);
        table.combine();
    }
}
