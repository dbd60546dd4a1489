//! Judges the session guarantees in one execution.
//!
//! Each process must have an order of the writes, in which a write that one of its reads must reflect, and does not
//! show, comes before the write that the read's value starts from. It has one unless its links and those that hold for
//! everyone form a cycle. Most systems have one order for all, so everyone's links are tried together first.

use super::sources::Execution;
use super::steps::{Id, Steps};
use super::views::View;
use super::violation::{Judgement, Violation};
use crate::options::Consistency::{MonotonicReads, MonotonicWrites, ReadYourWrites, WritesFollowReads};
use crate::options::{Budget, Exhausted, Levels, bytes_of};
use crate::report::{MOST_OPS, Relation};
use foldhash::HashMap;
use itertools::Itertools;
use petgraph::graph::DiGraph;
use std::collections::VecDeque;

/// The shortest cycle through one of this many links is the one that is explained.
const LINKS_TRIED: usize = 20;

#[derive(Clone, Copy, PartialEq)]
enum Reason {
    Process,
    /// The second step read the first.
    Read,
    /// This read shows the two writes in this order.
    Shown(Id),
    /// This read must reflect the first write, and starts from the second.
    Due(Id),
}

#[derive(Clone, Copy)]
struct Link {
    from: Id,
    to: Id,
    reason: Reason,
    /// The process in whose order it holds, unless it holds in all.
    only_for: Option<u32>,
}

pub(super) fn judge(execution: &Execution, levels: Levels, budget: &mut Budget) -> Judgement {
    if let Some(violation) = Violation::of_unwritten_value(execution) {
        return Ok(Some(violation));
    }
    let steps = execution.steps;
    let mut view = View::new(execution, levels);
    let mut links = evident_links(execution, &view, levels);
    let mut from_initial: Option<Link> = None;
    let mut last_target = vec![None; steps.len()];
    for last in last_reads(execution) {
        budget.check_time()?;
        budget.step(3 * bytes_of(&links))?;
        let only_for = Some(steps.get(last).process as u32);
        view.follow(&leading_to(steps, last), |read, from| {
            let to = execution.chain(read).unwrap_or_default()[0];
            let link = Link { from, to, reason: Reason::Due(read), only_for };
            if steps.is_initial(to) {
                from_initial = from_initial.into_iter().chain([link]).min_by_key(Link::read);
            } else if !steps.precedes(from, to)
                && last_target[from as usize].replace((to, only_for)) != Some((to, only_for))
            {
                links.push(link);
            }
        });
        budget.spend(view.looked_at as u64)?;
    }
    let cycle = match from_initial {
        Some(link) => Some(vec![link]),
        None => find_cycle(steps, links, budget)?,
    };
    Ok(cycle.map(|cycle| explain(execution, &mut view, levels, &cycle)))
}

impl Link {
    fn read(&self) -> Option<Id> {
        if let Reason::Shown(read) | Reason::Due(read) = self.reason { Some(read) } else { None }
    }
}

/// Each process's last read that succeeded, and every read of unknown outcome, since nothing follows one of those.
fn last_reads(execution: &Execution) -> Vec<Id> {
    let is_read = |id: &&Id| execution.chain(**id).is_some();
    let acknowledged = execution.steps.processes.iter().filter_map(|own| own.iter().rfind(is_read).copied());
    acknowledged.chain(execution.reads().map(|(id, _)| id).filter(|&id| !execution.steps.get(id).is_ok())).collect()
}

fn leading_to(steps: &Steps, last: Id) -> Vec<Id> {
    [&steps.processes[steps.get(last).process][..steps.get(last).rank], &[last]].concat()
}

