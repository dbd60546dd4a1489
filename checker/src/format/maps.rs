//! Events as maps, in JSON or EDN: one after another, or in one list. Stretches are parsed at once.

use super::edn_value::Cursor;
use super::event::{EVENT_BYTES, Extent, Problem, newlines, too_large, unfinished};
use super::recognise::Format;
use super::{edn, json, plain};
use crate::history::{Builder, ClientEvent, Error, Event, FUNCTIONS, Result};
use rayon::prelude::*;
use std::ops::Range;

const CHUNK_BYTES: usize = 64 << 10;
const CHUNKS_AT_ONCE: usize = 8;

pub(super) struct Maps {
    format: Format,
    /// The bracket that ends the list, if they are in one.
    close: Option<u8>,
}

/// The events that start in one stretch of the text, with lines counted from the stretch's start.
struct Chunk<'a> {
    start: usize,
    plain: Vec<ClientEvent<'a>>,
    /// The plain events' functions that have no number yet.
    functions: Vec<&'a str>,
    /// The events that are not plain, each after the number of plain events that come before it, and its line.
    others: Vec<(usize, usize, Event<'a>)>,
    lines: usize,
    /// Where reading stopped, which is past the stretch's end if an event was.
    end: usize,
    stop: Option<Stop>,
}

/// The reason that no chunk can follow.
enum Stop {
    Close,
    Problem(Problem),
}

impl Maps {
    /// Returns the reader, and the length of any opening bracket with what stands before it.
    pub fn begin(text: &str, format: Format) -> (Maps, usize) {
        let spaces = text.len() - text.trim_start().len();
        let gap = spaces + Maps { format, close: None }.gap(&text[spaces..]);
        let close = match text.as_bytes().get(gap) {
            Some(b'[') => Some(b']'),
            Some(b'(') if format == Format::Edn => Some(b')'),
            _ => None,
        };
        (Maps { format, close }, if close.is_some() { gap + 1 } else { 0 })
    }

    /// Gives how much of the text it has used, and moves the builder's line past that.
    pub fn read(&self, text: &str, extent: Extent, builder: &mut Builder) -> Result<usize> {
        let mut read = || self.read_in_rounds(text, extent, builder);
        // From inside the pool, no round has to wake a thread.
        if text.len() > CHUNK_BYTES { rayon::scope(|_| read()) } else { read() }
    }

    fn read_in_rounds(&self, text: &str, extent: Extent, builder: &mut Builder) -> Result<usize> {
        let mut at = 0;
        let mut ahead = self.parse_ahead(text, at, extent);
        while !ahead.is_empty() {
            let chunks = in_sequence(ahead, &mut at);
            let goes_on = at < text.len() && chunks.iter().all(|chunk| chunk.stop.is_none());
            let pair_up = || pair_up(chunks, builder);
            let stop;
            (stop, ahead) = if goes_on {
                rayon::join(pair_up, || self.parse_ahead(text, at, extent))
            } else {
                (pair_up(), Vec::new())
            };
            if let Some(stop) = stop? {
                return self.stop(stop, &text[at..], extent, builder).map(|()| at);
            }
        }
        if extent == Extent::Rest && self.close.is_some() {
            let (line, list) = (builder.line, if self.format == Format::Json { "array" } else { "list" });
            builder.note_gap(format!("line {line}: the {list} is not closed, so the file may be cut short"));
        }
        Ok(at)
    }

