//! Events as maps, in JSON or EDN: one after another, or in one list. Stretches are parsed at once.

use super::edn_value::Cursor;
use super::event::{EVENT_BYTES, Extent, Parsed, Problem, newlines, too_large, unfinished};
use super::{edn, json, plain};
use crate::Error;
use crate::history::{Builder, Event};
use rayon::prelude::*;

const CHUNK_BYTES: usize = 64 << 10;
const CHUNKS_AT_ONCE: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Syntax {
    Json,
    Edn,
}

pub(super) struct Maps {
    syntax: Syntax,
    /// The bracket that ends the list, if they are in one.
    close: Option<u8>,
}

/// The events that start in one stretch of the text, with lines counted from the stretch's start.
struct Chunk<'a> {
    start: usize,
    events: Vec<Event<'a>>,
    lines: usize,
    /// Where reading stopped, which is past the stretch's end if an event was.
    end: usize,
    stop: Option<Stop>,
}

/// Why no chunk can follow.
enum Stop {
    Close,
    Problem(Problem),
}

impl Maps {
    /// Also gives the length of any opening bracket, with what stands before it.
    pub fn begin(text: &str, syntax: Syntax) -> (Maps, usize) {
        let gap = Maps { syntax, close: None }.gap(text);
        let close = match text.as_bytes().get(gap) {
            Some(b'[') => Some(b']'),
            Some(b'(') if syntax == Syntax::Edn => Some(b')'),
            _ => None,
        };
        (Maps { syntax, close }, if close.is_some() { gap + 1 } else { 0 })
    }

    /// Gives how much of the text it has used, and moves `line` past that.
    pub fn read(&self, text: &str, extent: Extent, line: &mut usize, builder: &mut Builder) -> Result<usize, Error> {
        let mut at = 0;
        let mut ahead = self.parse_ahead(text, at, extent);
        while !ahead.is_empty() {
            let chunks = in_sequence(ahead, &mut at);
            let goes_on = chunks.iter().all(|chunk| chunk.stop.is_none());
            let next = || if goes_on { self.parse_ahead(text, at, extent) } else { Vec::new() };
            let stop;
            (stop, ahead) = rayon::join(|| pair_up(chunks, line, builder), next);
            if let Some(stop) = stop? {
                return self.stop(stop, &text[at..], extent, *line, builder).map(|()| at);
            }
        }
        if extent == Extent::Rest && self.close.is_some() {
            let list = if self.syntax == Syntax::Json { "array" } else { "list" };
            builder.warn(format!("line {line}: the {list} is not closed, so the file may be cut short"));
        }
        Ok(at)
    }

    fn stop(&self, stop: Stop, rest: &str, extent: Extent, line: usize, builder: &mut Builder) -> Result<(), Error> {
        match stop {
            Stop::Close => match (Cursor { rest: &rest[1..] }).next_form(0) {
                Ok(None) => Ok(()),
                Err(Problem::Unfinished) if extent == Extent::Part => Ok(()),
                _ => Err(Error::at(line, "the history closes here, but the file goes on")),
            },
            Stop::Problem(Problem::Malformed(reason)) => Err(Error::at(line, reason)),
            Stop::Problem(Problem::Unfinished) if rest.len() > EVENT_BYTES => Err(Error::at(line, too_large())),
            Stop::Problem(Problem::Unfinished) if extent == Extent::Part => Ok(()),
            Stop::Problem(Problem::Unfinished) => unfinished(rest, line, builder),
        }
    }

