//! Reads histories in JSON, EDN and Jepsen's text.

mod edn;
mod json;
mod text;

use crate::history::Builder;
use crate::{Error, History};
use std::path::Path;
use std::str::FromStr;

const EVENT_BYTES: usize = 16 << 20;
/// The same as serde_json's.
const NESTING: usize = 128;

/// How a history is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// One object a line, or one array.
    Json,
    /// Maps in a vector, a list or a bare stream.
    Edn,
    /// Lines such as `3 :invoke :cas [1 2]`, perhaps among other log lines.
    Text,
}

impl FromStr for Format {
    type Err = String;

    fn from_str(name: &str) -> Result<Format, String> {
        match name {
            "json" | "jsonl" => Ok(Format::Json),
            "edn" => Ok(Format::Edn),
            "text" => Ok(Format::Text),
            _ => Err("the formats are json, edn and text".into()),
        }
    }
}

fn recognise(text: &str) -> Format {
    let text = text.trim_start();
    let inside = text.strip_prefix(['[', '(']).unwrap_or(text).trim_start();
    match inside.as_bytes() {
        [b'{', ..] if inside[1..].trim_start().starts_with('"') || inside.trim_end() == "{" => Format::Json,
        [b'#', b' ' | b'#', ..] => Format::Text,
        [] | [b'{' | b';' | b'#' | b']' | b')', ..] => Format::Edn,
        _ => Format::Text,
    }
}

impl History {
    /// Reads a file, or the history in a run folder of Shardquake's, Jepsen's or Maelstrom's.
    /// With no format given, it is recognised from the contents.
    pub fn read(path: impl AsRef<Path>, format: Option<Format>) -> Result<History, Error> {
        const NAMES: [&str; 4] = ["history.jsonl", "history.edn", "history.json", "history.txt"];
        let mut path = path.as_ref().to_owned();
        if path.is_dir() {
            let found = NAMES.iter().map(|name| path.join(name)).find(|file| file.exists());
            path = found.ok_or_else(|| Error::Input(format!("the folder holds none of {}", NAMES.join(", "))))?;
        }
        Self::parse(&std::fs::read(&path).map_err(|error| Error::Input(error.to_string()))?, format)
    }

    /// As [`History::read`], from UTF-8 text in memory.
    pub fn parse(bytes: &[u8], format: Option<Format>) -> Result<History, Error> {
        let text = match str::from_utf8(bytes) {
            // A crash can cut the last line in the middle of a character.
            Err(error) if error.error_len().is_none() => str::from_utf8(&bytes[..error.valid_up_to()]),
            text => text,
        };
        let text =
            text.map_err(|error| Error::at(1 + newlines(&bytes[..error.valid_up_to()]), "this is not UTF-8 text"))?;
        let text = text.trim_start_matches('\u{feff}').trim_end_matches('\0');
        let mut builder = Builder::default();
        match format.unwrap_or_else(|| recognise(text)) {
            Format::Json => json::read(text, &mut builder)?,
            Format::Edn => edn::read(text, &mut builder)?,
            Format::Text => text::read(text, &mut builder)?,
        }
        Ok(builder.finish())
    }
}

fn newlines(bytes: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', bytes).count()
}

/// An event that the input ends in the middle of. A crash cuts only the last line: if more lines
/// or events follow its start, a missing bracket or quote has swallowed them.
fn unfinished(rest: &str, line: usize, builder: &mut Builder) -> Result<(), Error> {
    if rest.trim_end().contains('\n') || rest.matches(":process ").chain(rest.matches("\"process\"")).nth(1).is_some() {
        return Err(Error::at(line, "the event that starts here never ends"));
    }
    builder.warnings.push(format!("line {line}: the last line is cut short, and was left out"));
    Ok(())
}

fn too_large() -> String {
    format!("the event is over the limit of {} MiB", EVENT_BYTES >> 20)
}