    fn stop(&self, stop: Stop, rest: &str, extent: Extent, builder: &mut Builder) -> Result<()> {
        let line = builder.line;
        match stop {
            Stop::Close => match Cursor::new(rest[1..].trim()).next_form(0) {
                Ok(None) => Ok(()),
                Err(Problem::Unfinished) if extent == Extent::Part => Ok(()),
                _ => Err(Error::at(line, "the history closes here, but the file goes on")),
            },
            Stop::Problem(Problem::Malformed(reason)) => Err(Error::at(line, reason)),
            Stop::Problem(Problem::Unfinished) if rest.len() > EVENT_BYTES => Err(Error::at(line, too_large())),
            Stop::Problem(Problem::Unfinished) if extent == Extent::Part => Ok(()),
            Stop::Problem(Problem::Unfinished) => unfinished(rest, builder),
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
        let parse = |stretch| match self.format {
            Format::Json => self.parse_chunk::<false>(text, stretch, extent),
            _ => self.parse_chunk::<true>(text, stretch, extent),
        };
        stretches.into_par_iter().map(parse).collect()
    }

    fn parse_chunk<'a, const EDN: bool>(&self, text: &'a str, stretch: Range<usize>, extent: Extent) -> Chunk<'a> {
        let (start, plain) = (stretch.start, Vec::with_capacity(stretch.len() / 80));
        let mut chunk =
            Chunk { start, plain, functions: Vec::new(), others: Vec::new(), lines: 0, end: start, stop: None };
        let mut parser = plain::Parser::<EDN>::new();
        while chunk.stop.is_none() && self.pass_gap(text, extent, &mut chunk) && chunk.end < stretch.end {
            let rest = &text[chunk.end..];
            chunk.plain.push(ClientEvent { line: chunk.lines, ..ClientEvent::default() });
            let event = chunk.plain.last_mut().expect("it was just pushed");
            match parser.parse(rest, event).filter(|&bytes| bytes <= EVENT_BYTES) {
                Some(bytes) => chunk.end += bytes,
                None => {
                    chunk.plain.pop();
                    chunk.stop = self.parse_fully(rest, &mut chunk).err();
                }
            }
        }
        parser.finish();
        Chunk { functions: parser.functions, ..chunk }
    }

    /// Moves on to the next form. Returns whether it could.
    #[inline(always)]
    fn pass_gap(&self, text: &str, extent: Extent, chunk: &mut Chunk) -> bool {
        if text.as_bytes()[chunk.end..].starts_with(b"\n{") {
            chunk.lines += 1;
            chunk.end += 1;
            return true;
        }
        let rest = &text[chunk.end..];
        let gap = self.gap(rest);
        if extent == Extent::Part && gap > 0 && gap == rest.len() && !rest.ends_with('\n') {
            // The text ends inside a comment.
            chunk.stop = Some(Stop::Problem(Problem::Unfinished));
            return false;
        }
        chunk.lines += rest.as_bytes()[..gap].iter().filter(|&&byte| byte == b'\n').count();
        chunk.end += gap;
        true
    }

    fn parse_fully<'a>(&self, rest: &'a str, chunk: &mut Chunk<'a>) -> Result<(), Stop> {
        if rest.bytes().next() == self.close {
            return Err(Stop::Close);
        }
        let allowed = &rest[..rest.floor_char_boundary(EVENT_BYTES)];
        let parsed = if self.format == Format::Edn { edn::parse(allowed) } else { json::parse(allowed) };
        let (event, bytes) = parsed.map_err(Stop::Problem)?;
        chunk.others.extend(event.map(|event| (chunk.plain.len(), chunk.lines, event)));
        chunk.lines += newlines(&rest.as_bytes()[..bytes]);
        chunk.end += bytes;
        Ok(())
    }

    /// The length of the spaces, commas and comments that `text` starts with.
    fn gap(&self, text: &str) -> usize {
        if self.format == Format::Json {
            return text.bytes().take_while(|byte| matches!(byte, b' ' | b'\t' | b'\r' | b'\n' | b',')).count();
        }
        let mut cursor = Cursor::new(text);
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

fn pair_up(chunks: Vec<Chunk>, builder: &mut Builder) -> Result<Option<Stop>> {
    let mut stop = None;
    for mut chunk in chunks {
        let plain_events = chunk.plain.len();
        let mut push_plain = |places: Range<usize>, builder: &mut Builder| {
            chunk.plain[places].iter_mut().try_for_each(|event| {
                event.line += builder.line;
                if let Some(other) = (event.f as usize).checked_sub(FUNCTIONS.len()) {
                    event.f = builder.names.functions.number(chunk.functions[other]);
                }
                builder.push_clients(event)
            })
        };
        let mut pushed = 0;
        for (before, line, mut other) in chunk.others {
            push_plain(pushed..before, builder)?;
            other.rest.line = builder.line + line;
            builder.push(other)?;
            pushed = before;
        }
        push_plain(pushed..plain_events, builder)?;
        builder.line += chunk.lines;
        stop = chunk.stop;
    }
    Ok(stop)
}
