//! The registers that some transactions touch, for the general search.

use super::micro_ops::MicroOp;
use super::versions::{Version, Versions};
use crate::linearizability::datatype::register::{Token, Tokens};
use crate::linearizability::search::StateMachine;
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
                true => Some(versions.with(version, at, step.value)),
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
        let mut shown: Vec<String> = self.names.iter().enumerate().take(REGISTERS_SHOWN).map(register).collect();
        shown.extend(
            (self.names.len() > REGISTERS_SHOWN).then(|| format!("{} more", self.names.len() - REGISTERS_SHOWN)),
        );
        format!("{{{}}}", shown.join(", "))
    }

    fn state_bytes(&self, _: &Version) -> usize {
        0
    }

    fn shared_bytes(&self) -> usize {
        self.versions.borrow().bytes()
    }
}
