//! From a path or from bytes to a history.

use super::decoder::{Decoder, PIECE_BYTES};
use super::recognise::Format;
use crate::history::{Builder, History, Order, Result};
use flate2::read::MultiGzDecoder;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// How to read a history, where [`History::read`] and [`History::parse`] do not say enough.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Reader {
    /// The format, which by default is recognised from the contents.
    pub format: Option<Format>,
    /// What tells which event came first.
    pub order: Order,
}

impl Reader {
    /// Reads UTF-8 text in memory.
    pub fn parse(&self, bytes: &[u8]) -> Result<History> {
        self.read_all(bytes)
    }

    fn read_all(&self, mut input: impl Read) -> Result<History> {
        let mut builder = Builder::new(self.order);
        let mut decoder = Decoder::new(self.format);
        let mut piece = Vec::new();
        while input.by_ref().take(PIECE_BYTES as u64).read_to_end(&mut piece)? > 0 {
            decoder.feed(&piece, &mut builder)?;
            piece.clear();
        }
        decoder.finish(&mut builder)?;
        builder.finish()
    }
}

impl History {
    /// Reads a file, or the history in a run folder of Shardquake's, Jepsen's or Maelstrom's.
    /// With no format given, it is recognised from the contents.
    pub fn read(path: impl AsRef<Path>, format: Option<Format>) -> Result<History> {
        Reader { format, ..Reader::default() }.read_all(open_history(path.as_ref())?)
    }

    /// Reads UTF-8 text in memory. With no format given, it is recognised from the contents.
    pub fn parse(bytes: &[u8], format: Option<Format>) -> Result<History> {
        Reader { format, ..Reader::default() }.parse(bytes)
    }
}

const FILE_NAMES: [&str; 4] = ["history.jsonl", "history.edn", "history.json", "history.txt"];
const COMPRESSIONS: [&str; 3] = ["", ".gz", ".zst"];

/// The history in a run folder of Shardquake's, Jepsen's or Maelstrom's.
pub fn history_file(folder: &Path) -> Option<PathBuf> {
    let names = FILE_NAMES.iter().flat_map(|name| COMPRESSIONS.map(|ending| format!("{name}{ending}")));
    names.map(|name| folder.join(name)).find(|file| file.exists())
}

/// The text of a file, or of the history in a run folder. A name that ends in `.gz` or `.zst` is decompressed.
pub fn open_history(path: &Path) -> io::Result<Box<dyn Read + Send>> {
    let found = if path.is_dir() { history_file(path) } else { Some(path.into()) };
    let path = found.ok_or_else(|| io::Error::other(format!("the folder holds none of {}", FILE_NAMES.join(", "))))?;
    let file = File::open(&path)?;
    Ok(match path.extension().and_then(|ending| ending.to_str()) {
        Some("gz") => Box::new(MultiGzDecoder::new(file)),
        Some("zst") => Box::new(zstd::Decoder::new(file)?),
        _ => Box::new(file),
    })
}
