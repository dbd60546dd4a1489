//! The edges of each client's order, and of real time. There are at most four for a transaction.

use super::dependencies::{Dependencies, Dependency, NO_KEY, Vertices};
use crate::history::Compact;
use crate::options::Timing;
use crate::report::Relation;
use foldhash::HashMap;

/// A transaction of unknown outcome may commit much later, so edges enter it but never leave it.
pub(super) fn infer<'h>(history: Compact, vertices: &Vertices) -> Dependencies<'h> {
    let mut found = Dependencies::default();
    add_processes(history, &mut found);
    add_real_time(history, vertices, &mut found);
    found
}

pub(super) fn follows_in_process(history: Compact, earlier: u32, later: u32) -> bool {
    earlier < later && history.entry(earlier).is_ok() && history.entry(earlier).process == history.entry(later).process
}

/// The edge of time from one transaction straight to another, if the timing has one.
pub(super) fn edge_between(history: Compact, from: u32, to: u32, timing: Timing) -> Option<Dependency> {
    let relation = match timing {
        Timing::RealTime if history.ended_before(from, to) => Relation::Realtime,
        Timing::RealTime | Timing::Process if follows_in_process(history, from, to) => Relation::Process,
        _ => return None,
    };
    Some(Dependency { from, to, relation, key: NO_KEY, needs: timing })
}

fn add_processes(history: Compact, found: &mut Dependencies) {
    let mut last = HashMap::<i64, u32>::default();
    for (to, entry) in (0..).zip(history.entries).filter(|(_, entry)| !entry.failed()) {
        let before = if entry.is_ok() { last.insert(entry.process, to) } else { last.get(&entry.process).copied() };
        let edge = |from| Dependency { from, to, relation: Relation::Process, key: NO_KEY, needs: Timing::Process };
        found.edges.extend(before.map(edge));
    }
}

/// A chain of relays stands for the clock: what has ended leads into it, and it leads to what begins.
fn add_real_time(history: Compact, vertices: &Vertices, found: &mut Dependencies) {
    let mut add = |from, to| {
        found.add_needing(Dependency { from, to, relation: Relation::Realtime, key: NO_KEY, needs: Timing::RealTime })
    };
    let mut by_end: Vec<u32> =
        (0..).zip(history.entries).filter(|(_, entry)| entry.is_ok()).map(|(txn, _)| txn).collect();
    by_end.sort_by_key(|&txn| history.entry(txn).ret);
    let mut ending = &by_end[..];
    let mut now = None;
    for (txn, entry) in (0..).zip(history.entries).filter(|(_, entry)| !entry.failed() && entry.has_invocation()) {
        let ended = ending.iter().take_while(|&&other| history.entry(other).ret < entry.call).count();
        if ended > 0 {
            let relay = vertices.new_relay();
            ending[..ended].iter().copied().chain(now).for_each(|from| add(from, relay));
            ending = &ending[ended..];
            now = Some(relay);
        }
        now.into_iter().for_each(|relay| add(relay, txn));
    }
}
