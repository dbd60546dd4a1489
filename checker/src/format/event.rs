//! The limits on one event, and what every format does with one that is cut short.

use crate::history::{Builder, Error, Event};

pub(super) const EVENT_BYTES: usize = 16 << 20;
/// Values may nest as deep as serde_json allows.
pub(super) const NESTING: usize = 128;

pub(super) enum Problem {
    Unfinished,
    Malformed(String),
}

/// One form at the start of a text.
pub(super) struct Parsed<'a> {
    /// This is `None` if the event is commented out.
    pub event: Option<Event<'a>>,
    pub bytes: usize,
}

/// How much of the input a text is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extent {
    /// More input follows, and this text ends with a line or with a `}`.
    Part,
    /// The text is all that is left.
    Rest,
}

pub(super) fn newlines(bytes: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', bytes).count()
}

/// An event that the input ends in the middle of. A crash cuts only the last line: if more lines
/// or events follow its start, a missing bracket or quote has swallowed them.
pub(super) fn unfinished(rest: &str, line: usize, builder: &mut Builder) -> Result<(), Error> {
    if rest.trim_end().contains('\n') || rest.matches(":process ").chain(rest.matches("\"process\"")).nth(1).is_some() {
        return Err(Error::at(line, "the event that starts here never ends"));
    }
    builder.note_gap(format!("line {line}: the last line is cut short, and was left out"));
    Ok(())
}

pub(super) fn too_large() -> String {
    format!("the event is over the limit of {} MiB", EVENT_BYTES >> 20)
}
