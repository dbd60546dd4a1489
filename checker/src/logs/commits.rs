//! Judges the committed offsets, which only runs of Maelstrom programs record.

use super::findings::{Evidence, Findings};
use super::index::Index;
use super::stateless::{Commit, Listing, Stateless};
use foldhash::HashSet;
use std::collections::BTreeMap;

/// After a commit of offset 2, a client may be told to start at 3 or anywhere lower. A start that is
/// higher would skip messages that nobody has processed.
pub(super) fn judge_listings(findings: &mut Findings, all: &Stateless) {
    let index = findings.index;
    let mut told = HashSet::default();
    for &Listing { op, ref offsets, .. } in &all.listings {
        let ended = index.op(op).ret;
        for (&key, &listed) in offsets.iter().filter(|_| all.first_open_poll.is_none_or(|poll| poll > ended)) {
            let commits = all.commits.get(&key).into_iter().flatten();
            let begun = commits.filter(|commit| index.op(commit.op).call < ended);
            let committed = begun.map(|commit| commit.offset).max();
            let unprocessed = committed.map_or(i64::MIN, |offset| offset.saturating_add(1));
            // Offsets may be sparse, so it is as safe to start at the next message.
            let next_message = index.since(key, unprocessed).next().and_then(|record| index.record(record).offset());
            let safe = next_message.or(committed.map(|_| unprocessed));
            if safe.is_some_and(|safe| listed > safe.max(0)) && told.insert((key, listed)) {
                findings.blame("uncommitted-offset", key, || {
                    let reach = committed.map_or("any".into(), |offset| format!("beyond {offset}"));
                    let words = format!("{} lists offset {listed}, but nobody had committed {reach}.", index.cite(op));
                    Evidence::new(words, [op], [])
                });
            }
        }
    }
}

/// A node may list a lower offset than the latest, and leave out a key that it does not hold. So a commit
/// is lost only if in the end no node lists anything for its key.
pub(super) fn judge_final_listings(findings: &mut Findings, all: &Stateless) {
    let index = findings.index;
    let mut finals = BTreeMap::<u32, Vec<&Listing>>::new();
    for listing in &all.listings {
        listing.final_keys.iter().for_each(|&key| finals.entry(key).or_default().push(listing));
    }
    for (key, listings) in finals {
        if listings.iter().any(|listing| listing.offsets.contains_key(&key)) {
            continue;
        }
        let last = listings[listings.len() - 1].op;
        // Some programs take an offset of 0 for no commit.
        let counts =
            |commit: &&Commit| commit.is_acknowledged && commit.offset > 0 && index.ended_before(commit.op, last);
        let Some(&Commit { op, offset, .. }) = all.commits.get(&key).into_iter().flatten().rfind(counts) else {
            continue;
        };
        findings.blame("lost-commit", key, || {
            let [commit, listing] = [op, last].map(|op| index.cite(op));
            let words = format!(
                "{commit} committed offset {offset}, but in the end neither {listing} nor any other listing has one."
            );
            let committed = index.since(key, offset).next().map(|record| index.record(record).message);
            Evidence::new(words, [op, last], committed)
        });
    }
}

/// Says which node's state is not known in the end, if there is one.
pub(super) fn unanswered_final_read(index: &Index, all: &Stateless) -> Option<String> {
    if !all.drain_attempts.iter().any(|&op| index.op(op).is_ok()) {
        return Some("no drain succeeded, so what the logs ended with is not known".into());
    }
    let unanswered = |attempts: &[u32]| {
        let attempts = || attempts.iter().map(|&op| index.op(op));
        let answered: HashSet<_> = attempts().filter(|op| op.is_ok()).map(|op| op.node()).collect();
        attempts().filter_map(|op| op.node()).find(|&node| !answered.contains(&Some(node)))
    };
    let node = unanswered(&all.drain_attempts).or_else(|| unanswered(&all.final_listing_attempts))?;
    let node = index.history.held.names.nodes.word(node).escape_debug();
    Some(format!("{node} answered no final read, so what it ended with is not known"))
}
