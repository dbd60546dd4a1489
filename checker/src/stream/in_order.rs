//! Spools a history in the order of its invocations, for the checkers that take it in passes.

use crate::checkers::{check_compact, normalised};
use crate::history::{Builder, Compact, Result};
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

    /// Spools what has ended. Returns false if the history must be held whole after all, as when the disk is full.
    pub fn take(&mut self, builder: &mut Builder) -> bool {
        if self.spool.take_annotations_and_times(builder).is_err() {
            return false;
        }
        let history = Compact { entries: &builder.entries, names: &builder.names };
        let known = self.model.functions().iter().filter_map(|f| history.names.functions.find(f)).collect_vec();
        let (mut runs, mut kept) = (Vec::new(), Vec::new());
        for (position, entry) in (0..).zip(history.entries) {
            // An operation that the model lacks stays, for the check to refuse.
            match self.blocks.runs.run_for(entry.call).filter(|_| !entry.is_open() && known.contains(&entry.f)) {
                Some(run) => {
                    runs.resize_with(runs.len().max(run + 1), Vec::new);
                    runs[run].push(position);
                }
                None => kept.push(entry.call),
            }
        }
        for (run, positions) in runs.iter().enumerate() {
            let entries = positions.iter().map(|&position| history.entry(position)).collect_vec();
            let (stored, outlined) = rayon::join(
                || self.blocks.add(&self.spool, run, &entries),
                || {
                    self.outlines
                        .as_mut()
                        .map_or(Ok(true), |outlines| outlines.add(history, positions, &self.spool, run))
                },
            );
            if !stored.and(outlined).unwrap_or(false) {
                return false;
            }
        }
        builder.drop_ended(|entry| kept.binary_search(&entry.call).is_ok());
        true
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
