//! Deals a history's entries out among parts that can be judged alone, such as its keys.

use super::file::Spool;
use super::sequence::{Blocks, Sequence};
use crate::history::{Compact, Entry, Names, Result};
use std::borrow::Cow;

#[derive(Default)]
struct Part {
    blocks: Blocks,
    held: Vec<Entry>,
}

pub(crate) struct Parts<'h> {
    names: &'h Names,
    spool: Option<Spool>,
    parts: Vec<Part>,
    held_weight: usize,
    /// The spool has refused a block.
    is_full: bool,
}

impl<'h> Parts<'h> {
    pub fn of(whole: Sequence<'h>) -> Parts<'h> {
        Parts { names: whole.held.names, spool: whole.new_spool(), parts: Vec::new(), held_weight: 0, is_full: false }
    }

    /// Each part's entries must come in order. What the disk does not take stays in memory.
    pub fn push(&mut self, part: usize, entry: Entry) {
        self.parts.resize_with(self.parts.len().max(part + 1), Part::default);
        self.held_weight += entry.weight();
        self.parts[part].held.push(entry);
        if let Some(spool) = self.spool.as_ref().filter(|spool| self.held_weight > spool.room() && !self.is_full) {
            let spool_part = |Part { blocks, held }: &mut Part| {
                blocks.add(spool, 0, &Vec::from_iter(&*held)).map(|()| *held = Vec::new())
            };
            self.is_full = self.parts.iter_mut().filter(|part| !part.held.is_empty()).try_for_each(spool_part).is_err();
            self.held_weight = 0;
        }
    }

    /// Gives each part with its number. One that fits in memory is fetched there first.
    pub fn each(self, mut judge: impl FnMut(usize, Sequence) -> Result<()>) -> Result<()> {
        for (number, Part { blocks, held }) in self.parts.into_iter().enumerate() {
            let held = Compact { entries: &held, names: self.names };
            let part = Sequence { held, spooled: self.spool.as_ref().map(|spool| (spool, &blocks)) };
            if part.spooled.is_some() && part.parts_needed() <= 1 {
                let entries: Vec<Entry> = part.iter().map(Cow::into_owned).collect();
                judge(number, Compact { entries: &entries, ..held }.into())?;
            } else {
                judge(number, part)?;
            }
        }
        Ok(())
    }
}
