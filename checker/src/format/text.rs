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
    let (mut rest, mut first) = (line, true);
    while !rest.is_empty() {
        let (process, after) = word(rest);
        let (kind, f) = (word(after).0, word(word(after).1).0);
        let (numbered, known) =
            (process.parse::<i64>().is_ok(), EventType::named(kind.trim_start_matches(':')).is_ok());
        // At the start of a line, what is nearly an event is taken for one, so that its mistake is reported.
        let named = (first || process == ":nemesis" || matches!(kind, ":invoke" | ":ok"))
            && known
            && kind.starts_with(':')
            && f.starts_with(':');
        if named || (numbered && ((known && f.starts_with(':')) || (first && kind.starts_with(':')))) {
            return Some(rest);
        }
        // Whatever follows is quoted in some other message.
        if process.contains(['"', '{', '(']) {
            break;
        }
        (rest, first) = (after, false);
    }
    None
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
        let mut reader = Reader { rest };
        let value = match reader.value(0) {
            // Whatever follows a completion's value is the error column, which an invocation lacks.
            Ok(_) if kind.ends_with("invoke") && process.parse::<i64>().is_ok() && !reader.rest.trim().is_empty() => {
                return Err(Error::at(line, "an invocation has one value; write a key and a value as [key value]"));
            }
            Ok(_) if matches!(rest.trim_start(), "n" | "ni") => return unfinished(content, line, builder),
            Ok(value) => value,
            Err(_) if process.parse::<i64>().is_err() => serde_json::Value::Null,
            Err(Problem::Unfinished) if !content.ends_with('\n') => return unfinished(content, line, builder),
            Err(Problem::Unfinished) => return Err(Error::at(line, "the value is missing or unfinished")),
            Err(Problem::Malformed(reason)) => return Err(Error::at(line, reason)),
        };
        if value.is_number() && !content.ends_with(char::is_whitespace) {
            builder
                .warnings
                .push(format!("line {line}: the file ends in a number with no line end, and may be cut short"));
        }
        let value = Some(value);
        let (kind, f) = (Some(kind.trim_start_matches(':').into()), Some(f.trim_start_matches(':').into()));
        builder.push(Event { line, process: process.into(), kind, f, value, ..Event::default() })?;
    }
    if builder.is_empty() && !text.trim().is_empty() {
        return Err(Error::at(1, "this is not a history in JSON, EDN or Jepsen's text: no line holds an event"));
    }
    Ok(())
}
