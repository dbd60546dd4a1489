//! What a stream ends with.

use super::by_key::ByKey;
use super::in_memory::InMemory;
use super::overview;
use crate::history::{Annotation, Error, History, Names, in_order};
use crate::report::Report;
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

/// Where all of a long history is kept.
pub(super) enum Archive {
    /// It is mostly on disk.
    Spooled { by_key: Box<ByKey>, names: Names, events: u32 },
    /// It is in memory, in compact form.
    InMemory(InMemory),
}

impl Judged {
    /// Whether [`Judged::history`] holds every operation.
    pub fn is_whole(&self) -> bool {
        self.archive.is_none()
    }

    /// The annotations whose `f` is wanted.
    pub fn annotations(&self, wanted: impl Fn(&str) -> bool) -> Result<Vec<Annotation>, Error> {
        let all = match &self.archive {
            Some(Archive::Spooled { by_key, .. }) => return by_key.spool.annotations(0, wanted),
            Some(Archive::InMemory(in_memory)) => &in_memory.annotations,
            None => &self.history.annotations,
        };
        Ok(all.iter().filter(|note| wanted(&note.f)).cloned().collect())
    }

    /// The whole history if that is at hand. Otherwise it is the operations around the anomalies and around
    /// the events at these positions, a sample of the rest, and the annotations whose `f` is wanted.
    pub fn overview(&self, moments: &[usize], wanted: impl Fn(&str) -> bool) -> Result<Cow<'_, History>, Error> {
        let operations = match &self.archive {
            Some(Archive::Spooled { by_key, names, events }) => {
                names.operations(in_order(&overview::fetch(by_key, *events, moments)?))
            }
            Some(Archive::InMemory(in_memory)) => in_memory.overview(moments),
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
