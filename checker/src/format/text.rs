//! Jepsen's text: `3 :invoke :cas [1 2]`, bare or behind a log prefix, among other log lines.

use super::edn::{Problem, Reader};
use super::{EVENT_BYTES, too_large, unfinished};
use crate::Error;
use crate::history::{Builder, Event, EventType};

fn word(text: &str) -> (&str, &str) {
    let text = text.trim_start();
    text.split_once(char::is_whitespace).unwrap_or((text, ""))
}

/// The part of a line from the process on, if it holds an event.
fn event_in(line: &str) -> Option<&str> {
    let is_event = |text: &&str| {
        let (process, rest) = word(text);
        let kind = word(rest).0.strip_prefix(':');
        let known = kind.is_some_and(|kind| EventType::named(kind).is_ok());
        (process.parse::<i64>().is_ok() && kind.is_some()) || (process.starts_with(':') && known)
    };
    // Only the first separator ends a prefix. Events quoted later in a log message are not ours.
    let after = |separator| line.split_once(separator).map(|(_, rest)| rest);
    [Some(line), after(" - "), after(": ")].into_iter().flatten().find(is_event)
}

pub(super) fn read(text: &str, builder: &mut Builder) -> Result<(), Error> {
    for (line, content) in (1..).zip(text.split_inclusive('\n')) {
        let Some(event) = event_in(content) else { continue };
        if event.len() > EVENT_BYTES {
            return Err(Error::at(line, too_large()));
        }
        let (process, rest) = word(event);
        let (kind, rest) = word(rest);
        let (f, rest) = word(rest);
        let process = process.trim_start_matches(':');
        // Whatever follows the value is the error column.
        let value = match (Reader { rest }).value(0) {
            Ok(value) => value,
            Err(_) if process.parse::<i64>().is_err() => serde_json::Value::Null,
            Err(Problem::Unfinished) if !content.ends_with('\n') => return unfinished(content, line, builder),
            Err(Problem::Unfinished) => return Err(Error::at(line, "the value is missing or unfinished")),
            Err(Problem::Malformed(reason)) => return Err(Error::at(line, reason)),
        };
        let (kind, f) = (Some(kind[1..].into()), Some(f.trim_start_matches(':').into()));
        builder.push(Event { line, process: process.into(), kind, f, value, ..Event::default() })?;
    }
    if builder.is_empty() && !text.trim().is_empty() {
        return Err(Error::at(1, "this is not a history in JSON, EDN or Jepsen's text: no line holds an event"));
    }
    Ok(())
}
