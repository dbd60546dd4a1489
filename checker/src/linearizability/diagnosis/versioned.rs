//! What a diagnosis asks of an operation, and of the history around it.

use crate::history::{History, NEVER};
use crate::linearizability::datatype::kv::KvOp;
use crate::linearizability::datatype::register::RegisterOp;
use crate::linearizability::subhistory::{Describe, Subhistory, Timed};
use foldhash::HashSet;

/// An operation on a value that shows which writes made it. The defaults suit a value that cannot be appended to.
pub(crate) trait Versioned: Copy {
    fn is_observer(self) -> bool;
    fn is_write(self) -> bool;
    /// Whether it sets the whole value, whatever that was.
    fn is_overwrite(self) -> bool;
    /// Whether the value that it found starts with what `write` wrote.
    fn starts_with(self, write: Self) -> bool;

    fn is_delete(self) -> bool {
        false
    }

    fn is_append(self) -> bool {
        false
    }

    /// Whether the value that it found can be what `write` left, with any appends on top.
    fn can_start_from(self, write: Self) -> bool {
        self.starts_with(write)
    }

    /// Whether the value that it found is what `write` wrote, and no more.
    fn finds_just(self, write: Self) -> bool {
        self.starts_with(write)
    }

    /// Whether what `write` wrote is anywhere in the value that it found.
    fn shows(self, write: Self) -> bool {
        self.starts_with(write)
    }

    /// Whether it leaves nothing of the value before it.
    fn replaces(self) -> bool {
        self.is_write() && !self.is_append()
    }
}

impl Versioned for RegisterOp {
    fn is_observer(self) -> bool {
        self.observes().is_some()
    }

    fn is_write(self) -> bool {
        self.writes().is_some()
    }

    fn is_overwrite(self) -> bool {
        matches!(self, RegisterOp::Write(_))
    }

    fn starts_with(self, write: Self) -> bool {
        self.is_observer() && self.observes() == write.writes()
    }
}

impl Versioned for KvOp<'_> {
    fn is_observer(self) -> bool {
        self.observes().is_some()
    }

    fn is_write(self) -> bool {
        self.writes().is_some()
    }

    fn is_overwrite(self) -> bool {
        matches!(self, KvOp::Put(_))
    }

    fn is_delete(self) -> bool {
        self == KvOp::DELETE
    }

    fn is_append(self) -> bool {
        matches!(self, KvOp::Append(_))
    }

    fn can_start_from(self, write: Self) -> bool {
        write.replaces() && self.observes().zip(write.writes()).is_some_and(|(seen, value)| seen.starts_with(value))
    }

    fn starts_with(self, write: Self) -> bool {
        match self.observes().zip(write.writes()) {
            Some((seen, "")) => seen.is_empty(),
            Some((seen, value)) => seen.starts_with(value),
            None => false,
        }
    }

    fn finds_just(self, write: Self) -> bool {
        self.is_observer() && self.observes() == write.writes()
    }

    fn shows(self, write: Self) -> bool {
        let appended = |seen: &str| matches!(write, KvOp::Append(value) if has_element(seen, value));
        self.starts_with(write) || self.observes().is_some_and(appended)
    }
}

/// `"19;"` does not hold `"9;"`, but where nothing ends an element, `"19"` may hold `"9"`.
fn has_element(text: &str, element: &str) -> bool {
    let is_digit = |letter: char| letter.is_ascii_digit();
    let is_delimited_number = element.starts_with(is_digit) && !element.ends_with(is_digit);
    text.match_indices(element).any(|(at, _)| !is_delimited_number || !text[..at].ends_with(is_digit))
}

/// Bounds the work on a long chain of `cas`, each link of which takes a pass over the key.
const LONGEST_CHAIN: usize = 200;
/// Where values repeat, a value's last few writes stand for all.
const MOST_ORIGINS: usize = 2;

/// An observer, with what its value came from, and theirs.
pub(super) fn with_its_writes<T: Versioned>(key: &Subhistory<T>, observer: &Timed<T>) -> Vec<(u32, bool)> {
    let mut kept = HashSet::from_iter([observer.id]);
    let mut observers = vec![observer];
    for _ in 0..LONGEST_CHAIN {
        let Some(op) = observers.pop() else { break };
        let sources = key.ops.iter().rev().filter(|write| write.call < op.ret && op.op.shows(write.op));
        let (appends, origins): (Vec<&Timed<T>>, Vec<_>) = sources.partition(|write| write.op.is_append());
        for write in appends.into_iter().chain(origins.into_iter().take(MOST_ORIGINS)) {
            if kept.insert(write.id) && write.op.is_observer() {
                observers.push(write);
            }
        }
    }
    kept.into_iter().map(|id| (id, true)).collect()
}

/// The `f` of an annotation which says that a write was sent again.
pub(crate) const RESEND: &str = "resend";

/// Operations are named by their position in the history, and moments as in `Timed`.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub history: &'a History,
    pub describe: Describe<'a>,
}

impl Context<'_> {
    /// When its client was told that it had failed, or gave up on it.
    pub(super) fn ended(&self, id: u32) -> u32 {
        self.history.operations.get(id as usize).map_or(NEVER, |op| op.ret)
    }

    /// Says why a write may have been sent again between two moments, given when its value had certainly been replaced.
    pub(super) fn retry_reason<T>(
        &self,
        write: &Timed<T>,
        after: u32,
        replaced_by: u32,
        before: u32,
    ) -> Option<&'static str> {
        if self.was_resent(write.id, after, before) {
            Some("It had been sent again in between.")
        } else if !write.is_ok() {
            Some("Its outcome was unknown, so it may have been retried; or else that read is stale.")
        } else {
            (write.ret > replaced_by).then_some("Its client had no answer yet, so it was probably retried.")
        }
    }

    /// Whether an annotation between the two moments says that it was sent again.
    pub(super) fn was_resent(&self, id: u32, after: u32, before: u32) -> bool {
        let index = self.history.operations[id as usize].index;
        let notes = &self.history.annotations;
        let later = &notes[notes.partition_point(|note| note.position < after as usize)..];
        later
            .iter()
            .take_while(|note| note.position < before as usize)
            .any(|note| note.f == RESEND && note.value["of"] == index)
    }
}
