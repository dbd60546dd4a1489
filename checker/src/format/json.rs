//! JSON: one event a line, or one array.

use super::event::{EVENT_BYTES, newlines, too_large, unfinished};
use crate::Error;
use crate::history::{Builder, Event, Time};
use rayon::prelude::*;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use std::borrow::Cow;

const CHUNK_BYTES: usize = 256 << 10;
const CHUNKS_AT_ONCE: usize = 8;

/// The fields that are left raw may hold anything in an annotation.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields<'a> {
    #[serde(borrow)]
    index: Option<&'a RawValue>,
    #[serde(borrow)]
    time: Option<&'a RawValue>,
    process: Value,
    #[serde(rename = "type", borrow)]
    kind: Option<&'a RawValue>,
    #[serde(borrow)]
    f: Option<&'a RawValue>,
    key: Value,
    #[serde(deserialize_with = "present")]
    value: Option<Value>,
    #[serde(borrow)]
    node: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

impl<'a> Fields<'a> {
    fn into_event(self, line: usize) -> Event<'a> {
        Event {
            line,
            index: self.index.and_then(|index| index.get().parse().ok()),
            time: self.time.and_then(|time| Time::parse(&text(time))),
            process: self.process,
            kind: self.kind.map(text),
            f: self.f.map(text),
            key: self.key,
            value: self.value,
            node: self.node.map(text),
            error: self.error.map(text),
        }
    }
}

/// A string's contents, or any other value as it was written.
fn text(field: &RawValue) -> Cow<'_, str> {
    let written = field.get();
    match written.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(contents) if !contents.contains('\\') => contents.into(),
        _ => serde_json::from_str::<String>(written).map_or(written.into(), Cow::Owned),
    }
}

/// Tells a null from a missing field.
fn present<'de, D: serde::Deserializer<'de>>(field: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(field).map(Some)
}

/// The events that start in one stretch of the text, with lines counted from the stretch's start.
#[derive(Default)]
struct Chunk<'a> {
    events: Vec<Event<'a>>,
    lines: usize,
    /// Where reading stopped, which is past the stretch's end if an event was.
    end: usize,
    problem: Option<Problem>,
}

enum Problem {
    Unfinished,
    Malformed(String),
}

pub(super) fn read(text: &str, mut line: usize, builder: &mut Builder) -> Result<(), Error> {
    let in_array = text.trim_start().starts_with('[');
    let mut at = if in_array { text.len() - text.trim_start().len() + 1 } else { 0 };
    line += newlines(&text.as_bytes()[..at]);
    let body = if in_array { text.trim_end().strip_suffix(']') } else { Some(text) };
    let text = body.unwrap_or(text);
    let mut ahead = parse_ahead(text, at);
    while !ahead.is_empty() {
        // A chunk counts only if it starts where the one before it stopped.
        let mut chunks = Vec::new();
        for (start, chunk) in ahead {
            if start == at {
                at = chunk.end;
                chunks.push(chunk);
            }
        }
        let done;
        (done, ahead) = rayon::join(|| pair_up(text, chunks, &mut line, builder), || parse_ahead(text, at));
        if done? {
            return Ok(());
        }
    }
    if body.is_none() {
        builder.warn(format!("line {line}: the array is not closed, so the file may be cut short"));
    }
    Ok(())
}

/// Returns whether the text ended in the middle of an event.
fn pair_up(text: &str, chunks: Vec<Chunk>, line: &mut usize, builder: &mut Builder) -> Result<bool, Error> {
    for chunk in chunks {
        chunk.events.into_iter().try_for_each(|event| builder.push(Event { line: *line + event.line, ..event }))?;
        *line += chunk.lines;
        match chunk.problem {
            Some(Problem::Unfinished) => return unfinished(&text[chunk.end..], *line, builder).map(|()| true),
            Some(Problem::Malformed(reason)) => return Err(Error::at(*line, reason)),
            None => {}
        }
    }
    Ok(false)
}

/// Guesses that events start wherever a line starts with a brace, and parses from several at once.
fn parse_ahead(text: &str, mut start: usize) -> Vec<(usize, Chunk<'_>)> {
    let mut stretches = Vec::new();
    while start < text.len() && stretches.len() < CHUNKS_AT_ONCE {
        let from = (start + CHUNK_BYTES).min(text.len());
        let nearby = &text.as_bytes()[from..(from + CHUNK_BYTES).min(text.len())];
        let boundary = memchr::memmem::find(nearby, b"\n{").map(|found| from + found + 1);
        stretches.push((start, boundary.unwrap_or(from)));
        start = boundary.unwrap_or(text.len());
    }
    stretches.into_par_iter().map(|(start, end)| (start, parse_chunk(text, start, end))).collect()
}

fn parse_chunk(text: &str, start: usize, end: usize) -> Chunk<'_> {
    let mut chunk = Chunk { end: start, events: Vec::with_capacity((end - start) / 80), ..Chunk::default() };
    loop {
        while let Some(&byte @ (b' ' | b'\t' | b'\r' | b'\n' | b',')) = text.as_bytes().get(chunk.end) {
            chunk.lines += usize::from(byte == b'\n');
            chunk.end += 1;
        }
        if chunk.end >= end {
            return chunk;
        }
        let rest = &text[chunk.end..];
        let allowed = &rest[..rest.floor_char_boundary(EVENT_BYTES)];
        let mut stream = serde_json::Deserializer::from_str(allowed).into_iter::<Fields>();
        let problem = match rest.starts_with('{').then(|| stream.next()).flatten() {
            Some(Ok(fields)) => {
                chunk.events.push(fields.into_event(chunk.lines));
                chunk.lines += newlines(&rest.as_bytes()[..stream.byte_offset()]);
                chunk.end += stream.byte_offset();
                continue;
            }
            Some(Err(error)) if error.is_eof() && allowed.len() < rest.len() => Problem::Malformed(too_large()),
            Some(Err(error)) if error.is_eof() => Problem::Unfinished,
            Some(Err(error)) => {
                let message = error.to_string();
                let reason = message.rsplit_once(" at line ").map_or(&*message, |(reason, _)| reason);
                Problem::Malformed(
                    reason.replace("recursion limit exceeded", "values nest deeper than the limit of 128"),
                )
            }
            None => Problem::Malformed("expected an event, which is a JSON object".into()),
        };
        chunk.problem = Some(problem);
        return chunk;
    }
}
