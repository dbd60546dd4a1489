//! Finds a write that a transaction missed although, in the present order, the rule makes it visible.
//!
//! All that is visible comes before the reader. Only a write between the version that was read and the reader can
//! therefore be missed, so the search goes back no further, and a transaction whose reads are fresh costs nothing.

use super::order::Order;
use super::rule::{Closure, Rule, Scope};
use super::steps::{Step, Steps};
use crate::options::Exhausted;
use crate::transactions::accesses::Datatype;
use foldhash::HashMap;
use std::collections::hash_map::Entry;

/// One edge of the cycle that a missed write closes.
#[derive(Clone, Copy)]
pub(super) struct Link {
    pub from: u32,
    pub to: u32,
    pub tie: Tie,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tie {
    /// The second read what the first wrote to this key.
    Read(u32),
    /// The second wrote this key after the first.
    Write(u32),
    /// The first read the version of `source`, and the second wrote a later one.
    Missed {
        key: u32,
        source: Option<u32>,
    },
    Session,
    /// The first merely comes earlier in the order.
    Order,
}

impl Link {
    /// The two transactions whose order the link rests on, unless the reads of its key show that order.
    pub fn assumes(self, steps: &Steps, order: &Order) -> Option<[u32; 2]> {
        let is_shown = |key: u32, writer: u32| {
            steps.last_shown[key as usize].is_some_and(|last| order.place(writer) <= order.place(last))
        };
        match self.tie {
            Tie::Read(_) | Tie::Session => None,
            Tie::Write(key) => (!is_shown(key, self.from)).then_some([self.from, self.to]),
            Tie::Missed { key, source } => {
                source.filter(|&source| !is_shown(key, source)).map(|source| [source, self.to])
            }
            Tie::Order => Some([self.from, self.to]),
        }
    }
}

/// The lists of a key that the search goes through.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Among {
    Writers,
    UpdatingReaders,
}

struct View<'a, 'o> {
    steps: &'a Steps,
    order: &'a mut Order<'o>,
    rule: Rule,
    reader: u32,
    /// Nothing before this place in the order can be missed, or lead from what is.
    floor: u32,
    /// What is visible, the nearest first, each as the first link of its way to the reader.
    visible: Vec<Link>,
    /// The place of each transaction in `visible`, and how many of them have been followed further.
    seen: HashMap<u32, usize>,
    followed: usize,
    /// How far into each of a key's lists all are visible.
    covered: HashMap<(Among, u32), usize>,
    /// The link by which the reader sees the latest transaction in the order.
    latest: Option<Link>,
}

/// The cycle leads from the writer to the reader, and its last link is the miss.
pub(super) fn missed_write(
    steps: &Steps,
    order: &mut Order,
    rule: Rule,
    reader: u32,
) -> Result<Option<Vec<Link>>, Exhausted> {
    let own = steps.by(reader);
    let first_missed = own.iter().filter_map(|&step| missed(order, reader, step).first());
    let Some(floor) = first_missed.map(|&writer| order.place(writer)).min() else { return Ok(None) };
    let (seen, covered) = Default::default();
    let mut view =
        View { steps, order, rule, reader, floor, visible: Vec::new(), seen, followed: 0, covered, latest: None };
    if rule.scope == Scope::AllSteps {
        view.see_from(reader, own)?;
    }
    for &step in own {
        if rule.scope == Scope::EarlierSteps {
            view.see_from(reader, &[step])?;
        }
        view.close()?;
        if let Some(cycle) = view.cycle_through(step)? {
            return Ok(Some(cycle));
        }
    }
    Ok(None)
}

/// The writers that come after the version which the step read, and before the reader.
fn missed<'a>(order: &'a Order, reader: u32, step: Step) -> &'a [u32] {
    let Step::Read { key, source } = step else { return &[] };
    let writers = order.writers(key);
    let first = source.map_or(0, |source| order.count_before(writers, order.place(source) + 1));
    &writers[first..order.count_before(writers, order.place(reader))]
}

impl View<'_, '_> {
    fn see(&mut self, link: Link) -> Result<(), Exhausted> {
        let place = self.order.place(link.from);
        if place >= self.floor
            && let Entry::Vacant(unseen) = self.seen.entry(link.from)
        {
            unseen.insert(self.visible.len());
            self.visible.push(link);
            if link.to == self.reader && self.latest.is_none_or(|latest| self.order.place(latest.from) < place) {
                self.latest = Some(link);
            }
        }
        self.order.step()
    }

