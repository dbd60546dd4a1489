//! Runs transactions on registers in a serial order, which it finds one window of them at a time.
//!
//! A window is judged as a history of its own, after a transaction that writes the values so far. The start of its
//! order then takes effect for good, and the rest goes to the next window. Fixing too much can only make a later window
//! fail. `apply` alone decides whether the order that results is right.

use super::accesses::{Accesses, Datatype};
use super::graph::{Direction, Graph};
use super::inference::infer;
use super::outlines::{Key, Outline, Step};
use super::write_order;
use crate::history::{Compact, Datum, Entry, IndexMap, NEVER, Names, Outcome, Packed, pack};
use crate::options::{Budget, Cycles, Options, Timing};
use crate::spool::Sequence;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use rmp::encode::{self, ByteBuf};
use std::collections::BTreeMap;
use std::time::Instant;

/// A window has one new transaction for so many bytes of a spool's room, and at least `LEAST_WINDOW`.
const ROOM_EACH: usize = 256;
const LEAST_WINDOW: usize = 16;
/// One part in so many of a window is left for the next, since later reads may decide its order.
const MARGIN_PARTS: usize = 6;
/// The search for the order of a window gets this many steps for each transaction.
const STEPS_EACH: u64 = 300;

struct Windows<'a> {
    names: &'a Names,
    keys: &'a IndexMap<Datum, Key>,
    options: &'a Options,
    initial: Datum,
    values: Vec<Datum>,
    /// The transactions that have begun and have not taken effect, by their invocations.
    window: BTreeMap<u32, Outline>,
    /// Older ones of unknown outcome that nobody has seen, and the invocation of each by its writes.
    parked: HashMap<u32, Outline>,
    parked_writers: HashMap<(u32, Datum), u32>,
    /// The latest invocation among those that have taken effect.
    latest_call: u32,
    reads_anothers_write: bool,
}

/// Returns `None` unless it finds an order that keeps real time. Otherwise it says whether any transaction reads
/// another's write.
pub(super) fn replay(
    history: Sequence,
    keys: &IndexMap<Datum, Key>,
    outlines: impl Iterator<Item = Outline>,
    options: &Options,
) -> Option<bool> {
    let size = history.spooled.map_or(usize::MAX, |(spool, _)| LEAST_WINDOW.max(spool.room() / ROOM_EACH));
    let initial = Datum::of(options.initial.clone());
    let (window, parked, parked_writers) = Default::default();
    let mut windows = Windows {
        names: history.held.names,
        keys,
        options,
        values: vec![initial.clone(); keys.len()],
        initial,
        window,
        parked,
        parked_writers,
        latest_call: 0,
        reads_anothers_write: false,
    };
    let mut outlines = outlines.peekable();
    while outlines.peek().is_some() {
        // A window that could not be cut doubles.
        let new = outlines.by_ref().take(size.max(windows.window.len()));
        windows.window.extend(new.map(|outline| (outline.call, outline)));
        windows.unpark();
        windows.settle(outlines.peek().map_or(NEVER, |next| next.call))?;
    }
    windows.window.values().all(|outline| outline.ret == NEVER).then_some(windows.reads_anothers_write)
}

/// The transactions on registers that committed, in an order that keeps real time and explains every read, if that is
/// soon found.
fn serial_order(history: Compact, options: &Options) -> Option<Vec<u32>> {
    let initial = pack(options.initial.clone());
    let all = Accesses::of(history, Datatype::Registers, Packed::new(&initial), options).ok()?;
    let found = Some(infer(&all)).filter(|found| found.bad_reads.is_empty() && found.repeated.is_empty())?;
    let graph = Graph::new(&found, Cycles::All, Timing::RealTime, Direction::Backwards);
    graph.cyclic_components().is_empty().then_some(())?;
    // Its steps bound its time, as the length of a history bounds that of reading it.
    let budget = Budget::new(1, Instant::now(), options.limits.memory).without_deadline();
    let budget = budget.with_steps(STEPS_EACH * u64::from(all.transactions()));
    let keys = found.unordered.iter().map(|key| key.among(|writer| found.has_committed(history, writer))).collect();
    let order = write_order::find(history, &graph, keys, &[], budget).ok()?;
    let transactions = order.into_iter().filter_map(|node| graph.nodes.transaction(node));
    Some(transactions.filter(|&txn| found.has_committed(history, txn)).collect())
}

