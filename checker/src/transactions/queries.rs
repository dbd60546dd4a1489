//! Takes predicate reads apart by key. A row that was returned is a read of its key. A row that was left out says
//! something only if one of its versions matches, and is then an omission.

use super::predicate::Predicate;
use super::row_steps::{self, Action, INIT, Row, Step};
use crate::history::{Compact, Packed, Result, key_name};
use crate::options::Options;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use std::rc::Rc;

/// An omission is held against each write of its key, and each such pair may come to this much in edges.
const BYTES_PER_PAIR: usize = 64;

/// A predicate read.
#[derive(Clone, Copy)]
pub(super) struct Query<'h> {
    pub txn: u32,
    pub predicate: Predicate<'h>,
}

/// A predicate read that left out a key, of which some version matches.
#[derive(Clone, Copy)]
pub(super) struct Omission<'h> {
    pub query: Query<'h>,
    /// How many of its transaction's reads and writes of the key came before it.
    pub after: usize,
}

/// A row that should not have been returned, whatever the order of the transactions.
#[derive(Clone, Copy)]
pub(super) struct WrongRow<'h> {
    pub query: Query<'h>,
    pub value: Packed<'h>,
    /// Its key had been returned already. Otherwise it does not match.
    pub is_repeat: bool,
}

/// What a history of rows has beside its reads and writes of single keys.
#[derive(Default)]
pub(super) struct Queries<'h> {
    /// The `init` that succeeded before anything else began. It is trusted to be where all transactions start from.
    pub init: Option<u32>,
    /// These two are by key, and in the order of the history.
    pub omissions: HashMap<Packed<'h>, Vec<Omission<'h>>>,
    pub wrong_rows: HashMap<Packed<'h>, Vec<WrongRow<'h>>>,
    pub count: usize,
    /// Whether a predicate read returned a key that its own transaction had not touched.
    pub has_foreign_row: bool,
    /// The omissions would take more memory than is allowed, so some are missing.
    pub is_incomplete: bool,
    /// A map's keys are strings, so this gives the key 5 for the name "5".
    keys_by_name: HashMap<String, Packed<'h>>,
}

/// A key of which some version matches a predicate.
struct Reach<'h> {
    key: Packed<'h>,
    writes: usize,
    /// Every value that it is given matches, so it is left out only if it is absent.
    always_matches: bool,
}

/// Finds the keys that a predicate can match.
#[derive(Default)]
struct Index<'h> {
    /// The writes that may have committed, apart from deletes. They are sorted by their values as integers.
    rows: Vec<Row<'h>>,
    /// For each key, how many values it is given, and how often it is deleted.
    counts: HashMap<Packed<'h>, [usize; 2]>,
    known: HashMap<Predicate<'h>, Rc<[Reach<'h>]>>,
    pairs_left: usize,
}

impl<'h> Queries<'h> {
    /// Calls `access` with each read and write of a single key, in order: its transaction, whether it writes, and
    /// its row.
    pub fn of(
        history: Compact<'h>,
        options: &Options,
        mut access: impl FnMut(u32, bool, Row<'h>),
    ) -> Result<Queries<'h>> {
        let steps: Vec<Vec<Step>> =
            (0..history.entries.len() as u32).map(|txn| row_steps::of(history, txn)).try_collect()?;
        let keys = steps.iter().flatten().flat_map(|step| rows_of(&step.action)).map(|&(key, _)| key);
        let keys = keys.filter(|key| key.as_str().is_none()).unique();
        let keys_by_name = keys.map(|key| (key_name(&key.unpack()), key)).collect();
        let mut queries = Queries { init: trusted_init(history), keys_by_name, ..Queries::default() };

        let may_commit = steps.iter().zip(history.entries).filter(|(_, entry)| !entry.failed());
        let writes = may_commit.flat_map(|(steps, _)| steps).filter_map(|step| match step.action {
            Action::Write((key, value)) => Some((queries.key(key), value)),
            _ => None,
        });
        let mut index = Index::of(writes, options.limits.memory / BYTES_PER_PAIR);
        let last_finals = if options.is_unfinished { HashSet::default() } else { last_final_reads(history) };
        for (txn, steps) in (0..).zip(&steps) {
            let mut accesses = HashMap::<Packed, usize>::default();
            for Step { action, .. } in steps {
                let mut rows = rows_of(action).iter().map(|&(key, value)| (queries.key(key), value)).collect_vec();
                if let Action::Select(predicate, _) = *action {
                    let query = Query { txn, predicate };
                    rows = queries.add(query, rows, &accesses, last_finals.contains(&txn), &mut index);
                }
                for row in rows {
                    *accesses.entry(row.0).or_default() += 1;
                    access(txn, matches!(action, Action::Write(_)), row);
                }
            }
        }
        Ok(queries)
    }

