//! Spools a history in the order of its invocations, for the checkers that take it in passes.

use crate::checkers::{check_compact, normalised};
use crate::history::{Builder, Compact, Entry, Names, Result};
use crate::options::{Builtin, Family, NilReads, Options};
use crate::report::Report;
use crate::spool::{Blocks, Sequence, Spool};
use crate::transactions::{self, Outlines};
use itertools::Itertools;
use std::borrow::Cow;
use std::path::PathBuf;

pub(super) struct InOrder {
    model: Builtin,
    pub spool: Spool,
    blocks: Blocks,
    /// Only transactions have them.
    outlines: Option<Outlines>,
}

/// Entries that have left the builder.
pub(super) struct Ended {
    entries: Vec<Entry>,
    /// Only the functions have names here.
    names: Names,
    /// The positions of the entries that go to each run. The rest are copies of those that stay in the builder.
    runs: Vec<Vec<u32>>,
}

impl InOrder {
    /// Returns `None` for a model that needs the whole history in memory.
    pub fn new(model: Builtin, folder: PathBuf, room: usize) -> Option<InOrder> {
        let outlines = Outlines::of(model);
        let takes_passes = outlines.is_some() || matches!(model.family(), Family::Collections | Family::Logs);
        let spool = Spool::new(folder, room);
        takes_passes.then(|| InOrder { model, spool, blocks: Blocks::default(), outlines })
    }

    /// Transactions that are not strictly serializable from the start would only have to be fetched back.
    pub fn is_promising(&self, builder: &Builder, options: &Options) -> bool {
        let may_hold = |options| !transactions::rules_out_proof(self.sequence(builder).held, self.model, &options);
        self.outlines.is_none() || normalised(options).is_ok_and(may_hold)
    }

    pub fn sequence<'h>(&'h self, builder: &'h Builder) -> Sequence<'h> {
        let held = Compact { entries: &builder.entries, names: &builder.names };
        Sequence { held, spooled: Some((&self.spool, &self.blocks)) }
    }

    /// Takes what has ended out of the builder, which can then go on reading while [`InOrder::put`] spools that.
    /// Returns `None` if the history must be held whole after all, as when the disk is full.
    pub fn take(&mut self, builder: &mut Builder) -> Option<Ended> {
        builder.compact()?;
        self.spool.take_annotations_and_times(builder).ok()?;
        let names = Names { functions: builder.names.functions.clone(), ..Names::default() };
        let known = self.model.functions().iter().filter_map(|f| names.functions.find(f)).collect_vec();
        let entries = std::mem::take(&mut builder.entries);
        let (mut runs, mut kept) = (Vec::new(), Vec::with_capacity(entries.len()));
        for (position, entry) in (0..).zip(&entries) {
            // An operation that the model lacks stays, for the check to refuse.
            match self.blocks.runs.run_for(entry.call).filter(|_| !entry.is_open() && known.contains(&entry.f)) {
                Some(run) => {
                    runs.resize_with(runs.len().max(run + 1), Vec::new);
                    runs[run].push(position);
                }
                None => kept.push(entry.clone()),
            }
        }
        kept.iter_mut().for_each(Entry::unshare);
        builder.put_back(kept);
        Some(Ended { entries, names, runs })
    }

    /// Gives the entries back if the history must be held whole after all.
    pub fn put(&mut self, Ended { entries, names, runs }: Ended) -> Result<(), Vec<Entry>> {
        let history = Compact { entries: &entries, names: &names };
        let put_run = |(run, positions): (usize, &Vec<u32>)| {
            let entries = positions.iter().map(|&position| history.entry(position)).collect_vec();
            let outline = |outlines: &mut Outlines| outlines.add(history, positions, &self.spool, run);
            let (outlined, stored) = rayon::join(
                || self.outlines.as_mut().map_or(Ok(true), outline),
                || self.blocks.add(&self.spool, run, &entries),
            );
            stored.and(outlined).unwrap_or(false)
        };
        let all = || runs.iter().flatten().map(|&position| history.entry(position).clone()).collect();
        runs.iter().enumerate().all(put_run).then_some(()).ok_or_else(all)
    }

    /// Returns `None` if the verdict needs the whole history in memory.
    pub fn check(&mut self, builder: &Builder, options: &Options) -> Result<Option<Report>> {
        let held = Compact { entries: &builder.entries, names: &builder.names };
        let history = Sequence { held, spooled: Some((&self.spool, &self.blocks)) };
        match &mut self.outlines {
            Some(_) if options.nil_reads == NilReads::Unknown => Ok(None),
            Some(outlines) => transactions::prove(history, outlines, &normalised(options)?),
            None => check_compact(history, self.model, options).map(Some),
        }
    }

    /// Puts back all that has been taken from the builder.
    pub fn restore(self, builder: &mut Builder) -> Result<()> {
        self.spool.restore_annotations_and_times(builder)?;
        let all = self.sequence(builder);
        let mut entries = Vec::with_capacity(all.counts().total() as usize);
        // After a failure, some may be in the builder as well.
        entries.extend(all.iter().dedup_by(|one, other| one.call == other.call).map(Cow::into_owned));
        builder.entries = Vec::new();
        builder.put_back(entries);
        Ok(())
    }
}
