//! What a stream ends with.

use super::held::Held;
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

/// All of a long history.
pub(super) enum Archive {
    /// Mostly on disk.
    Spooled {
        ledger: Box<Ledger>,
        names: Names,
        events: u32,
    },
    Held(Held),
}

impl Judged {
    /// Whether [`Judged::history`] holds every operation.
    pub fn is_whole(&self) -> bool {
        self.archive.is_none()
    }

    /// The annotations whose `f` is wanted.
    pub fn annotations(&self, wanted: impl Fn(&str) -> bool) -> Result<Vec<Annotation>, Error> {
        let in_memory = match &self.archive {
            Some(Archive::Spooled { ledger, .. }) => return ledger.spool.annotations(0, wanted),
            Some(Archive::Held(held)) => &held.annotations,
            None => &self.history.annotations,
        };
        Ok(in_memory.iter().filter(|note| wanted(&note.f)).cloned().collect())
    }

    /// The whole history if that is at hand. Otherwise it is the operations around the anomalies and around
    /// the events at these positions, a sample of the rest, and the annotations whose `f` is wanted.
    pub fn overview(&self, moments: &[usize], wanted: impl Fn(&str) -> bool) -> Result<Cow<'_, History>, Error> {
        let operations = match &self.archive {
            Some(Archive::Spooled { ledger, names, events }) => {
                names.operations(in_order(&overview::fetch(ledger, *events, moments)?))
            }
            Some(Archive::Held(held)) => held.overview(moments),
            None => return Ok(Cow::Borrowed(&self.history)),
        };
        Ok(Cow::Owned(History {
            operations,
            annotations: self.annotations(wanted)?,
            warnings: self.history.warnings.clone(),
            ..History::default()
        }))
    }
}
