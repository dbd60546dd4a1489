//! A paged list of short lists.

use super::file::Spool;
use super::paged::Paged;
use bytemuck::{CheckedBitPattern, NoUninit};
use std::ops::Range;

/// The lists are numbered from 0, and are filled one after another.
pub(crate) struct Lists<'s, T = u32> {
    items: Paged<'s, T>,
    ends: Paged<'s, usize>,
}

impl<'s, T: NoUninit + CheckedBitPattern> Lists<'s, T> {
    pub fn new(spool: Option<&'s Spool>) -> Lists<'s, T> {
        Lists { items: Paged::new(spool), ends: Paged::new(spool) }
    }

    pub fn push(&mut self, item: T) {
        self.items.push(item);
    }

    pub fn end_list(&mut self) {
        self.ends.push(self.items.len());
    }

    /// Where a list lies among the items of them all.
    #[inline]
    pub fn span(&self, list: u32) -> Range<usize> {
        list.checked_sub(1).map_or(0, |before| self.ends.get(before as usize))..self.ends.get(list as usize)
    }

    #[inline]
    pub fn item(&self, at: usize) -> T {
        self.items.get(at)
    }

    pub fn of(&self, list: u32) -> impl Iterator<Item = T> {
        self.span(list).map(|at| self.item(at))
    }

    pub fn is_empty(&self, list: u32) -> bool {
        self.span(list).is_empty()
    }
}
