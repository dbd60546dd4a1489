//! The snapshot file: one MessagePack value and its CRC-32. Also the file that collects one
//! arriving from the leader.

use super::disk::DiskFile;
use super::{DataFolder, reclaim};
use crate::instruments::{Mark, Point};
use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

const BUFFER: usize = 256 << 10;
/// One huge sync at the end would hold up the log's syncs behind it.
const SYNC_EVERY: u64 = 256 << 10;

/// Tells snapshots apart, so that a transfer resumes after either side restarts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SnapshotTag {
    pub length: u64,
    checksum: u32,
}

/// An open snapshot whose checksum is right. It stays readable after a newer one replaces it.
#[derive(Clone)]
pub(crate) struct SnapshotFile {
    file: Arc<File>,
    pub tag: SnapshotTag,
}

fn open_to_read_and_free(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).open(path)
}

impl SnapshotFile {
    pub fn current(folder: &DataFolder) -> Result<Option<SnapshotFile>> {
        let path = folder.path.join("snapshot");
        path.try_exists()?.then(|| Self::open(path)).transpose()
    }

    fn open(path: PathBuf) -> Result<SnapshotFile> {
        let file = open_to_read_and_free(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let length = file.metadata()?.len();
        let (mut hasher, mut buffer, mut trailer) = (crc32fast::Hasher::new(), Vec::new(), [0; 4]);
        let mut body = (&file).take(length.saturating_sub(4));
        while (&mut body).take(BUFFER as u64).read_to_end(&mut buffer)? > 0 {
            hasher.update(&buffer);
            buffer.clear();
        }
        let checksum = hasher.finalize();
        let whole = (&file).read_exact(&mut trailer).is_ok() && u32::from_le_bytes(trailer) == checksum;
        ensure!(whole, "{} is damaged: its checksum is wrong", path.display());
        Ok(SnapshotFile { file: Arc::new(file), tag: SnapshotTag { length, checksum } })
    }

    /// Makes `state` the folder's snapshot. Calls must not overlap.
    pub fn save(folder: &DataFolder, state: &impl Serialize) -> Result<SnapshotFile> {
        let (draft, path) = (folder.path.join("snapshot-draft"), folder.path.join("snapshot"));
        let save = || -> Result<SnapshotFile> {
            folder.disk.remove(&draft)?;
            let file = Draft { file: folder.disk.append(&draft)?, hasher: crc32fast::Hasher::new(), unsynced: 0 };
            let mut body = BufWriter::with_capacity(BUFFER, file);
            rmp_serde::encode::write(&mut body, state)?;
            let Draft { mut file, hasher, .. } = body.into_inner().map_err(io::IntoInnerError::into_error)?;
            let checksum = hasher.finalize();
            file.write_all(&checksum.to_le_bytes())?;
            Point::SnapshotBeforeSync.pass_blocking();
            file.sync()?;
            Point::SnapshotBeforeRename.pass_blocking();
            folder.disk.rename(&draft, &path)?;
            Point::SnapshotSaved.pass_blocking();
            let file = open_to_read_and_free(&path)?;
            Ok(SnapshotFile { tag: SnapshotTag { length: file.metadata()?.len(), checksum }, file: Arc::new(file) })
        };
        save().with_context(|| format!("cannot write {}", path.display()))
    }

    /// For one that has been durably replaced. If a transfer is still reading it, that frees it instead.
    pub fn retire(self) {
        Arc::into_inner(self.file).into_iter().for_each(reclaim::gradually);
    }

    pub fn load<T: DeserializeOwned>(&self) -> Result<T> {
        let reader = BufReader::with_capacity(BUFFER, ReadAt { file: &self.file, offset: 0 });
        rmp_serde::from_read(reader).context("cannot decode the snapshot")
    }

    pub fn chunk(&self, offset: u64, limit: usize) -> io::Result<Bytes> {
        let mut chunk = Vec::with_capacity(limit);
        ReadAt { file: &self.file, offset }.take(limit as u64).read_to_end(&mut chunk)?;
        Ok(chunk.into())
    }
}

pub(crate) enum Incoming {
    /// This many bytes have arrived.
    Partial(u64),
    Whole(SnapshotFile),
}

impl Incoming {
    /// Adds a chunk if it is the next one. The file is not synced: its checksum shows any loss, and
    /// the transfer then starts again. Calls must not overlap.
    pub fn receive(folder: &DataFolder, tag: SnapshotTag, offset: u64, chunk: &[u8]) -> Result<Incoming> {
        let path = folder.path.join(format!("incoming-{:08x}-{}", tag.checksum, tag.length));
        let receive = || -> io::Result<u64> {
            if !path.exists() {
                Self::discard(folder)?;
            }
            let mut file = File::options().append(true).create(true).open(&path)?;
            if file.metadata()?.len() == offset {
                file.write_all(chunk)?;
                Mark::LaterSnapshotChunk.reach_if(offset > 0);
                Point::InstallChunk.pass_blocking();
            } else {
                Mark::SnapshotResumed.reach();
            }
            Ok(file.metadata()?.len())
        };
        let held = receive().with_context(|| format!("cannot write {}", path.display()))?;
        if held < tag.length {
            return Ok(Incoming::Partial(held));
        }
        let whole = SnapshotFile::open(path);
        Self::discard(folder)?;
        Ok(whole.map_or(Incoming::Partial(0), Incoming::Whole))
    }

    /// Removes what unfinished transfers left.
    pub fn discard(folder: &DataFolder) -> io::Result<()> {
        folder.list("incoming-")?.into_iter().try_for_each(|(_, path)| fs::remove_file(path))
    }
}

/// Several transfers may read one file, so they cannot share its cursor.
struct ReadAt<'a> {
    file: &'a File,
    offset: u64,
}

impl Read for ReadAt<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, self.offset).inspect(|&count| self.offset += count as u64)
    }
}

/// A snapshot that is being written, and is checksummed and synced as it goes.
struct Draft {
    file: Box<dyn DiskFile>,
    hasher: crc32fast::Hasher,
    unsynced: u64,
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.unsynced >= SYNC_EVERY {
            let began = Instant::now();
            self.file.sync()?;
            // Leaves the disk to the log for half of the time.
            std::thread::sleep(began.elapsed());
            self.unsynced = 0;
        }
        let count = self.file.write(bytes)?;
        self.hasher.update(&bytes[..count]);
        self.unsynced += count as u64;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_transfer_resumes_and_starts_again_after_damage() {
        let root = tempfile::tempdir().unwrap();
        let [from, to] = ["from", "to"].map(|name| DataFolder::create(&root.path().join(name)).unwrap());
        let state: Vec<u64> = (0..100).collect();
        let snapshot = SnapshotFile::save(&from, &state).unwrap();
        let send = |offset, chunk: &[u8]| Incoming::receive(&to, snapshot.tag, offset, chunk).unwrap();
        let (head, tail) = (snapshot.chunk(0, 60).unwrap(), snapshot.chunk(60, 60).unwrap());

        assert!(matches!(send(0, &[0; 60]), Incoming::Partial(60)));
        assert!(matches!(send(60, &tail), Incoming::Partial(0)), "the checksum is wrong");
        assert!(matches!(send(0, &head), Incoming::Partial(60)));
        assert!(matches!(send(0, &head), Incoming::Partial(60)), "a restarted sender learns where to go on");
        let Incoming::Whole(received) = send(60, &tail) else { panic!("incomplete") };
        assert_eq!(received.load::<Vec<u64>>().unwrap(), state);
        assert!(to.list("incoming-").unwrap().is_empty());
    }
}