    /// The one spelling of a key that all its steps are filed under.
    pub fn key(&self, key: Packed<'h>) -> Packed<'h> {
        key.as_str().and_then(|name| self.keys_by_name.get(name)).copied().unwrap_or(key)
    }

    /// Returns the reads of single keys that the query amounts to. `accesses` counts its transaction's earlier ones.
    fn add(
        &mut self,
        query: Query<'h>,
        mut rows: Vec<Row<'h>>,
        accesses: &HashMap<Packed, usize>,
        is_final: bool,
        index: &mut Index<'h>,
    ) -> Vec<Row<'h>> {
        self.count += 1;
        let mut returned = HashSet::default();
        rows.retain(|&(key, value)| {
            let is_repeat = !returned.insert(key);
            if is_repeat || !query.predicate.matches(value) {
                self.wrong_rows.entry(key).or_default().push(WrongRow { query, value, is_repeat });
            }
            self.has_foreign_row |= !accesses.contains_key(&key);
            !is_repeat
        });
        let Some(reached) = index.reach(query.predicate) else {
            self.is_incomplete = true;
            return rows;
        };
        for reach in reached.iter().filter(|reach| !returned.contains(&reach.key)) {
            if is_final && reach.always_matches {
                // As a read of nil it is the key's final state, against which acknowledged writes are held.
                rows.push((reach.key, Packed::NIL));
            } else {
                index.pairs_left = index.pairs_left.saturating_sub(reach.writes);
                let after = accesses.get(&reach.key).copied().unwrap_or(0);
                self.omissions.entry(reach.key).or_default().push(Omission { query, after });
            }
        }
        rows
    }
}

pub(super) fn rows_of<'a, 'h>(action: &'a Action<'h>) -> &'a [Row<'h>] {
    match action {
        Action::Write(row) | Action::Read(row) => std::slice::from_ref(row),
        Action::Select(_, rows) => rows,
    }
}

/// The final reads that their node did not repeat. An earlier try may have been behind.
fn last_final_reads(history: Compact) -> HashSet<u32> {
    let finals = (0..history.entries.len() as u32).rev().map(|txn| (txn, history.entry(txn)));
    let finals = finals.filter(|(_, entry)| entry.is_final && entry.is_ok());
    finals.unique_by(|&(_, entry)| (entry.node, &entry.input)).map(|(txn, _)| txn).collect()
}

fn trusted_init(history: Compact) -> Option<u32> {
    let mut may_commit = (0..history.entries.len() as u32).filter(|&txn| !history.entry(txn).failed());
    let first = may_commit.next().filter(|&first| history.f(first) == INIT)?;
    may_commit.next().is_some_and(|next| history.ended_before(first, next)).then_some(first)
}

impl<'h> Index<'h> {
    fn of(writes: impl Iterator<Item = Row<'h>>, pairs_left: usize) -> Index<'h> {
        let mut index = Index { pairs_left, ..Index::default() };
        for (key, value) in writes {
            index.counts.entry(key).or_default()[usize::from(value.is_nil())] += 1;
            index.rows.extend((!value.is_nil()).then_some((key, value)));
        }
        index.rows.sort_by_key(|(_, value)| value.as_i64());
        index
    }

    /// Returns `None` once the allowance has been used up.
    fn reach(&mut self, predicate: Predicate<'h>) -> Option<Rc<[Reach<'h>]>> {
        if self.pairs_left == 0 {
            return None;
        }
        if let Some(known) = self.known.get(&predicate) {
            return Some(known.clone());
        }
        let rows = predicate.bounds().map_or(&self.rows[..], |(least, most)| {
            let rows = &self.rows[self.rows.partition_point(|(_, value)| value.as_i64() < Some(least))..];
            &rows[..rows.partition_point(|(_, value)| value.as_i64() <= Some(most))]
        });
        self.pairs_left = self.pairs_left.saturating_sub(rows.len());
        let keys = rows.iter().filter(|&&(_, value)| predicate.matches(value)).map(|&(key, _)| key);
        let matches = keys.clone().counts();
        let reach = |key: Packed<'h>| {
            let [values, deletes] = self.counts[&key];
            Reach { key, writes: values + deletes, always_matches: matches[&key] == values }
        };
        let reached: Rc<[Reach]> = keys.unique().map(reach).collect();
        self.known.insert(predicate, reached.clone());
        Some(reached)
    }
}