    /// Sees all in one of the key's lists that come before a place.
    fn see_all(
        &mut self,
        among: Among,
        key: u32,
        before: u32,
        link: impl Fn(u32) -> Option<Link>,
    ) -> Result<(), Exhausted> {
        let order = &*self.order;
        let list = if among == Among::Writers { order.writers(key) } else { order.updating_readers(key) };
        let covered = self.covered.entry((among, key)).or_insert_with(|| order.count_before(list, self.floor));
        let (start, end) = (*covered, order.count_before(list, before).max(*covered));
        *covered = end;
        let links: Vec<Link> = list[start..end].iter().copied().filter_map(link).collect();
        links.into_iter().try_for_each(|link| self.see(link))
    }

    /// Sees what these steps of a transaction depend on.
    fn see_from(&mut self, to: u32, own: &[Step]) -> Result<(), Exhausted> {
        let steps = self.steps;
        // Reads come first, since what they show holds in every order.
        for &step in own {
            let Step::Read { key, source: Some(source) } = step else { continue };
            let link = |from| Link { from, to, tie: Tie::Read(key) };
            self.see(link(source))?;
            if steps.datatype == Datatype::Lists {
                self.see_all(Among::Writers, key, self.order.place(source), |from| Some(link(from)))?;
            }
        }
        if let Some(from) = steps.previous[to as usize].filter(|_| self.rule.sees_session) {
            self.see(Link { from, to, tie: Tie::Session })?;
        }
        for &step in own {
            let (Step::Write { key }, true) = (step, self.rule.sees_overwritten) else { continue };
            let place = self.order.place(to);
            self.see_all(Among::Writers, key, place, |from| Some(Link { from, to, tie: Tie::Write(key) }))?;
            if self.rule.closure == Closure::SerialUpdates && !steps.is_update(self.reader) {
                let miss = |step: &Step| match *step {
                    Step::Read { key: read, source } if read == key => Some(Tie::Missed { key, source }),
                    _ => None,
                };
                let link = |from| Some(Link { from, to, tie: steps.by(from).iter().find_map(miss)? });
                self.see_all(Among::UpdatingReaders, key, place, link)?;
            }
        }
        Ok(())
    }

    fn close(&mut self) -> Result<(), Exhausted> {
        while let Some(&link) = self.visible.get(self.followed).filter(|_| self.rule.closure != Closure::Nothing) {
            self.followed += 1;
            self.see_from(link.from, self.steps.by(link.from))?;
        }
        Ok(())
    }

    fn cycle_through(&mut self, step: Step) -> Result<Option<Vec<Link>>, Exhausted> {
        let reader = self.reader;
        let Step::Read { key, source } = step else { return Ok(None) };
        let writers = missed(self.order, reader, step);
        let Some(&first) = writers.first() else { return Ok(None) };
        // Either list may be long while the other is short.
        let nearest = if writers.len() <= self.visible.len() {
            writers.iter().filter_map(|writer| self.seen.get(writer).copied()).min()
        } else {
            let is_missed = |txn| writers.get(self.order.count_before(writers, self.order.place(txn))) == Some(&txn);
            self.visible.iter().position(|link| is_missed(link.from))
        };
        (0..writers.len().min(self.visible.len())).try_for_each(|_| self.order.step())?;

        let way = nearest.map(|nearest| {
            let next = |link: &Link| self.seen.get(&link.to).map(|&place| self.visible[place]);
            std::iter::successors(Some(self.visible[nearest]), next).collect()
        });
        Ok(way.or_else(|| self.way_by_order(first, key)).map(|mut cycle: Vec<Link>| {
            cycle.push(Link { from: reader, to: cycle[0].from, tie: Tie::Missed { key, source } });
            cycle
        }))
    }

    /// How a writer of the key is visible through its place in the order alone.
    fn way_by_order(&self, from: u32, key: u32) -> Option<Vec<Link>> {
        let to = self.reader;
        match self.rule.closure {
            Closure::Prefix => {
                let latest = self.latest.filter(|latest| self.order.place(from) < self.order.place(latest.from))?;
                Some(vec![Link { from, to: latest.from, tie: Tie::Order }, latest])
            }
            Closure::SerialUpdates if self.steps.is_update(to) => Some(vec![Link { from, to, tie: Tie::Order }]),
            _ if self.rule.scope == Scope::SameKey && self.steps.by(to).contains(&Step::Write { key }) => {
                Some(vec![Link { from, to, tie: Tie::Write(key) }])
            }
            _ => None,
        }
    }
}
