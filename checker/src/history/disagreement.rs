//! Finds where a file's times and the order of its lines say different things of which operation came first.
//!
//! Either may be the wrong one. Lines are wrong in logs that were joined or buffered, and times are wrong where
//! clients have clocks of their own. In Jepsen's older histories both are right and still differ a little, since
//! a thread takes the time and logs its event in two steps.

use super::error::Error;
use super::time::Time;

/// An event's time and line.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
pub(super) struct Stamp {
    pub time: Time,
    pub line: usize,
}

/// The latest times among some operations that succeeded.
#[derive(Clone, Copy, Default)]
pub(super) struct Latest {
    began: Option<Stamp>,
    ended: Option<Stamp>,
}

/// The line of an event whose time is earlier than that of an event above it, and the line of that one.
type Inversion = (usize, usize);

/// Records an inversion if `stamp` is earlier than `above`, unless one has been recorded already.
#[inline]
fn note(first: &mut Option<Inversion>, stamp: Stamp, above: Option<Stamp>) {
    if let Some(above) = above.filter(|above| stamp.time < above.time) {
        first.get_or_insert((stamp.line, above.line));
    }
}

/// Holds each client's event against those above it.
#[derive(Clone, Default)]
pub(super) struct Comparison {
    succeeded: Latest,
    latest_invocation: Option<Stamp>,
    /// The lines order two operations, and the times do not order them so.
    only_lines: Option<Inversion>,
    /// The times order two operations, and the lines do not order them so.
    only_times: Option<Inversion>,
    /// They order two operations in opposite ways, which a late line alone does not.
    opposite: Option<Inversion>,
    /// The line of the last client's event, if that was an invocation.
    just_invoked: Option<usize>,
    /// Some operation has another's event between its two.
    lines_overlap: bool,
}

impl Comparison {
    /// Gives what the operation's completion is to be held against.
    #[inline]
    pub fn invoke(&mut self, time: Option<Time>, line: usize) -> Latest {
        self.just_invoked = Some(line);
        if let Some(stamp) = time.map(|time| Stamp { time, line }) {
            note(&mut self.only_lines, stamp, self.succeeded.ended);
            self.latest_invocation = self.latest_invocation.max(Some(stamp));
        }
        self.succeeded
    }

    /// Notes the completion, of any type, of the operation that was invoked on a line.
    #[inline]
    pub fn complete(&mut self, invoked_on: usize) {
        self.lines_overlap |= self.just_invoked.take() != Some(invoked_on);
    }

    /// Only a success has an end that orders anything. Where one of its events lacks a time, the other stands in.
    #[inline]
    pub fn succeed(&mut self, began: Option<Stamp>, ended: Option<Stamp>, before: Latest) {
        let Some((first, last)) = began.or(ended).zip(ended.or(began)) else { return };
        note(&mut self.only_lines, first, before.ended);
        note(&mut self.only_times, last, if ended.is_some() { self.latest_invocation } else { before.began });
        note(&mut self.only_times, last, before.began);
        note(&mut self.opposite, last, before.began);
        self.succeeded.began = self.succeeded.began.max(Some(first));
        self.succeeded.ended = self.succeeded.ended.max(Some(last));
    }

    pub fn disagreement(&self) -> Option<Disagreement> {
        let (line, above) = self.opposite.or(self.only_times).or(self.only_lines)?;
        Some(Disagreement {
            line,
            above,
            is_opposite: self.opposite.is_some(),
            times_add_no_order: self.only_times.is_none(),
            is_written_in_pairs: !self.lines_overlap && self.only_times.is_none(),
        })
    }
}

/// How the times and the lines of a file differ.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Disagreement {
    line: usize,
    above: usize,
    /// Some two operations are in opposite orders, so the lines or the times are plainly wrong.
    pub is_opposite: bool,
    /// The times allow every order that the lines do. What is valid by the lines is then valid.
    pub times_add_no_order: bool,
    /// Each invocation stands right above its completion, and the times only show that some operations overlapped.
    /// That is the file of a recorder which writes both lines when an operation completes.
    pub is_written_in_pairs: bool,
}

impl Disagreement {
    /// `why` says why the difference cannot be passed over.
    pub fn input_error(&self, why: &str) -> Error {
        let reason = format!(
            "the time here is earlier than that on line {}, so the times and the order of the lines disagree, as in \
             logs that were joined or buffered; {why}. Check with --order time if all the times come from one clock, \
             or with --order file if the lines were written as the events happened",
            self.above
        );
        Error::at(self.line, reason)
    }
}
