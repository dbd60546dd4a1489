//! One event in EDN.

use super::edn_value::{Cursor, Result, malformed};
use super::event::Parsed;
use crate::history::{Event, Time};
use std::borrow::Cow;

/// The fields that decide a verdict.
const JUDGED_FIELDS: [&str; 6] = ["index", "process", "type", "f", "key", "value"];

pub(super) fn parse(text: &str) -> Parsed<'_> {
    let mut cursor = Cursor::new(text);
    if text.starts_with("#_") {
        cursor.advance(2);
        return cursor.skip(0).map(|_| (None, text.len() - cursor.rest.len()));
    }
    if cursor.peek() == Some(b'#') {
        cursor.token();
    }
    if cursor.expect_form(0)? != b'{' {
        return malformed("expected an event, which is a map");
    }
    cursor.advance(1);
    Ok((Some(fields(&mut cursor)?), text.len() - cursor.rest.len() + 1))
}

fn is_name(first_byte: u8) -> bool {
    matches!(first_byte, b':' | b'"')
}

/// A keyword or a string without its marks, or any other form as it was written.
fn plain(form: &str) -> &str {
    let unquoted = || form.strip_prefix('"')?.strip_suffix('"');
    form.strip_prefix(':').or_else(unquoted).unwrap_or(form)
}

fn text<'a>(cursor: &mut Cursor<'a>) -> Result<Option<Cow<'a, str>>> {
    let form = cursor.skip(1)?;
    Ok((form != "nil").then(|| plain(form).into()))
}

/// Reads up to the closing brace.
fn fields<'a>(cursor: &mut Cursor<'a>) -> Result<Event<'a>> {
    let mut event = Event::default();
    let mut seen = [false; JUDGED_FIELDS.len()];
    let has_marks = is_name(cursor.expect_form(0)?);
    while cursor.expect_form(0)? != b'}' {
        let name = plain(cursor.skip(1)?);
        if cursor.expect_form(0)? == b'}' {
            return malformed("a field has no value");
        }
        if let Some(field) = JUDGED_FIELDS.iter().position(|judged| *judged == name)
            && std::mem::replace(&mut seen[field], true)
        {
            return malformed(format!("the field {name:?} is given twice"));
        }
        match name {
            "index" => event.rest.index = cursor.value(1)?.as_u64(),
            "process" => event.process = cursor.value(1)?,
            "type" => event.kind = text(cursor)?,
            "f" => event.f = text(cursor)?,
            "key" => event.set_key(cursor.value(1)?),
            "value" => {
                cursor.has_read_set = false;
                event.set_value(cursor.value(1)?);
                event.rest.has_set = cursor.has_read_set;
            }
            "rebalance-log" => event.set_rebalances(cursor.value(1)?),
            "final" | "final?" => event.rest.is_final |= printed(cursor, has_marks)? == "true",
            "time" => event.rest.time = Time::parse(plain(cursor.skip(1)?.trim_start_matches("#inst").trim_start())),
            "node" => event.node = printed(cursor, has_marks)?.into(),
            "error" => event.error = printed(cursor, has_marks)?.into(),
            _ => drop(printed(cursor, has_marks)?),
        }
        if has_marks && !is_name(cursor.expect_form(0)?) && cursor.expect_form(0)? != b'}' {
            return malformed(format!("the field {name:?} has more than one value"));
        }
    }
    Ok(event)
}

/// The value of a field that no verdict rests on. Clojure prints a keyword with its spaces, so the
/// value runs on to the next name.
fn printed<'a>(cursor: &mut Cursor<'a>, has_marks: bool) -> Result<&'a str> {
    let start = cursor.rest;
    let first = cursor.skip(1)?;
    let mut length = start.len() - cursor.rest.len();
    while has_marks && !is_name(cursor.expect_form(0)?) && cursor.expect_form(0)? != b'}' {
        if JUDGED_FIELDS.contains(&plain(first)) {
            return malformed(format!("the field before {first} has no value"));
        }
        cursor.skip(1)?;
        length = start.len() - cursor.rest.len();
    }
    Ok(if first == "nil" { "" } else { plain(&start[..length]) })
}
