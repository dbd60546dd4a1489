//! What a stream ends with.

use super::ledger::Ledger;
use super::overview;
use crate::history::{Names, in_order};
use crate::{Annotation, Error, History, Report};
use std::borrow::Cow;

/// The verdict on a history that was checked as it was read.
#[non_exhaustive]
pub struct Judged {
    /// The verdict.
    pub report: Report,
    /// The history in which the anomalies' witnesses lie, with the input's warnings. Unless
    /// [it is whole](Judged::is_whole), it holds no other operations and no annotations.
    pub history: History,
    /// The time that went to checking, and not to parsing.
    pub seconds: f64,
    pub(super) archive: Option<Archive>,
}

/// All of a long history, mostly on disk.
pub(super) struct Archive {
    pub ledger: Ledger,
    pub names: Names,
    pub events: u32,
}

impl Judged {
    /// Whether [`Judged::history`] holds every operation.
    pub fn is_whole(&self) -> bool {
        self.archive.is_none()
    }

    /// The annotations whose `f` is wanted.
    pub fn annotations(&self, wanted: impl Fn(&str) -> bool) -> Result<Vec<Annotation>, Error> {
        match &self.archive {
            Some(archive) => archive.ledger.spool.annotations(0, wanted),
            None => Ok(self.history.annotations.iter().filter(|note| wanted(&note.f)).cloned().collect()),
        }
    }

    /// The whole history if that is at hand. Otherwise it is the operations around the anomalies and around
    /// the events at these positions, a sample of the rest, and the annotations whose `f` is wanted.
    pub fn overview(&self, moments: &[usize], wanted: impl Fn(&str) -> bool) -> Result<Cow<'_, History>, Error> {
        let Some(archive) = &self.archive else { return Ok(Cow::Borrowed(&self.history)) };
        let entries = overview::fetch(&archive.ledger, archive.events, moments)?;
        Ok(Cow::Owned(History {
            operations: archive.names.operations(in_order(&entries)),
            annotations: self.annotations(wanted)?,
            warnings: self.history.warnings.clone(),
            ..History::default()
        }))
    }
}
