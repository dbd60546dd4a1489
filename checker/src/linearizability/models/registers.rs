//! The registers that some transactions touch, for the general search.

use super::micro_ops::MicroOp;
use crate::linearizability::datatype::{Token, Tokens};
use crate::linearizability::search::StateMachine;
use foldhash::HashMap;
use itertools::Itertools;
use std::cell::RefCell;

/// An explanation names no more than this many.
const REGISTERS_SHOWN: usize = 8;

pub(super) struct Registers<'a> {
    /// These are sorted.
    names: Vec<Token>,
    versions: RefCell<Versions>,
    initial: Version,
    tokens: &'a Tokens<'a>,
}

impl<'a> Registers<'a> {
    pub fn new(mut names: Vec<Token>, initial: impl Fn(Token) -> Token, tokens: &'a Tokens<'a>) -> Registers<'a> {
        names.sort_unstable();
        names.dedup();
        let (versions, initial) = Versions::new(&Vec::from_iter(names.iter().copied().map(initial)));
        Registers { names, versions: RefCell::new(versions), initial, tokens }
    }
}

impl StateMachine<&[MicroOp]> for Registers<'_> {
    type State = Version;

    fn initial(&self) -> Version {
        self.initial
    }

    fn step(&self, &before: &Version, steps: &&[MicroOp]) -> impl IntoIterator<Item = Version> {
        let versions = &mut *self.versions.borrow_mut();
        steps.iter().try_fold(before, |version, step| {
            let at = self.names.binary_search(&step.register).expect("every register is listed");
            match step.writes {
                true => Some(versions.replace(version, versions.height, at, step.value)),
                false => (versions.get(version, at) == step.value).then_some(version),
            }
        })
    }

    fn is_read_only(&self, steps: &&[MicroOp]) -> bool {
        steps.iter().all(|step| !step.writes)
    }

    fn interchangeable(&self, one: &&[MicroOp], other: &&[MicroOp]) -> bool {
        one == other
    }

    fn conflicts(&self, one: &&[MicroOp], other: &&[MicroOp]) -> bool {
        let clashes =
            |ours: &MicroOp, theirs: &MicroOp| ours.register == theirs.register && (ours.writes || theirs.writes);
        one.iter().any(|ours| other.iter().any(|theirs| clashes(ours, theirs)))
    }

    fn show(&self, &version: &Version) -> String {
        let versions = self.versions.borrow();
        let register =
            |(at, &name)| format!("{}: {}", self.tokens.show(name), self.tokens.show(versions.get(version, at)));
        let more = (self.names.len() > REGISTERS_SHOWN).then(|| format!("{} more", self.names.len() - REGISTERS_SHOWN));
        format!("{{{}}}", self.names.iter().enumerate().take(REGISTERS_SHOWN).map(register).chain(more).join(", "))
    }

    fn state_bytes(&self, _: &Version) -> usize {
        0
    }

    fn shared_bytes(&self) -> usize {
        let versions = self.versions.borrow();
        8 * versions.children.capacity() + 13 * versions.known.capacity()
    }
}

/// A tree, or at the lowest level an element.
pub(super) type Version = u32;

/// Versions of an array that share all that they have in common. A search holds a version for each
/// step, and copying every register each time would take quadratic time and memory.
///
/// A version is a binary tree, and equal trees are stored once, so equal versions have equal numbers.
#[derive(Default)]
struct Versions {
    height: u32,
    children: Vec<[Version; 2]>,
    known: HashMap<[Version; 2], Version>,
}

impl Versions {
    /// Returns a new store, and the version in it that holds `elements`.
    pub fn new(elements: &[u32]) -> (Versions, Version) {
        let mut versions = Versions::default();
        let mut level = elements.to_vec();
        level.resize(elements.len().next_power_of_two(), 0);
        while level.len() > 1 {
            level = level.as_chunks().0.iter().map(|&pair| versions.join(pair)).collect();
            versions.height += 1;
        }
        (versions, level[0])
    }

    fn join(&mut self, children: [Version; 2]) -> Version {
        *self.known.entry(children).or_insert_with(|| {
            self.children.push(children);
            self.children.len() as Version - 1
        })
    }

    pub fn get(&self, version: Version, at: usize) -> u32 {
        (0..self.height).rev().fold(version, |tree, level| self.children[tree as usize][at >> level & 1])
    }

    fn replace(&mut self, tree: Version, height: u32, at: usize, element: u32) -> Version {
        let Some(level) = height.checked_sub(1) else { return element };
        let mut children = self.children[tree as usize];
        let side = at >> level & 1;
        children[side] = self.replace(children[side], level, at, element);
        self.join(children)
    }
}
