//! The few file operations that durability rests on, behind a trait so that tests can fail or discard writes.

use super::reclaim;
use crate::instruments::syncs;
use anyhow::Context;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

pub(crate) trait Disk: Send + Sync {
    /// Opens a file for appending, and creates it if need be. The file and its name are durable.
    fn append(&self, path: &Path) -> io::Result<Box<dyn DiskFile>>;

    /// Durably renames a file that is wholly synced.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        remove_if_present(&from.with_added_extension(NOTE))?;
        fs::rename(from, to)?;
        sync_parent(to)
    }

    /// Durably removes a file, if it exists.
    fn remove(&self, path: &Path) -> io::Result<()> {
        let contents = OpenOptions::new().write(true).open(path);
        remove_if_present(&path.with_added_extension(NOTE))?;
        remove_if_present(path)?;
        sync_parent(path)?;
        contents.into_iter().for_each(reclaim::gradually);
        Ok(())
    }
}

pub(crate) trait DiskFile: Write + Send {
    fn sync(&mut self) -> io::Result<()>;

    /// May put zeros after the end of the file, for more writes of this size to replace. A sync then has only
    /// their bytes to write, and not the file's length and its list of blocks, which halves its cost.
    fn make_room(&mut self, _write_bytes: usize) -> io::Result<()> {
        Ok(())
    }

    /// Takes away the zeros of [`DiskFile::make_room`], and returns whether there were any.
    fn trim(&mut self) -> io::Result<bool> {
        Ok(false)
    }
}

/// Keeps each file's synced length in `<file>.synced`. The note is written after the sync and is not
/// synced itself, so it can say too little but never too much. It tells lost data from a torn write.
pub(super) struct RealDisk;

const NOTE: &str = "synced";

/// The room after a file's end is half of its length, but no more than this, and a file within one block gets none.
const MOST_ROOM_BYTES: u64 = 256 << 10;
const BLOCK_BYTES: u64 = 4096;
/// Room is written twice, which pays only for small writes. It is made when this many in a row would have fitted in it.
const WRITES_IN_ROOM: u64 = 16;

struct RealFile {
    file: File,
    path: PathBuf,
    note: File,
    /// Where the written bytes end, and where the zeros after them do.
    length: u64,
    room_end: u64,
    small_writes_in_a_row: u64,
    unsynced_bytes: u64,
}

fn encode_note(length: u64) -> Vec<u8> {
    let length = length.to_le_bytes();
    [&length[..], &crc32fast::hash(&length).to_le_bytes()].concat()
}

/// How much of a file is known to have been synced. A missing or torn note says nothing.
pub(super) fn synced_length(path: &Path) -> u64 {
    let note = fs::read(path.with_added_extension(NOTE)).unwrap_or_default();
    let length = note.first_chunk().map_or(0, |&length| u64::from_le_bytes(length));
    if note == encode_note(length) { length } else { 0 }
}

impl Disk for RealDisk {
    fn append(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        let note = OpenOptions::new().write(true).create(true).truncate(false).open(path.with_added_extension(NOTE))?;
        let file = OpenOptions::new().write(true).create(true).truncate(false).open(path)?;
        let length = file.metadata()?.len();
        let mut file = RealFile {
            file,
            path: path.into(),
            note,
            length,
            room_end: length,
            small_writes_in_a_row: 0,
            unsynced_bytes: 0,
        };
        file.sync()?;
        sync_parent(path)?;
        Ok(Box::new(file))
    }
}

impl Write for RealFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write_at(bytes, self.length)?;
        self.length += written as u64;
        self.unsynced_bytes += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl DiskFile for RealFile {
    fn sync(&mut self) -> io::Result<()> {
        syncs::pace(std::mem::take(&mut self.unsynced_bytes));
        syncs::record_file(&self.file, &self.path, Some(self.length), || self.file.sync_data())?;
        self.note.write_all_at(&encode_note(self.length), 0)
    }

    fn make_room(&mut self, write_bytes: usize) -> io::Result<()> {
        let room = MOST_ROOM_BYTES.min(self.length / 2);
        let is_small = WRITES_IN_ROOM * write_bytes as u64 <= room;
        self.small_writes_in_a_row = if is_small { self.small_writes_in_a_row + 1 } else { 0 };
        if self.length >= self.room_end.max(BLOCK_BYTES) && self.small_writes_in_a_row >= WRITES_IN_ROOM {
            self.file.write_all_at(&vec![0; room as usize], self.length)?;
            self.room_end = self.length + room;
            self.unsynced_bytes += room;
        }
        Ok(())
    }

    fn trim(&mut self) -> io::Result<bool> {
        let has_room = std::mem::replace(&mut self.room_end, self.length) > self.length;
        if has_room {
            self.file.set_len(self.length)?;
        }
        Ok(has_room)
    }
}

/// Takes every write and keeps none, for a folder that is only opened and read.
pub(crate) struct NoDisk;

impl Disk for NoDisk {
    fn append(&self, _: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(io::sink()))
    }
}

impl DiskFile for io::Sink {
    fn sync(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Makes a file's bytes durable, but not its name.
pub(super) fn sync_file(file: &File, path: &Path) -> io::Result<()> {
    syncs::record_file(file, path, None, || file.sync_data())
}

/// Makes the names in a file's folder durable, but no bytes.
pub(crate) fn sync_parent(path: &Path) -> io::Result<()> {
    let sync = || File::open(std::path::absolute(path)?.parent().expect("stored files are in a folder"))?.sync_all();
    syncs::record_folder(sync)
}

pub(crate) fn read_text(path: &Path) -> anyhow::Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

pub(crate) fn read_toml<T: serde::de::DeserializeOwned>(path: &Path) -> anyhow::Result<T> {
    toml::from_str(&read_text(path)?).with_context(|| format!("cannot use {}", path.display()))
}

fn remove_if_present(path: &Path) -> io::Result<()> {
    fs::remove_file(path).or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// Writes a new file that only its owner can read.
pub(crate) fn write_private(path: &Path, bytes: &[u8]) -> anyhow::Result<()> {
    let write = || {
        let mut file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path)?;
        file.write_all(bytes)?;
        sync_file(&file, path)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Replaces a small file so that a reader, or a crash, finds the old or the new one whole.
pub(crate) fn replace_file(path: &Path, bytes: &[u8]) -> anyhow::Result<()> {
    let draft = path.with_added_extension(format!("{:x}.draft", rand::random::<u32>()));
    write_private(&draft, bytes)?;
    fs::rename(draft, path).and_then(|()| sync_parent(path)).with_context(|| format!("cannot write {}", path.display()))
}
