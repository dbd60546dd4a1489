//! When each client took itself for a lock's holder, and whether two did so at once.

use super::findings::{Evidence, Findings};
use super::ops::Op;
use crate::history::NEVER;
use crate::spool::Sequence;
use foldhash::HashMap;
use itertools::Itertools;
use std::collections::BTreeSet;

/// An operation with the token that it was granted, or that it names.
#[derive(Clone, Copy)]
pub(super) struct WithToken<'a, 'h> {
    pub op: &'a Op<'h>,
    pub token: i128,
}

impl WithToken<'_, '_> {
    pub fn is_grant(&self) -> bool {
        self.op.f == "acquire"
    }

    pub fn is_guarded(&self) -> bool {
        matches!(self.op.f, "write" | "renew")
    }
}

/// For each process, when its operations of unknown outcome began, on whichever key.
#[derive(Default)]
pub(super) struct Crashes(HashMap<i64, Vec<u32>>);

impl Crashes {
    pub fn of(history: Sequence) -> Crashes {
        let mut calls = HashMap::<i64, Vec<u32>>::default();
        for entry in history.iter().filter(|entry| !entry.is_ok() && !entry.failed()) {
            calls.entry(entry.process).or_default().push(entry.call);
        }
        Crashes(calls)
    }

    fn first_after(&self, op: &Op) -> u32 {
        let calls = self.0.get(&op.entry.process).map_or(&[][..], Vec::as_slice);
        calls.get(calls.partition_point(|&call| call < op.entry.ret)).copied().unwrap_or(NEVER)
    }
}

/// It lasts until its token's release begins, or its process asks for the lock again or crashes.
struct Hold<'a, 'h> {
    grant: WithToken<'a, 'h>,
    end: u32,
    ended_by: Option<&'a Op<'h>>,
}

impl<'a, 'h> Hold<'a, 'h> {
    fn end_at(&mut self, op: &'a Op<'h>) {
        if (self.grant.op.entry.ret..self.end).contains(&op.entry.call) {
            (self.end, self.ended_by) = (op.entry.call, Some(op));
        }
    }
}

/// Counts the holders that were overtaken, blames them if the lock is exclusive, and says whether it was contended.
pub(super) fn check(ops: &[Op], with_tokens: &[WithToken], crashes: &Crashes, findings: &mut Findings) -> bool {
    let holds = holds(ops, with_tokens, crashes);
    let overlaps = overlaps(&holds);
    findings.count("overlaps", overlaps.len());
    if let Some(&(hold, WithToken { op, token })) = overlaps.first().filter(|_| findings.options.exclusive) {
        let WithToken { op: holder, token: held } = hold.grant;
        let until = hold.ended_by.map_or(String::new(), |end| format!(", as it did until {end}"));
        let others =
            if overlaps.len() > 1 { format!(" This happened {} times.", overlaps.len()) } else { String::new() };
        let explanation = format!(
            "{} was granted token {token} while the client of {holder} still held the lock with token {held}{until}.{others}",
            op.located()
        );
        let named = [holder].into_iter().chain(hold.ended_by).chain([op]);
        findings.blame("overlapping-holders", explanation, Evidence::naming(named));
    }
    let contended = count_contended(ops, &holds);
    findings.count("contended", contended);
    contended > 0
}

/// The final acquires are left out, since they come when the clients of the load are gone.
fn holds<'a, 'h>(ops: &'a [Op<'h>], with_tokens: &[WithToken<'a, 'h>], crashes: &Crashes) -> Vec<Hold<'a, 'h>> {
    let mut holds: Vec<Hold> = Vec::new();
    let (mut by_token, mut by_process) = (HashMap::<i128, usize>::default(), HashMap::<i64, usize>::default());
    let mut with_tokens = with_tokens.iter().peekable();
    for op in ops {
        let used = with_tokens.next_if(|used| used.op.entry.call == op.entry.call);
        let own = by_process.get(&op.entry.process).copied();
        let ended = match (op.f, used) {
            ("acquire", _) => own,
            ("release", Some(used)) => {
                own.filter(|&own| holds[own].grant.token == used.token).or(by_token.get(&used.token).copied())
            }
            _ => None,
        };
        ended.into_iter().for_each(|place| holds[place].end_at(op));
        if let Some(&grant) = used.filter(|_| op.f == "acquire" && !op.entry.is_final) {
            by_token.insert(grant.token, holds.len());
            by_process.insert(op.entry.process, holds.len());
            holds.push(Hold { grant, end: crashes.first_after(op), ended_by: None });
        }
    }
    holds
}

/// Each hold that had been asked for, and had not ended, when a higher token was granted, with the first such grant.
/// The lower token was granted first, however late its client heard of it.
fn overlaps<'s, 'a, 'h>(holds: &'s [Hold<'a, 'h>]) -> Vec<(&'s Hold<'a, 'h>, WithToken<'a, 'h>)> {
    let mut overlaps = Vec::new();
    let mut asked = holds.iter().enumerate().peekable();
    let mut open = BTreeSet::new();
    for later in holds.iter().map(|hold| hold.grant).sorted_by_key(|grant| grant.op.entry.ret) {
        let now = later.op.entry.ret;
        let begun = asked.peeking_take_while(|(_, hold)| hold.grant.op.entry.call < now);
        open.extend(begun.map(|(place, hold)| (hold.grant.token, place)));
        while let Some(&(_, place)) = open.first().filter(|&&(token, _)| token < later.token) {
            open.pop_first();
            overlaps.extend((holds[place].end > now).then_some((&holds[place], later)));
        }
    }
    overlaps
}

/// Counts the acquires that were answered, and ran while another was being granted the lock or held it.
fn count_contended(ops: &[Op], holds: &[Hold]) -> usize {
    // For each start of the list of holds, the two that end last, since an acquire does not contend with its own hold.
    let mut latest = [(0, u32::MAX); 2];
    let mut note = |hold: &Hold| {
        latest[1] = latest[1].max((hold.end, hold.grant.op.entry.call));
        latest = [latest[0].max(latest[1]), latest[0].min(latest[1])];
        latest
    };
    let latest: Vec<[(u32, u32); 2]> = holds.iter().map(&mut note).collect();
    let is_contended = |op: &&Op| {
        let begun = holds.partition_point(|hold| hold.grant.op.entry.call < op.entry.ret);
        latest[..begun].last().into_iter().flatten().any(|&(end, grant)| end > op.entry.call && grant != op.entry.call)
    };
    let is_answered = |op: &&Op| op.f == "acquire" && (op.entry.is_ok() || op.entry.failed()) && !op.entry.is_final;
    ops.iter().filter(is_answered).filter(is_contended).count()
}