/// A transaction as a checker takes it. Unless it has `succeeded`, its reads are left out.
fn entry(Outline { call, ret, steps }: &Outline, succeeded: bool) -> Entry {
    let mut bytes = ByteBuf::with_capacity(8 * steps.len() + 8);
    _ = encode::write_array_len(&mut bytes, steps.len() as u32);
    for (key, step) in steps {
        let (f, value) = match step {
            Step::Write(value) => ("w", value),
            Step::Read(value) => ("r", value),
            Step::Length(_) => ("r", &Datum::Nil),
        };
        _ = (encode::write_array_len(&mut bytes, 3), encode::write_str(&mut bytes, f));
        [&Datum::Integer((*key).into()), value].into_iter().for_each(|part| part.pack_into(&mut bytes));
    }
    let steps = Datum::Packed(bytes.into_vec().into());
    let (ret, input, outcome) =
        if succeeded { (*ret, Datum::Nil, Outcome::Ok(steps)) } else { (NEVER, steps, Outcome::Info) };
    // Real time takes in each client's order, so each transaction may as well have a client of its own.
    let (call, process) = (*call, (*call).into());
    let (key, node, rare) = Default::default();
    Entry {
        call,
        ret,
        line: 0,
        index: 0,
        process,
        f: Entry::TXN,
        key,
        node,
        input,
        outcome,
        is_final: false,
        has_set: false,
        rare,
    }
}

impl Windows<'_> {
    /// Fetches back the parked transactions that the window has seen.
    fn unpark(&mut self) {
        let writer = |(key, step): &(u32, Step)| {
            let Step::Read(value) = step else { return None };
            self.parked_writers.get(&(*key, value.clone()))
        };
        let seen = self.window.values().flat_map(|outline| &outline.steps).filter_map(writer).collect_vec();
        self.window.extend(seen.into_iter().filter_map(|call| self.parked.remove_entry(call)));
    }

    /// The window as it stood at `end`, between its first values and those that later reads need it to leave.
    fn entries(&self, end: u32) -> Vec<Entry> {
        let steps = || self.window.values().flat_map(|outline| &outline.steps);
        let used: HashSet<u32> = steps().map(|&(key, _)| key).collect();
        let first = used.into_iter().sorted_unstable().map(|key| (key, &self.values[key as usize]));
        let first =
            first.filter(|(_, value)| **value != self.initial).map(|(key, value)| (key, Step::Write(value.clone())));
        let last = steps().filter_map(|(number, step)| {
            let key = Some(&self.keys[*number as usize]).filter(|key| key.read_at >= end)?;
            let Step::Write(value) = step else { return None };
            (Datum::of_packed(key.read()) == *value).then(|| (*number, Step::Read(value.clone())))
        });
        let first = entry(&Outline { call: 0, ret: 0, steps: first.collect() }, true);
        let last = entry(&Outline { call: NEVER - 2, ret: NEVER - 1, steps: last.collect() }, true);
        let own = self.window.values().map(|outline| entry(outline, outline.ret < end));
        [first].into_iter().chain(own).chain([last]).collect()
    }

    /// `end` is when the first transaction after the window began.
    fn settle(&mut self, end: u32) -> Option<()> {
        let entries = self.entries(end);
        let order = serial_order(Compact { entries: &entries, names: self.names }, self.options)?;
        let margin = self.window.keys().nth_back(self.window.len() / MARGIN_PARTS).filter(|_| end != NEVER);
        let unfinished = self.window.values().find(|outline| (end..NEVER).contains(&outline.ret));
        let cut = margin.copied().into_iter().chain(unfinished.map(|outline| outline.call)).min().unwrap_or(NEVER);

        let own = order.into_iter().filter(|&txn| txn > 0 && txn as usize + 1 < entries.len());
        let calls = own.map(|txn| &entries[txn as usize]).map(|entry| (entry.call, entry.is_ok().then_some(entry.ret)));
        let calls = calls.collect_vec();
        let settled = calls.iter().take_while(|(call, ret)| ret.unwrap_or(*call) < cut).count();
        for (call, _) in &calls[..settled] {
            let outline = self.window.remove(call)?;
            self.apply(outline)?;
        }
        let seen: HashSet<u32> = calls[settled..].iter().map(|&(call, _)| call).collect();
        let is_unseen = |call: &u32, outline: &mut Outline| outline.ret == NEVER && !seen.contains(call);
        for (call, outline) in self.window.extract_if(..cut, is_unseen) {
            for (key, step) in &outline.steps {
                if let Step::Write(value) = step {
                    self.parked_writers.insert((*key, value.clone()), call);
                }
            }
            self.parked.insert(call, outline);
        }
        Some(())
    }

    /// Returns `None` unless the transaction can come next, and its reads then find what they did.
    fn apply(&mut self, Outline { call, ret, steps }: Outline) -> Option<()> {
        self.latest_call = self.latest_call.max(call);
        (ret > self.latest_call).then_some(())?;
        let is_foreign = |(key, step): &(u32, Step)| match step {
            Step::Read(value) => *value != self.initial && *value == self.values[*key as usize],
            _ => false,
        };
        self.reads_anothers_write |= steps.iter().any(is_foreign);
        for (key, step) in steps {
            match step {
                Step::Write(value) => self.values[key as usize] = value,
                Step::Read(value) if value == self.values[key as usize] => {}
                Step::Read(_) | Step::Length(_) => return None,
            }
        }
        Some(())
    }
}