/// The links that follow from the processes' own orders, and from the values that were read.
fn evident_links(execution: &Execution, view: &View, levels: Levels) -> Vec<Link> {
    let steps = execution.steps;
    let in_process = |(to, _)| Some(Link { from: steps.previous(to)?, to, reason: Reason::Process, only_for: None });
    let mut links: Vec<Link> =
        steps.iter().filter(|&(id, _)| execution.has_happened(id)).filter_map(in_process).collect();
    let orders_appends = levels.contains(MonotonicWrites) || levels.contains(WritesFollowReads);
    for (read, chain) in execution.reads() {
        let (step, news) = (steps.get(read), &view.news[read as usize][..]);
        let own = Some(step.process as u32);
        // What a `cas` found is older than what it wrote, in anyone's eyes.
        let (seen, only_for) = match step.writes {
            Some(_) => (chain, None),
            None => (news, own.filter(|_| !levels.contains(WritesFollowReads))),
        };
        let seen = seen.iter().filter(|&&write| !steps.is_initial(write));
        links.extend(seen.map(|&from| Link { from, to: read, reason: Reason::Read, only_for }));
        for place in (chain.len() - news.len()).max(1)..chain.len() {
            let from = chain[if orders_appends { place - 1 } else { 0 }];
            let link = Link { from, to: chain[place], reason: Reason::Shown(read), only_for: own };
            links.extend((!steps.is_initial(from)).then_some(link));
        }
    }
    links
}

/// Keeps the links that lie on some cycle.
fn on_cycles(steps: &Steps, mut links: Vec<Link>) -> Vec<Link> {
    let graph = DiGraph::<(), ()>::from_edges(links.iter().map(|link| (link.from, link.to)));
    let mut component = vec![0; steps.len()];
    for (number, nodes) in petgraph::algo::kosaraju_scc(&graph).into_iter().enumerate() {
        nodes.into_iter().for_each(|node| component[node.index()] = number);
    }
    links.retain(|link| component[link.from as usize] == component[link.to as usize]);
    links
}

fn find_cycle(steps: &Steps, links: Vec<Link>, budget: &Budget) -> Result<Option<Vec<Link>>, Exhausted> {
    let mut by_process = on_cycles(steps, links).into_iter().into_group_map_by(|link| link.only_for);
    let shared = by_process.remove(&None).unwrap_or_default();
    let each = by_process.into_iter().sorted_by_key(|&(process, _)| process).map(|(_, own)| own);
    for own in [Vec::new()].into_iter().chain(each) {
        budget.check_time()?;
        let links = on_cycles(steps, [own, shared.clone()].concat());
        let leaving: HashMap<Id, Vec<Link>> =
            links.iter().copied().into_group_map_by(|link| link.from).into_iter().collect();
        let starts = links.iter().filter(|link| link.reason != Reason::Process);
        let starts = starts.sorted_by_key(|link| (link.read().is_none(), link.read())).take(LINKS_TRIED);
        if let Some(cycle) = starts.map(|&link| shortest_cycle(&leaving, link)).min_by_key(Vec::len) {
            return Ok(Some(cycle));
        }
    }
    Ok(None)
}

/// The link must lie on a cycle. A series of links within one process counts for nothing, and becomes one.
fn shortest_cycle(leaving: &HashMap<Id, Vec<Link>>, first: Link) -> Vec<Link> {
    let (mut reached_by, mut queue) = (HashMap::<Id, Link>::default(), VecDeque::from([first]));
    while let Some(link) = queue.pop_front().filter(|_| !reached_by.contains_key(&first.from)) {
        if reached_by.contains_key(&link.to) {
            continue;
        }
        reached_by.insert(link.to, link);
        for &next in &leaving[&link.to] {
            if next.reason == Reason::Process { queue.push_front(next) } else { queue.push_back(next) }
        }
    }
    let before = |link: &Link| (link.to != first.to).then(|| reached_by[&link.from]);
    let backwards: Vec<Link> = std::iter::successors(Some(reached_by[&first.from]), before).collect();
    let join = |one: Link, next: Link| match (one.reason, next.reason) {
        (Reason::Process, Reason::Process) => Ok(Link { to: next.to, ..one }),
        _ => Err((one, next)),
    };
    backwards.into_iter().rev().coalesce(join).collect()
}

