//! What a run has learned of its nodes' sites: how often each is reached, and how often it has been struck.
//! A target's failpoints are counted here too.

use crate::machine::handle::Machine;
use crate::machine::processes::Processes;
use crate::machine::site::{Site, Verb, Visits};
use checker::events::SiteCount;
use futures_util::future::join_all;
use std::cell::{Ref, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;
use tokio::time::Instant;

/// A node that has been up for this long is taken to have recovered, if nobody has seen it serve.
const RECOVERY: Duration = Duration::from_secs(1);

const FEW_VISITS: u64 = 3;

/// With a failpoint's name after it, this is what the target's marks and the strikes of earlier runs call the point.
pub const FAILPOINT_PREFIX: &str = "failpoint:";

/// The sites of one run. Clones share everything.
#[derive(Clone, Default)]
pub struct Sites(Rc<RefCell<Table>>);

#[derive(Default)]
pub(super) struct Table {
    pub known: BTreeMap<Site, Known>,
    /// The strikes of earlier runs, by the site's name.
    pub earlier: BTreeMap<String, u64>,
    failpoints: BTreeMap<String, Tries>,
    nodes: BTreeMap<String, Life>,
    news: BTreeMap<String, BTreeMap<String, SiteCount>>,
}

#[derive(Default)]
pub(super) struct Known {
    /// The visits by nodes that were starting, and by those that had recovered.
    visits: [u64; 2],
    pub is_prompt: bool,
}

impl Known {
    /// The visits that make the site worth waiting for. A site of recovery gets a few of the second kind when a node
    /// is slow to start.
    pub fn steady_visits(&self) -> u64 {
        let [starting, steady] = self.visits;
        if steady < FEW_VISITS && starting > 2 * steady { 0 } else { steady }
    }
}

/// The steps that have armed a failpoint, and those of them that have struck a node there.
#[derive(Clone, Copy, Default)]
struct Tries {
    armed: u64,
    struck: u64,
}

/// One node's present process.
struct Life {
    id: Option<u32>,
    /// From when it counts as having recovered.
    steady_from: Instant,
    last_asked: Instant,
    /// For how long the node has been watched while it had recovered, over all its lives.
    steady_time: Duration,
}

impl Table {
    fn take(&mut self, node: &str, id: Option<u32>, visits: Vec<(Site, Visits)>) {
        let now = Instant::now();
        let first = Life { id, steady_from: now, last_asked: now, steady_time: Duration::ZERO };
        let is_known = self.nodes.contains_key(node);
        let life = self.nodes.entry(node.into()).or_insert(first);
        let is_steady = is_known && id.is_some() && life.id == id && life.steady_from <= life.last_asked;
        if is_steady {
            life.steady_time += now - life.last_asked;
        } else if life.id != id {
            life.steady_from = now + RECOVERY;
        }
        (life.id, life.last_asked) = (id, now);
        for (site, Visits { count, is_prompt }) in visits {
            self.count(node, &site, SiteCount { reached: count, struck: 0 });
            let known = self.known.entry(site).or_default();
            known.visits[usize::from(is_steady)] += count;
            known.is_prompt |= is_prompt;
        }
    }

    fn count(&mut self, node: &str, site: &Site, count: SiteCount) {
        *self.news.entry(node.into()).or_default().entry(site.to_string()).or_default() += count;
    }

    /// Whether nodes that have recovered do something of this kind.
    pub fn has_steady(&self, is_wanted: impl Fn(Verb) -> bool) -> bool {
        self.known.iter().any(|(site, known)| is_wanted(site.operation.verb) && known.steady_visits() > 0)
    }

    /// The usual time between so many visits. `None` if there were none.
    pub fn period(&self, steady_visits: u64) -> Option<Duration> {
        let watched = self.nodes.values().map(|life| life.steady_time).max()?;
        (steady_visits > 0).then(|| watched.div_f64(steady_visits as f64))
    }
}

impl Sites {
    /// For a run that is to prefer the sites which earlier runs have struck least. It takes their strikes by site.
    pub fn after(earlier: BTreeMap<String, u64>) -> Sites {
        Sites(Rc::new(RefCell::new(Table { earlier, ..Table::default() })))
    }

    /// Asks the nodes' machines where they have been. Call it every second or so.
    pub async fn collect(&self, processes: &Processes) {
        let ask = async |machine: Machine| {
            // A host that is lost is reported elsewhere.
            let visits = machine.take_visits().await.unwrap_or_default();
            self.0.borrow_mut().take(machine.name(), processes.id(machine.name()), visits);
        };
        join_all(processes.machines().into_iter().filter(Machine::has_sites).map(ask)).await;
    }

    /// The visits and strikes since the last call, by node and then by site.
    pub fn take_news(&self) -> BTreeMap<String, BTreeMap<String, SiteCount>> {
        std::mem::take(&mut self.0.borrow_mut().news)
    }

    pub(super) fn table(&self) -> Ref<'_, Table> {
        self.0.borrow()
    }

    pub(super) fn note_strike(&self, node: &str, site: &Site) {
        self.0.borrow_mut().count(node, site, SiteCount { reached: 0, struck: 1 });
    }

    /// The first of these failpoints, which must not be empty, among those that have been struck least. A strike weighs
    /// as much as three misses, so a point that no node can pass does not take all the turns.
    pub(super) fn least_struck(&self, points: Vec<String>) -> String {
        let table = self.table();
        let weight = |point: &String| {
            let Tries { armed, struck } = table.failpoints.get(point).copied().unwrap_or_default();
            // Earlier runs have counted nodes and not steps, so their counts only say whether it has been struck.
            let was_struck = table.earlier.contains_key(&format!("{FAILPOINT_PREFIX}{point}"));
            armed + 2 * (struck + u64::from(was_struck))
        };
        points.into_iter().min_by_key(weight).expect("there is a point")
    }

    pub(super) fn note_arming(&self, point: &str) {
        self.0.borrow_mut().failpoints.entry(point.into()).or_default().armed += 1;
    }

    pub(crate) fn note_failpoint_strike(&self, point: &str) {
        self.0.borrow_mut().failpoints.entry(point.into()).or_default().struck += 1;
    }

    /// For a node that has been seen to serve, and has just been asked for its visits.
    pub(super) fn note_recovery(&self, node: &str) {
        self.0.borrow_mut().nodes.get_mut(node).into_iter().for_each(|life| life.steady_from = life.last_asked);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failpoints_that_were_never_struck_come_first_but_one_out_of_reach_does_not_keep_the_turn() {
        let sites = Sites::after([("failpoint:known".into(), 3)].into());
        let step = |_| {
            let point = sites.least_struck(["known", "unreachable", "new"].map(String::from).into());
            sites.note_arming(&point);
            if point != "unreachable" {
                sites.note_failpoint_strike(&point);
            }
            point
        };
        let expected = ["unreachable", "new", "unreachable", "known", "unreachable", "unreachable", "new"];
        assert_eq!(Vec::from_iter((0..7).map(step)), expected);
    }
}
