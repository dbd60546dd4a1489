//! What a method is given for one key, and what it concludes.

use crate::history::Timed;
use crate::limits::Exhausted;
use crate::{Counts, Relation};

/// One key's operations, in the order of their invocations.
pub(crate) struct Key<T> {
    pub name: Option<String>,
    pub ops: Vec<Timed<T>>,
    /// Kept only to explain where a value came from.
    pub failed: Vec<Timed<T>>,
    pub counts: Counts,
}

impl<T> Key<T> {
    pub fn new(name: Option<String>) -> Key<T> {
        Key { name, ops: Vec::new(), failed: Vec::new(), counts: Counts::default() }
    }
}

/// What a method concludes about one key.
pub(crate) enum Finding {
    /// A linearization, as positions in the key's operations.
    Order(Vec<u32>),
    Violation(Box<Violation>),
    GaveUp(Exhausted),
    /// The history leaves out what the verdict depends on.
    Undecidable(&'static str),
}

impl Finding {
    pub fn into_order(self) -> Option<Vec<u32>> {
        if let Finding::Order(order) = self { Some(order) } else { None }
    }
}

pub(crate) const LOST_WRITE: &str = "lost-write";

/// An anomaly, with operations named by their position in the history.
#[derive(Clone, Default)]
pub(crate) struct Violation {
    pub kind: &'static str,
    pub explanation: String,
    pub culprit: u32,
    /// The final reads lack an acknowledged write.
    pub is_loss: bool,
    pub ops: Vec<u32>,
    pub cycle: Vec<(u32, u32, Relation)>,
    pub links: Vec<(u32, u32, Relation)>,
    pub states: Vec<String>,
    pub witness: Vec<(u32, bool)>,
}

/// Puts the operation at a position in the history into words.
pub(crate) type Describe<'a> = &'a (dyn Fn(u32) -> String + Sync);
