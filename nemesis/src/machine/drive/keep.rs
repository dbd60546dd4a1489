//! The drive's own folder, in which hard links keep the node's files from being freed.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use tempfile::TempPath;

#[derive(Default)]
pub(super) struct Keep {
    folder: PathBuf,
    paths_given: u64,
}

/// A second name for a file, which is removed when this is dropped.
pub(super) struct Link {
    pub path: TempPath,
    pub inode: u64,
}

impl Keep {
    /// The folder must be on the same mount as the node's.
    pub fn new(folder: &Path) -> io::Result<Keep> {
        fs::create_dir_all(folder)?;
        Ok(Keep { folder: folder.into(), paths_given: 0 })
    }

    pub fn unused_path(&mut self) -> PathBuf {
        self.paths_given += 1;
        self.folder.join(self.paths_given.to_string())
    }

    /// A symbolic link is not followed.
    pub fn link(&mut self, file: &Path) -> io::Result<Link> {
        let path = self.unused_path();
        fs::hard_link(file, &path)?;
        Ok(Link { inode: path.symlink_metadata()?.ino(), path: TempPath::try_from_path(path)? })
    }
}