fn in_words(steps: &Steps, link: &Link) -> String {
    let (from, to) = (steps.cite(link.from), steps.cite(link.to));
    match link.reason {
        Reason::Process => format!("one process made {from} and then {to}"),
        Reason::Read => format!("{from} was seen by {to}"),
        Reason::Shown(read) => format!("{} shows {from} before {to}", steps.cite(read)),
        Reason::Due(read) => format!("{} had to reflect {from} and found {to}", steps.cite(read)),
    }
}

fn listed(steps: &Steps, links: &[Link]) -> String {
    let rest = if links.len() > MOST_OPS { ", and so on" } else { "" };
    links.iter().take(MOST_OPS).map(|link| in_words(steps, link)).join(", and ") + rest
}

/// A cycle may also be a single link to an initial value.
fn explain(execution: &Execution, view: &mut View, levels: Levels, cycle: &[Link]) -> Violation {
    let steps = execution.steps;
    let mut why_due = |link: &Link| {
        let Reason::Due(read) = link.reason else { return None };
        view.follow(&leading_to(steps, read), |_, _| {});
        Some((read, view.why_due(link.from, read)))
    };
    let dues: Vec<_> = cycle.iter().enumerate().filter_map(|(place, link)| Some((place, why_due(link)?))).collect();
    let in_cycle = || cycle.iter().flat_map(|link| link.read().into_iter().chain([link.from, link.to]));
    let Some((place, (read, (guarantee, path)))) = dues.iter().max_by_key(|(_, (read, _))| *read) else {
        let is_of_one_writer = levels.contains(MonotonicWrites) && cycle.iter().all(|link| link.reason != Reason::Read);
        let kind = match cycle[0].reason {
            Reason::Shown(_) if is_of_one_writer && cycle.iter().any(|link| link.reason == Reason::Process) => {
                "non-monotonic-write"
            }
            Reason::Shown(_) => "reordered-writes",
            _ => "circular-writes",
        };
        let explanation = format!("No order of the writes fits: {}.", listed(steps, cycle));
        let mut violation = Violation::new(execution, kind, explanation, in_cycle().collect());
        let relation = |link: &Link| match link.reason {
            Reason::Process => Relation::Process,
            Reason::Read => Relation::Wr,
            _ => Relation::Ww,
        };
        violation.cycle = cycle.iter().map(|link| (link.from, link.to, relation(link))).collect();
        return violation;
    };
    let Link { from: write, to: found, .. } = cycle[*place];
    let next = steps.describe(path[0].1);
    let (kind, because) = match guarantee {
        ReadYourWrites => ("missed-own-write", "its own process had made that write".into()),
        MonotonicReads => ("non-monotonic-read", format!("its process had seen that write in {next}")),
        MonotonicWrites => {
            ("non-monotonic-write", format!("its process knows of {next}, which the same writer made later"))
        }
        _ => (
            "missing-dependency",
            format!("its process knows of a write whose writer had first seen that one, in {next}"),
        ),
    };
    let age = match steps.is_initial(found) {
        true => "It starts from the initial value".into(),
        false => {
            let rest = [&cycle[place + 1..], &cycle[..*place]].concat();
            format!("It starts from {}, which is older, since {}", steps.describe(found), listed(steps, &rest))
        }
    };
    let explanation = format!("{} lacks {}, although {because}. {age}.", steps.describe(*read), steps.describe(write));
    let named = [*read].into_iter().chain(path.iter().map(|&(from, ..)| from)).chain(in_cycle());
    let mut violation = Violation::new(execution, kind, explanation, named.collect());
    if path.len() < MOST_OPS {
        violation.cycle = [&path[..], &[(*read, write, Relation::Rw)]].concat();
    }
    let paths = dues.iter().flat_map(|(_, (_, (_, path)))| path);
    violation.grounds.extend(execution.with_support(paths.flat_map(|&(from, to, _)| [from, to])));
    violation
}
