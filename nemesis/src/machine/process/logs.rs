//! Keeps a process's log from growing without bound.
//!
//! The process holds the file open for appending, so it is copied and emptied in place. A line that
//! is written between the two steps is lost, unless its writer is held.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::RwLock;

const MOST_BYTES: u64 = 8 << 20;
/// Of a burst, only the end is kept.
const MOST_COPIED: u64 = 2 * MOST_BYTES;

static WRITERS: RwLock<()> = RwLock::new(());

pub(crate) fn append(mut log: &File, bytes: &[u8]) -> io::Result<()> {
    let _writing = WRITERS.read();
    log.write_all(bytes)
}

/// Keeps [`append`] from writing to any log until the result is dropped.
pub(crate) fn hold_writers() -> impl Sized {
    WRITERS.write()
}

/// Moves the contents of a full log to `<log>.1`, in place of what was there. The first time after an
/// anomaly, both go to `<log>.anomaly` instead, which nothing replaces.
pub(crate) fn rotate_if_full(log: &Path, has_anomaly: bool) -> io::Result<()> {
    if fs::metadata(log)?.len() <= MOST_BYTES {
        return Ok(());
    }
    let older = log.with_added_extension("1");
    let kept = log.with_added_extension("anomaly");
    let mut copy = if has_anomaly && !kept.exists() {
        if older.exists() {
            fs::rename(older, &kept)?;
        }
        File::options().create(true).append(true).open(kept)?
    } else {
        File::create(older)?
    };
    let file = File::options().read(true).write(true).open(log)?;
    (&file).seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(MOST_COPIED)))?;
    io::copy(&mut (&file).take(MOST_COPIED), &mut copy)?;
    file.set_len(0)
}

pub(crate) fn tail(log: &Path, lines: usize) -> String {
    let log = String::from_utf8_lossy(&latest(log)).into_owned();
    let all: Vec<&str> = log.lines().collect();
    all[all.len().saturating_sub(lines)..].join("\n")
}

/// The log, after the part that came before it.
fn latest(log: &Path) -> Vec<u8> {
    let read = |path: &Path| fs::read(path).ok();
    let before = read(&log.with_added_extension("1")).or_else(|| read(&log.with_added_extension("anomaly")));
    [before, read(log)].map(Option::unwrap_or_default).concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_keeps_its_latest_part_and_that_around_the_first_anomaly() {
        let folder = tempfile::tempdir().unwrap();
        let log = folder.path().join("n1.log");
        let mut writer = File::options().create(true).append(true).open(&log).unwrap();
        for (letter, has_anomaly) in [(b'a', false), (b'b', false), (b'c', true), (b'd', true), (b'e', true)] {
            writer.write_all(&vec![letter; MOST_BYTES as usize + 1]).unwrap();
            rotate_if_full(&log, has_anomaly).unwrap();
        }
        writer.write_all(b"f").unwrap();
        rotate_if_full(&log, true).unwrap();
        let letters = |name| {
            let mut letters = fs::read(folder.path().join(name)).unwrap();
            letters.dedup();
            String::from_utf8(letters).unwrap()
        };
        assert_eq!(["n1.log.anomaly", "n1.log.1", "n1.log"].map(letters), ["bc", "e", "f"]);
        assert!(latest(&log).ends_with(b"ef"));
    }
}
