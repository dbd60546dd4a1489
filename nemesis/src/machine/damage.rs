//! Damages a node's files and mends them. It runs where the files are, so their contents cross no connection.

use super::disk::{Damage, DataFile};
use anyhow::{Context, Result, ensure};
use std::fs;
use std::path::{Path, PathBuf};

/// Only the files that were written last are offered, since a system may have thousands that it never reads.
const RECENT_FILES: usize = 3;
const LARGEST_FILE: u64 = 256 << 20;

/// A file with what it held when it was read.
pub(super) struct Snapshot {
    path: PathBuf,
    bytes: Vec<u8>,
}

impl Snapshot {
    /// Those of the files that were written last, if they hold anything but zeros.
    pub fn of_recent(files: Vec<PathBuf>) -> Vec<Snapshot> {
        let with_time = |file: PathBuf| {
            // A simulator pins the times that this call gives, and not those of `metadata`.
            let about = nix::sys::stat::stat(&file).ok().filter(|about| about.st_size as u64 <= LARGEST_FILE)?;
            Some(((about.st_mtime, about.st_mtime_nsec), file))
        };
        let mut files: Vec<_> = files.into_iter().filter_map(with_time).collect();
        files.sort_unstable();
        let read =
            files.into_iter().rev().filter_map(|(_, path)| Some(Snapshot { bytes: fs::read(&path).ok()?, path }));
        read.take(RECENT_FILES).filter(|snapshot| snapshot.describe().used > 0).collect()
    }

    pub fn describe(&self) -> DataFile {
        let used = self.bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        DataFile { path: self.path.clone(), used: used as u64 }
    }

    pub fn is_outdated(&self) -> bool {
        fs::read(&self.path).is_ok_and(|now| now != self.bytes)
    }
}

/// What it takes to undo some damage.
pub(super) struct Damaged {
    pub path: PathBuf,
    whole: Vec<u8>,
    damage: Damage,
}

impl Damaged {
    pub fn inflict(path: &Path, damage: Damage, old_copies: &[Snapshot]) -> Result<Damaged> {
        let whole = fs::read(path)?;
        let mut bytes = whole.clone();
        match damage {
            Damage::Flip { byte, bit } => {
                ensure!(bit < 8, "a byte has no bit {bit}");
                *bytes.get_mut(byte as usize).context("the file is shorter than that")? ^= 1 << bit;
            }
            Damage::Truncate(length) => bytes.truncate(length as usize),
            Damage::OldCopy => {
                let copy = old_copies.iter().find(|copy| copy.path == path).context("no copy of the file was taken")?;
                bytes.clone_from(&copy.bytes);
            }
        }
        fs::write(path, bytes)?;
        Ok(Damaged { path: path.into(), whole, damage })
    }

    /// The node may have written more since, which the repair of a flipped bit must keep.
    pub fn mend(&self) -> Result<()> {
        let Ok(mut bytes) = fs::read(&self.path) else { return Ok(()) };
        let Damage::Flip { byte, bit } = self.damage else { return Ok(fs::write(&self.path, &self.whole)?) };
        let (at, good) = (byte as usize, self.whole[byte as usize]);
        if bytes.starts_with(&self.whole[..at]) && bytes.get(at) == Some(&(good ^ 1 << bit)) {
            bytes[at] = good;
        }
        Ok(fs::write(&self.path, bytes)?)
    }
}
