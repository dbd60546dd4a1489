//! From a path or from bytes to a history.

use super::event::newlines;
use super::recognise::{Format, recognise};
use super::{edn, json, text};
use crate::history::Builder;
use crate::{Error, History, Order};
use std::path::{Path, PathBuf};

const FILE_NAMES: [&str; 4] = ["history.jsonl", "history.edn", "history.json", "history.txt"];

/// How to read a history, where [`History::read`] and [`History::parse`] do not say enough.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Reader {
    /// By default it is recognised from the contents.
    pub format: Option<Format>,
    /// What tells which event came first.
    pub order: Order,
}

impl Reader {
    /// Reads a file, or the history in a run folder of Shardquake's, Jepsen's or Maelstrom's.
    pub fn read(&self, path: impl AsRef<Path>) -> Result<History, Error> {
        let bytes = std::fs::read(history_file(path.as_ref())?).map_err(|error| Error::Input(error.to_string()))?;
        self.parse(&bytes)
    }

    /// Reads UTF-8 text in memory.
    pub fn parse(&self, bytes: &[u8]) -> Result<History, Error> {
        let whole = as_text(bytes)?;
        let mut builder = Builder::new(self.order);
        let start = recognise(whole, self.format, &mut builder)?;
        let events = &whole[start.offset..];
        match start.format {
            Format::Json => json::read(events, start.line, &mut builder)?,
            Format::Edn => edn::read(events, start.line, &mut builder)?,
            Format::Text => text::read(events, start.line, &mut builder)?,
        }
        builder.finish()
    }
}

fn history_file(path: &Path) -> Result<PathBuf, Error> {
    if !path.is_dir() {
        return Ok(path.into());
    }
    let found = FILE_NAMES.iter().map(|name| path.join(name)).find(|file| file.exists());
    found.ok_or_else(|| Error::Input(format!("the folder holds none of {}", FILE_NAMES.join(", "))))
}

fn as_text(bytes: &[u8]) -> Result<&str, Error> {
    let text = match str::from_utf8(bytes) {
        // A crash can cut the last line in the middle of a character.
        Err(error) if error.error_len().is_none() => str::from_utf8(&bytes[..error.valid_up_to()]),
        text => text,
    };
    let text =
        text.map_err(|error| Error::at(1 + newlines(&bytes[..error.valid_up_to()]), "this is not UTF-8 text"))?;
    Ok(text.trim_start_matches('\u{feff}').trim_end_matches('\0'))
}

impl History {
    /// Reads a file, or the history in a run folder of Shardquake's, Jepsen's or Maelstrom's.
    /// With no format given, it is recognised from the contents.
    pub fn read(path: impl AsRef<Path>, format: Option<Format>) -> Result<History, Error> {
        Reader { format, ..Reader::default() }.read(path)
    }

    /// As [`History::read`], from UTF-8 text in memory.
    pub fn parse(bytes: &[u8], format: Option<Format>) -> Result<History, Error> {
        Reader { format, ..Reader::default() }.parse(bytes)
    }
}
