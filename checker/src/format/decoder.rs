//! Turns bytes into events as they come, wherever the pieces are cut.

use super::event::{EVENT_BYTES, Extent, newlines};
use super::maps::Maps;
use super::recognise::{Format, is_recognisable, recognise};
use super::text::Lines;
use crate::history::{Builder, Error, Result};

/// A piece is large enough that threads spend little of their time in starting and ending.
pub(crate) const PIECE_BYTES: usize = 4 << 20;
/// Once more text than this could not be used, it is tried again only when it has doubled.
const SHORT_TEXT: usize = 256 << 10;
/// The format is decided by this much of the text at most.
const LONGEST_PREAMBLE: usize = 64 << 20;
/// A file system gives zeros for blocks that it had not written when it crashed. No text has this many in a row.
const HOLE: &str = "\0\0\0\0";

enum Events {
    Maps(Maps),
    Lines(Lines),
}

#[derive(Default)]
pub(crate) struct Decoder {
    given: Option<Format>,
    /// This is `None` until the format is known.
    events: Option<Events>,
    unused: Vec<u8>,

    awaited_bytes: usize,
}

impl Decoder {
    pub fn new(given: Option<Format>) -> Decoder {
        Decoder { given, ..Decoder::default() }
    }

    pub fn feed(&mut self, mut bytes: &[u8], builder: &mut Builder) -> Result<()> {
        // Finishing the line that is left over usually lets the rest be read where it lies.
        if !self.unused.is_empty() {
            let line = bytes.split_off(..memchr::memchr(b'\n', bytes).map_or(bytes.len(), |end| end + 1));
            self.add(line.unwrap_or_default(), builder)?;
        }
        if !self.unused.is_empty() {
            return self.add(bytes, builder);
        }
        let used = self.decode(&bytes[..safe_length(bytes)], Extent::Part, builder)?;
        self.unused.extend_from_slice(&bytes[used..]);
        Ok(())
    }

    fn add(&mut self, bytes: &[u8], builder: &mut Builder) -> Result<()> {
        self.unused.extend_from_slice(bytes);
        if bytes.is_empty() || self.unused.len() < self.awaited_bytes {
            return Ok(());
        }
        let mut unused = std::mem::take(&mut self.unused);
        let used = self.decode(&unused[..safe_length(&unused)], Extent::Part, builder)?;
        unused.drain(..used);
        self.awaited_bytes = if unused.len() > SHORT_TEXT { 2 * unused.len() } else { 0 };
        self.unused = unused;
        Ok(())
    }

    pub fn finish(&mut self, builder: &mut Builder) -> Result<()> {
        let unused = std::mem::take(&mut self.unused);
        let text = without_padding(&unused);
        if text.len() < unused.len() {
            let line = builder.line + newlines(text);
            builder.note_gap(format!("line {line}: the file ends in zero bytes, so it was cut short, as by a crash"));
        }
        self.decode(text, Extent::Rest, builder).map(drop)
    }

    /// Gives how many bytes it has used.
    fn decode(&mut self, bytes: &[u8], extent: Extent, builder: &mut Builder) -> Result<usize> {
        let mut whole = as_text(bytes, builder.line)?;
        if let Some(hole) = memchr::memmem::find(whole.as_bytes(), HOLE.as_bytes()) {
            let above = &whole[..whole[..hole].rfind('\n').map_or(0, |end| end + 1)];
            if without_padding(whole.as_bytes()).len() > hole {
                let reason = "there are zero bytes here, as a crash leaves them, so events are missing from the middle";
                return Err(Error::at(builder.line + newlines(above.as_bytes()), reason));
            }
            // Only what comes next can tell whether they are the end of the file.
            whole = above;
        }
        let text = if self.events.is_none() { whole.trim_start_matches('\u{feff}') } else { whole };
        Ok(self.read(text, extent, builder)?.map_or(0, |used| whole.len() - text.len() + used))
    }

    /// Gives how much of the text it has used, or `None` if that does not show the format yet.
    fn read(&mut self, text: &str, extent: Extent, builder: &mut Builder) -> Result<Option<usize>> {
        let can_begin = || extent == Extent::Rest || text.len() > LONGEST_PREAMBLE || is_recognisable(text, self.given);
        let start = if self.events.is_none() && can_begin() { self.begin(text, builder)? } else { 0 };
        let used = match &mut self.events {
            Some(Events::Maps(maps)) => maps.read(&text[start..], extent, builder)?,
            Some(Events::Lines(lines)) => lines.read(&text[start..], extent, builder)?,
            None => return Ok(None),
        };
        Ok(Some(start + used))
    }

    /// Gives the place of the first event.
    fn begin(&mut self, text: &str, builder: &mut Builder) -> Result<usize> {
        let (format, offset) = recognise(text, self.given, builder)?;
        if format == Format::Text {
            self.events = Some(Events::Lines(Lines::default()));
            return Ok(0);
        }
        let (maps, opening) = Maps::begin(&text[offset..], format);
        self.events = Some(Events::Maps(maps));
        builder.line += newlines(&text.as_bytes()[..offset + opening]);
        Ok(offset + opening)
    }
}

/// Strips the zeros that a crash can leave at the end, and any blank lines among them.
fn without_padding(bytes: &[u8]) -> &[u8] {
    let end = bytes.iter().rposition(|&byte| byte != 0 && !byte.is_ascii_whitespace()).map_or(0, |last| last + 1);
    memchr::memchr(0, &bytes[end..]).map_or(bytes, |first| &bytes[..end + first])
}

/// How much can be read without taking half a word for a whole one.
fn safe_length(bytes: &[u8]) -> usize {
    let up_to_last = |byte| memchr::memrchr(byte, bytes).map_or(0, |last| last + 1);
    let lines = up_to_last(b'\n');
    if bytes.len() - lines <= SHORT_TEXT {
        return lines;
    }
    let maps = lines.max(up_to_last(b'}'));
    let is_too_large = bytes.len() - maps > EVENT_BYTES && bytes.last() != Some(&0);
    if is_too_large { bytes.len() } else { maps }
}

fn as_text(bytes: &[u8], line: usize) -> Result<&str> {
    let text = match str::from_utf8(bytes) {
        // A crash can cut the last line in the middle of a character.
        Err(error) if error.error_len().is_none() => str::from_utf8(&bytes[..error.valid_up_to()]),
        text => text,
    };
    text.map_err(|error| Error::at(line + newlines(&bytes[..error.valid_up_to()]), "this is not UTF-8 text"))
}
