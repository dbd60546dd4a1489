//! Writes whose value was to be filled in by a completion that never came.
//!
//! Each could have written any value that fits its invocation. One guess at them all can prove a key
//! valid, and letting each write every such value can prove it invalid.

use super::keys::Keys;
use crate::history::{Outcome, Value, contains, fits};
use crate::linearizability::datatype::{RegisterOp, Token, Tokens, Versioned};
use crate::linearizability::subhistory::{Subhistory, Timed};
use foldhash::{HashMap, HashSet};
use itertools::Itertools;

/// Writes times values, beyond which [`UnknownValues::every_way`] gives up.
const MOST_COMBINATIONS: usize = 1_000_000;

/// Tokens from here down stand for no value in the history.
const UNSEEN: Token = Token::MAX - 1;

/// The value, with nils in it, that each such write was invoked with, by its position in the history.
pub(super) struct UnknownValues<'h>(HashMap<u32, &'h Value>);

impl<'h> UnknownValues<'h> {
    pub fn of(keys: &Keys<'h>) -> UnknownValues<'h> {
        let history = keys.history;
        let mut patterns = HashMap::default();
        for (id, op) in (0..).zip(&history.operations).take_while(|_| history.conventions.fills_in_values) {
            let Some(view) = keys.view(op).ok().filter(|_| op.outcome == Outcome::Info) else { continue };
            let (old, new) = if view.f == "cas" { view.swap.unzip() } else { (None, Some(view.input)) };
            let has_gap = !view.is_read() && old.into_iter().chain(new).any(|value| contains(value, &Value::Null));
            patterns.extend(new.filter(|_| has_gap).map(|new| (id, new)));
        }
        UnknownValues(patterns)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn affect(&self, key: &Subhistory<RegisterOp>) -> bool {
        !self.0.is_empty() && key.ops.iter().any(|op| self.0.contains_key(&op.id))
    }

    /// Gives each value that was seen and never written to the first write that could have written it.
    pub fn guess(&self, key: &mut Subhistory<RegisterOp>, initial: Token, tokens: &Tokens) {
        if !self.affect(key) {
            return;
        }
        let is_open = |op: &Timed<RegisterOp>| self.0.contains_key(&op.id);
        let known = key.ops.iter().filter(|op| !is_open(op)).filter_map(|op| op.op.writes());
        let mut written: HashSet<Token> = known.chain([initial]).collect();
        let mut free: Vec<usize> = (0..key.ops.len()).filter(|&at| is_open(&key.ops[at])).collect();
        let sightings = key.ops.iter().filter(|op| op.is_ok()).filter_map(|op| Some((op.ret, op.op.observes()?)));
        for (seen_by, value) in sightings.sorted_unstable().filter(|&(_, value)| written.insert(value)) {
            let could_write = |&at: &usize| {
                key.ops[at].call < seen_by
                    && key.ops[at].op.observes() != Some(value)
                    && fits(self.0[&key.ops[at].id], &tokens.value(value))
            };
            if let Some(place) = free.iter().position(could_write) {
                let op = &mut key.ops[free.remove(place)].op;
                *op = op.observes().map_or(RegisterOp::Write(value), |old| RegisterOp::Cas(old, value));
            }
        }
        // The others write a value that nothing sees, and so explain nothing.
        for at in free {
            key.ops[at].op = RegisterOp::Write(UNSEEN - at as Token);
        }
    }

    /// The key with each such write repeated for every value that it could have written.
    pub fn every_way(&self, key: &Subhistory<RegisterOp>, tokens: &Tokens) -> Option<Subhistory<RegisterOp>> {
        let seen: Vec<Token> = key.ops.iter().filter_map(|op| op.op.observes()).sorted_unstable().dedup().collect();
        if key.ops.iter().filter(|op| self.0.contains_key(&op.id)).count() * seen.len() > MOST_COMBINATIONS {
            return None;
        }
        let mut ops = Vec::new();
        for op in &key.ops {
            let Some(pattern) = self.0.get(&op.id) else {
                ops.push(*op);
                continue;
            };
            // A blind write can do all that a `cas` can.
            let possible = seen.iter().filter(|&&value| fits(pattern, &tokens.value(value)));
            ops.extend(possible.map(|&value| op.with(RegisterOp::Write(value))));
        }
        Some(Subhistory { failed: key.failed.clone(), ..Subhistory::new(ops) })
    }
}
