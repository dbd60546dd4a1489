//! Finds and opens a history's file.

use flate2::read::MultiGzDecoder;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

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
