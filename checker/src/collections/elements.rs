//! What was put into a set or a queue, and what is wrong with an element that comes out.

use super::findings::{Alike, Evidence, Findings};
use super::ops::{Op, in_words};
use crate::history::{Datum, IndexMap, NEVER, Result};

/// The attempts to put one value in.
#[derive(Default)]
pub(super) struct Element<'a, 'h> {
    pub attempts: Vec<&'a Op<'h>>,
    /// The first invocation among those that did not fail.
    possible_from: Option<u32>,
    /// The number of attempts that did not fail.
    pub possible_copies: usize,
}

impl<'a, 'h> Element<'a, 'h> {
    /// The attempt that was the first to succeed.
    pub fn acknowledged(&self) -> Option<&'a Op<'h>> {
        self.attempts.iter().copied().filter(|op| op.entry.is_ok()).min_by_key(|op| op.entry.ret)
    }
}

/// Elements that cannot have been there, each with the first operation that returned it.
type Returned<'a, 'h> = IndexMap<Datum, &'a Op<'h>>;

/// The elements that cannot have been there, over all their classes.
#[derive(Default)]
pub(super) struct Unexplained {
    attempts: usize,
    unexpected: Alike,
    failed: Alike,
    duplicated: Alike,
}

impl Unexplained {
    pub fn report(self, forbids_duplicates: bool, findings: &mut Findings) {
        findings.count("attempted", self.attempts);
        findings.count("unexpected", self.unexpected.count + self.failed.count);
        findings.count("duplicated", self.duplicated.count);
        let kinds = [("unexpected-element", self.unexpected), ("failed-write-seen", self.failed)];
        let duplicates = forbids_duplicates.then_some(("duplicate-elements", self.duplicated));
        for (kind, alike) in kinds.into_iter().chain(duplicates) {
            if let Some((explanation, evidence)) = alike.explained() {
                findings.blame(kind, explanation, evidence);
            }
        }
    }
}

#[derive(Default)]
pub(super) struct Elements<'a, 'h> {
    pub all: IndexMap<&'a Datum, Element<'a, 'h>>,
    /// The function that puts an element in, such as `add`.
    f: &'static str,
    unexpected: Returned<'a, 'h>,
    failed: Returned<'a, 'h>,
    duplicated: Returned<'a, 'h>,
    /// For each element, the last read that held it and how often.
    copies: Vec<(u32, usize)>,
}

impl<'a, 'h> Elements<'a, 'h> {
    pub fn of(ops: &'a [Op<'h>], f: &'static str) -> Elements<'a, 'h> {
        let mut all = IndexMap::<&Datum, Element>::default();
        for op in ops.iter().filter(|op| op.f == f) {
            let element = all.entry(op.argument()).or_default();
            element.attempts.push(op);
            element.possible_copies += usize::from(!op.entry.failed());
            element.possible_from = element.possible_from.or((!op.entry.failed()).then_some(op.entry.call));
        }
        Elements { copies: vec![(NEVER, 0); all.len()], all, f, ..Elements::default() }
    }

    /// The number of an element that `op` returned, unless it cannot have been there.
    pub fn admit(&mut self, value: Datum, op: &'a Op<'h>) -> Option<usize> {
        let unexplained = match self.all.get_full(&value) {
            Some((number, _, element)) if element.possible_from.is_some_and(|from| from < op.entry.ret) => {
                return Some(number);
            }
            Some((_, _, element)) if element.attempts[0].entry.call < op.entry.ret => &mut self.failed,
            _ => &mut self.unexpected,
        };
        unexplained.entry(value).or_insert(op);
        None
    }

    /// The numbers of the elements of a set's read, each once.
    pub fn admit_read(&mut self, read: &'a Op<'h>) -> Result<Vec<usize>> {
        let mut numbers = Vec::new();
        for value in read.elements()? {
            let Some(number) = self.admit(value, read) else { continue };
            let (last_read, copies) = &mut self.copies[number];
            if std::mem::replace(last_read, read.entry.call) != read.entry.call {
                *copies = 1;
                numbers.push(number);
                continue;
            }
            *copies += 1;
            let (&value, element) = self.all.get_index(number).expect("it was just found");
            if *copies > element.possible_copies {
                self.duplicated.entry(value.clone()).or_insert(read);
            }
        }
        Ok(numbers)
    }

    /// `order` says which of the operations that returned such elements is the one to explain.
    pub fn add_unexplained(&self, order: fn(&Op) -> u32, all: &mut Unexplained) {
        let f = self.f;
        all.attempts += self.all.values().map(|element| element.attempts.len()).sum::<usize>();
        let kinds = [
            (&mut all.unexpected, &self.unexpected, format!(", and no {f} of it had begun")),
            (&mut all.failed, &self.failed, format!(", although its {f} had failed")),
            (&mut all.duplicated, &self.duplicated, " more often than it was added".into()),
        ];
        for (alike, returned, wrong) in kinds {
            for (value, &op) in returned {
                alike.add(order(op), value, || {
                    let attempts = self.all.get(value).into_iter().flat_map(|element| element.attempts.iter().copied());
                    let evidence = Evidence::naming(attempts.clone().take(1).chain([op])).supported_by(attempts);
                    (format!("{op} returned {}{wrong}.", in_words(value)), evidence.about(value))
                });
            }
        }
    }
}