    /// Guesses where events start, and parses from several such places at once.
    fn parse_ahead<'a>(&self, text: &'a str, mut start: usize, extent: Extent) -> Vec<Chunk<'a>> {
        let mut stretches = Vec::new();
        while start < text.len() && stretches.len() < CHUNKS_AT_ONCE {
            let from = (start + CHUNK_BYTES).min(text.len());
            let nearby = &text.as_bytes()[from..(from + CHUNK_BYTES).min(text.len())];
            let boundary = likely_start(nearby).map(|found| from + found);
            stretches.push(start..boundary.unwrap_or(from));
            start = boundary.unwrap_or(text.len());
        }
        stretches.into_par_iter().map(|stretch| self.parse_chunk(text, stretch, extent)).collect()
    }

    fn parse_chunk<'a>(&self, text: &'a str, stretch: std::ops::Range<usize>, extent: Extent) -> Chunk<'a> {
        let events = Vec::with_capacity(stretch.len() / 64);
        let mut chunk = Chunk { start: stretch.start, events, lines: 0, end: stretch.start, stop: None };
        while chunk.stop.is_none() {
            let rest = &text[chunk.end..];
            let gap = self.gap(rest);
            if extent == Extent::Part && gap > 0 && gap == rest.len() && !rest.ends_with('\n') {
                // The text ends inside a comment.
                chunk.stop = Some(Stop::Problem(Problem::Unfinished));
                break;
            }
            chunk.lines += rest.as_bytes()[..gap].iter().filter(|&&byte| byte == b'\n').count();
            chunk.end += gap;
            if chunk.end >= stretch.end {
                break;
            }
            chunk.stop = self.parse_into(&rest[gap..], &mut chunk).err();
        }
        chunk
    }

    fn parse_into<'a>(&self, rest: &'a str, chunk: &mut Chunk<'a>) -> Result<(), Stop> {
        if rest.bytes().next() == self.close {
            return Err(Stop::Close);
        }
        let allowed = &rest[..rest.floor_char_boundary(EVENT_BYTES)];
        let is_edn = self.syntax == Syntax::Edn;
        let plain = if is_edn { plain::parse::<true>(allowed) } else { plain::parse::<false>(allowed) };
        if let Some((event, bytes)) = plain {
            chunk.events.push(Event { line: chunk.lines, ..event });
            chunk.end += bytes;
            return Ok(());
        }
        let Parsed { event, bytes } =
            if is_edn { edn::parse(allowed) } else { json::parse(allowed) }.map_err(Stop::Problem)?;
        chunk.events.extend(event.map(|event| Event { line: chunk.lines, ..event }));
        chunk.lines += newlines(&rest.as_bytes()[..bytes]);
        chunk.end += bytes;
        Ok(())
    }

    /// The length of the spaces, commas and comments that `text` starts with.
    fn gap(&self, text: &str) -> usize {
        if self.syntax == Syntax::Json {
            return text.bytes().take_while(|byte| matches!(byte, b' ' | b'\t' | b'\r' | b'\n' | b',')).count();
        }
        let mut cursor = Cursor { rest: text };
        cursor.peek();
        text.len() - cursor.rest.len()
    }
}

/// The first brace or tag that begins a line.
fn likely_start(bytes: &[u8]) -> Option<usize> {
    memchr::memchr_iter(b'\n', bytes).find_map(|newline| {
        let first = newline + 1 + bytes[newline + 1..].iter().take_while(|&&byte| byte == b' ').count();
        matches!(bytes.get(first), Some(b'{' | b'#')).then_some(first)
    })
}

/// A chunk counts only if it starts where the one before it stopped.
fn in_sequence<'a>(guessed: Vec<Chunk<'a>>, at: &mut usize) -> Vec<Chunk<'a>> {
    let mut chunks: Vec<Chunk> = Vec::new();
    for chunk in guessed {
        if chunk.start == *at && chunks.last().is_none_or(|last| last.stop.is_none()) {
            *at = chunk.end;
            chunks.push(chunk);
        }
    }
    chunks
}

fn pair_up(chunks: Vec<Chunk>, line: &mut usize, builder: &mut Builder) -> Result<Option<Stop>, Error> {
    let mut stop = None;
    for mut chunk in chunks {
        for event in &mut chunk.events {
            event.line += *line;
            builder.push(event)?;
        }
        *line += chunk.lines;
        stop = chunk.stop;
    }
    Ok(stop)
}
