//! Which writes can have made the value that a read found.

use super::steps::{Id, Steps};
use crate::options::{Budget, Exhausted};
use foldhash::{HashMap, HashSet};
use std::collections::BTreeSet;

/// The writes that made a value: one that set all of it, or the initial value, and then any appends.
pub(super) type Chain = Vec<Id>;

/// Cutting a value into appends that repeat can take exponential time. This many tries are spent on each byte.
const TRIES_PER_BYTE: usize = 200;

/// One key's overwrites, or its appends.
#[derive(Default)]
struct Pieces<'a> {
    /// Each list is in the order of the invocations.
    by_text: HashMap<&'a str, Vec<Id>>,
    /// The lengths that the texts have, the longest first.
    lengths: Vec<usize>,
}

/// How far the writes that could stand at one place in a value have been tried.
#[derive(Default)]
struct Cursor {
    offset: usize,
    length: usize,
    tried: usize,
}

pub(super) struct Sources<'a> {
    steps: &'a Steps<'a>,
    /// For each key, its overwrites and its appends.
    pieces: Vec<[Pieces<'a>; 2]>,
    /// The choice that real time makes likeliest.
    pub likeliest: Choice,
    /// The reads that may have more than one chain, in order.
    pub ambiguous: Vec<Id>,
}

/// A chain for each step that finds a value. It is empty if there can be none, and `None` if it is left open.
#[derive(Clone)]
pub(super) struct Choice(pub Vec<Option<Chain>>);

impl<'a> Sources<'a> {
    pub fn new(steps: &'a Steps<'a>, budget: &Budget) -> Result<Sources<'a>, Exhausted> {
        let mut pieces: Vec<[Pieces; 2]> = (0..steps.keys()).map(|_| Default::default()).collect();
        for (key, [overwrites, _]) in pieces.iter_mut().enumerate() {
            overwrites.by_text.insert(&steps.accesses.initial, vec![steps.initial(key)]);
        }
        for (id, step) in steps.iter() {
            let Some(text) = step.writes else { continue };
            pieces[step.key][usize::from(step.appends)].by_text.entry(text).or_default().push(id);
        }
        for Pieces { by_text, lengths } in pieces.iter_mut().flatten() {
            lengths.extend(BTreeSet::from_iter(by_text.keys().map(|text| text.len())).into_iter().rev());
        }
        let mut sources = Sources { steps, pieces, likeliest: Choice(vec![None; steps.len()]), ambiguous: Vec::new() };
        for (id, _) in steps.iter().filter(|(_, step)| step.finds.is_some()) {
            budget.check_time()?;
            let (chains, is_all) = sources.chains(id, 2);
            sources.ambiguous.extend((!is_all).then_some(id));
            sources.likeliest.0[id as usize] = chains.into_iter().next().or(is_all.then(Vec::new));
        }
        Ok(sources)
    }

    /// The choice that leaves the ambiguous reads out. What it breaks, every choice breaks.
    pub fn certain(&self) -> Choice {
        let mut choice = self.likeliest.clone();
        self.ambiguous.iter().for_each(|&read| choice.0[read as usize] = None);
        choice
    }

    /// Up to `most` chains, the likeliest first, and whether there are certainly no more.
    pub fn chains(&self, read: Id, most: usize) -> (Vec<Chain>, bool) {
        let text = self.steps.get(read).finds.unwrap_or_default();
        let (mut chains, mut chain, mut used) = (Vec::new(), Chain::new(), HashSet::default());
        let mut cursors = vec![Cursor::default()];
        for _ in 0..TRIES_PER_BYTE * (text.len() + most) {
            let Some(cursor) = cursors.last_mut() else { return (chains, true) };
            let Some((write, end)) = self.next_piece(read, text, cursor, !chain.is_empty()) else {
                cursors.pop();
                chain.pop().map(|write| used.remove(&write));
                continue;
            };
            if write == read || used.contains(&write) {
                continue;
            }
            if end < text.len() {
                used.insert(write);
                chain.push(write);
                cursors.push(Cursor { offset: end, ..Cursor::default() });
                continue;
            }
            chains.push([&chain[..], &[write]].concat());
            if chains.len() == most {
                break;
            }
        }
        (chains, false)
    }

    /// The next write whose text stands at the cursor, and where that text ends. Those that began before the read
    /// ended come first, from the latest back.
    fn next_piece(&self, read: Id, text: &str, cursor: &mut Cursor, is_append: bool) -> Option<(Id, usize)> {
        let (steps, read) = (self.steps, self.steps.get(read));
        let (pieces, has_appends) = (&self.pieces[read.key], !self.pieces[read.key][1].lengths.is_empty());
        let Pieces { by_text, lengths } = &pieces[usize::from(is_append)];
        let lengths = if has_appends { &lengths[..] } else { &[text.len()] };
        loop {
            let end = cursor.offset + lengths.get(cursor.length)?;
            let writes =
                text.get(cursor.offset..end).and_then(|piece| by_text.get(piece)).map_or(&[][..], Vec::as_slice);
            if cursor.tried < writes.len() {
                let has_begun = |&write: &Id| steps.is_initial(write) || steps.get(write).op.call < read.acknowledged();
                let place = writes.partition_point(has_begun).checked_sub(cursor.tried + 1).unwrap_or(cursor.tried);
                cursor.tried += 1;
                return Some((writes[place], end));
            }
            (cursor.length, cursor.tried) = (cursor.length + 1, 0);
        }
    }
}

/// What a choice makes of a history. A step of unknown outcome has happened only if a read that happened shows it.
pub(super) struct Execution<'a> {
    pub steps: &'a Steps<'a>,
    choice: &'a Choice,
    /// For each step of unknown outcome, the read that shows it.
    shown_by: HashMap<Id, Id>,
}

impl<'a> Execution<'a> {
    pub fn new(steps: &'a Steps<'a>, choice: &'a Choice) -> Execution<'a> {
        let mut shown_by = HashMap::default();
        let mut reads: Vec<Id> = steps.iter().filter(|(_, step)| step.is_ok()).map(|(id, _)| id).collect();
        while let Some(read) = reads.pop() {
            for &write in choice.0[read as usize].iter().flatten() {
                if !steps.is_initial(write) && !steps.get(write).is_ok() && !shown_by.contains_key(&write) {
                    shown_by.insert(write, read);
                    reads.push(write);
                }
            }
        }
        Execution { steps, choice, shown_by }
    }

    pub fn has_happened(&self, id: Id) -> bool {
        self.steps.get(id).is_ok() || self.shown_by.contains_key(&id)
    }

    /// The chain of a step that has happened, if it finds a value.
    pub fn chain(&self, id: Id) -> Option<&'a [Id]> {
        self.choice.0[id as usize].as_deref().filter(|_| self.has_happened(id))
    }

    pub fn reads(&self) -> impl Iterator<Item = (Id, &'a [Id])> {
        self.steps.iter().filter_map(|(id, _)| Some((id, self.chain(id)?)))
    }

    /// These steps, with the writes that they found and the reads that show them to have happened.
    pub fn with_support(&self, ids: impl IntoIterator<Item = Id>) -> BTreeSet<Id> {
        let (mut all, mut waiting) = (BTreeSet::new(), Vec::from_iter(ids));
        while let Some(id) = waiting.pop() {
            if !self.steps.is_initial(id) && all.insert(id) {
                waiting.extend(self.choice.0[id as usize].iter().flatten().chain(self.shown_by.get(&id)));
            }
        }
        all
    }
}
