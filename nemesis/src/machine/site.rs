//! The terms in which faults speak of the sites of a node's program, and of holding it at one.

use super::disk::Keeps;
use serde::{Deserialize, Serialize};
use std::fmt;

/// On which side of a call its thread is held.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, derive_more::Display)]
#[serde(rename_all = "lowercase")]
pub enum Moment {
    /// The call has not been made.
    #[default]
    #[display("before")]
    Before,
    /// The call has been made, and the program has not seen its result.
    #[display("after")]
    After,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Verb {
    Write,
    Sync,
    Truncate,
    Allocate,
    Map,
    Create,
    Mkdir,
    Link,
    Rename,
    Unlink,
    Log,
}

impl Verb {
    /// Whether it can take away what a recovery would have needed.
    pub fn destroys(self) -> bool {
        matches!(self, Verb::Truncate | Verb::Rename | Verb::Unlink)
    }
}

/// What a call does, and to which path. For a line of the log, the subject is the line.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Operation {
    pub verb: Verb,
    pub subject: String,
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", format!("{:?}", self.verb).to_lowercase(), self.subject)
    }
}

/// A masked operation, with the file operation before it on its thread. A line of the log has none before it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Site {
    pub operation: Operation,
    pub previous: Option<Operation>,
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.previous {
            Some(previous) => write!(f, "{} after {previous}", self.operation),
            None if self.operation.verb == Verb::Log => self.operation.fmt(f),
            None => write!(f, "{} first", self.operation),
        }
    }
}

/// What a node has done at one site since it was last asked.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Visits {
    pub count: u64,
    /// Whether one of them came right after the operation before it.
    pub is_prompt: bool,
}

/// Which visits a trap waits for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Place {
    Site(Site),
    /// This operation, whatever came before it.
    Operation(Operation),
    /// The name of either of those, in which `*` stands for any text. It may also be given unmasked.
    Pattern(String),
    /// A site that the node has never reached, just after an operation that destroys. That is before the thread's next
    /// call, or after the operation itself if it stands alone on its thread, as in a pool.
    New,
}

/// One way in which a trap can spring.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Trigger {
    pub place: Place,
    pub moment: Moment,
    /// Which visit springs it, counted from 1.
    pub visit: u32,
    /// Only a visit at which a power cut could tear a write counts.
    pub needs_tear: bool,
}

/// A thread that is held at a site. Meanwhile the node's other threads can change no file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Catch {
    pub site: Site,
    pub trigger: Trigger,
    /// The outcomes of a power cut that differ now, the most telling first. Empty if the drive keeps no record.
    pub outcomes: Vec<Keeps>,
}

impl Catch {
    /// Such as "after `unlink snapshot`, before `rename snapshot.tmp`".
    pub fn words(&self) -> String {
        let Site { operation, previous } = &self.site;
        match (self.trigger.moment, previous) {
            (Moment::Before, Some(previous)) => format!("after `{previous}`, before `{operation}`"),
            (moment, _) => format!("{moment} `{operation}`"),
        }
    }
}
