//! From a path or from bytes to a history.

use super::decoder::{Decoder, PIECE_BYTES};
use super::files::open_history;
use super::recognise::Format;
use crate::history::{Builder, Error, History, Order};
use std::io::Read;
use std::path::Path;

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
    /// Reads a file, or the history in a run folder of Shardquake's, Jepsen's or Maelstrom's.
    pub fn read(&self, path: impl AsRef<Path>) -> Result<History, Error> {
        self.read_all(open_history(path.as_ref())?)
    }

    /// Reads UTF-8 text in memory.
    pub fn parse(&self, bytes: &[u8]) -> Result<History, Error> {
        self.read_all(bytes)
    }

    fn read_all(&self, mut input: impl Read) -> Result<History, Error> {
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
    pub fn read(path: impl AsRef<Path>, format: Option<Format>) -> Result<History, Error> {
        Reader { format, ..Reader::default() }.read(path)
    }

    /// Reads UTF-8 text in memory. With no format given, it is recognised from the contents.
    pub fn parse(bytes: &[u8], format: Option<Format>) -> Result<History, Error> {
        Reader { format, ..Reader::default() }.parse(bytes)
    }
}
