//! The limits on one event, and what every format does with one that is cut short.

use crate::history::{Builder, Error, Event, Result};

pub(super) const EVENT_BYTES: usize = 16 << 20;
/// Values may nest as deep as serde_json allows.
pub(super) const NESTING: usize = 128;

pub(super) enum Problem {
    Unfinished,
    Malformed(String),
}

/// The event at the start of a text, unless it is commented out, and its length in bytes.
pub(super) type Parsed<'a> = Result<(Option<Event<'a>>, usize), Problem>;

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
pub(super) fn unfinished(rest: &str, builder: &mut Builder) -> Result<()> {
    let line = builder.line;
    if rest.trim_end().contains('\n') || rest.matches(":process ").chain(rest.matches("\"process\"")).nth(1).is_some() {
        return Err(Error::at(line, "the event that starts here never ends"));
    }
    builder.note_gap(format!("line {line}: the last line is cut short, and was left out"));
    Ok(())
}

pub(super) fn too_large() -> String {
    format!("the event is over the limit of {} MiB", EVENT_BYTES >> 20)
}

pub(super) fn too_deep() -> String {
    format!("values nest deeper than the limit of {NESTING}")
}
