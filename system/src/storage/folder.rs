//! The data folder's format version and its lock.

use super::disk::{Disk, RealDisk, read_text, sync_file, sync_parent, write_private};
use anyhow::{Context, Result, bail, ensure};
use std::fs::{self, File, TryLockError};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Everything in the folder is positional MessagePack, so a change to any stored type needs a new
/// version and a migration.
const FORMAT: &str = "3";
/// Each later format only adds kinds of record, and fields that have defaults, so it reads these files as they are.
const OLDER_FORMATS: [&str; 2] = ["1", "2"];
/// A new folder holds nothing that format 2 lacks, so a node of that version can start on it too.
const NEW_FOLDER_FORMAT: &str = "2";

/// An open data folder. No other process can open it while a copy of this exists.
#[derive(Clone)]
pub(crate) struct DataFolder {
    pub path: PathBuf,
    pub disk: Arc<dyn Disk>,
    _lock: Option<Arc<File>>,
}

impl DataFolder {
    /// Takes no lock: nobody runs a node that is still being made, and a process that forks
    /// meanwhile would hold the lock against the node itself.
    pub fn create(path: &Path) -> Result<DataFolder> {
        fs::create_dir(path).with_context(|| format!("cannot create {}", path.display()))?;
        write_private(&path.join("format"), format!("{NEW_FOLDER_FORMAT}\n").as_bytes())?;
        sync_parent(path)?;
        Ok(DataFolder { path: path.into(), disk: Arc::new(RealDisk), _lock: None })
    }

    /// Never creates: a node that has forgotten its votes and its log could undo a commit.
    pub fn open(path: &Path) -> Result<DataFolder> {
        let (format_path, shown) = (path.join("format"), path.display());
        let lock = File::open(&format_path).with_context(|| {
            format!("{shown} is not a data folder; a node that lost its data needs `shardkv member replace`")
        })?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("{shown} is in use by another process"),
            locked => locked.with_context(|| format!("cannot lock {shown}"))?,
        }
        let format = read_text(&format_path)?;
        let format = format.trim();
        ensure!(
            format == FORMAT || OLDER_FORMATS.contains(&format),
            "{shown} has format {format:?}, and this version reads 1 to {FORMAT}"
        );
        Ok(DataFolder { path: path.into(), disk: Arc::new(RealDisk), _lock: Some(Arc::new(lock)) })
    }

    pub fn on(self, disk: impl Disk + 'static) -> DataFolder {
        DataFolder { disk: Arc::new(disk), ..self }
    }

    /// Call it before anything new is written, so that an older version refuses the folder and does
    /// not misread it. One byte changes in place, so a power cut leaves one format or the other.
    pub fn upgrade(&self) -> Result<()> {
        let path = self.path.join("format");
        let upgrade = || {
            let format = fs::read_to_string(&path)?;
            if let Some(at) = OLDER_FORMATS.iter().find_map(|&older| format.find(older)) {
                File::options().write(true).open(&path)?.write_all_at(FORMAT.as_bytes(), at as u64)?;
                tracing::info!(from = format.trim(), to = FORMAT, "upgraded the data folder's format");
            }
            // Also if an earlier process was killed between the write and the sync.
            sync_file(&File::open(&path)?, &path)
        };
        upgrade().with_context(|| format!("cannot write {}", path.display()))
    }

    /// The rest of the name and the path of each file whose name starts with `prefix`, notes aside.
    pub(super) fn list(&self, prefix: &str) -> std::io::Result<Vec<(String, PathBuf)>> {
        let mut files = Vec::new();
        for entry in fs::read_dir(&self.path)? {
            let entry = entry?;
            if let Some(rest) = entry.file_name().to_string_lossy().strip_prefix(prefix)
                && !rest.contains('.')
            {
                files.push((rest.to_owned(), entry.path()));
            }
        }
        Ok(files)
    }
}
