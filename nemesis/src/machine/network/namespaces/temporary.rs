//! A temporary folder of a host's own, such as its `/tmp`.
//!
//! Users keep target files, programs and run folders in this machine's `/tmp`, so what is there must stay in
//! reach. Folders, programs and large files are shared through bind mounts. Small files are copied, so that a lock
//! or a pid file that some earlier run has left is not common to all hosts. Sockets are left out.

use anyhow::{Context, Result};
use nix::mount::{MsFlags, mount};
use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

const LARGEST_COPY: u64 = 64 << 10;

/// A path to an open folder, which leads there even when a mount covers it.
pub(crate) fn path_of(folder: &File) -> PathBuf {
    format!("/proc/self/fd/{}", folder.as_raw_fd()).into()
}

pub(crate) fn bind(source: &Path, target: &Path) -> Result<()> {
    mount(Some(source), target, None::<&str>, MsFlags::MS_BIND | MsFlags::MS_REC, None::<&str>)
        .with_context(|| format!("cannot mount over {}", target.display()))
}

pub(crate) struct TemporaryFolder {
    pub is_durable: bool,
    /// Where the host sees it.
    path: PathBuf,
    /// This machine's folder of that name.
    shared: File,
    /// The host's folder, in a view that has none of the bind mounts. Nothing that is deleted through this can be
    /// one of the user's files.
    own: File,
    /// The entries of `shared` that the host has been given. One that it deletes does not come back.
    given: HashSet<OsString>,
    /// Those of them that are mount points.
    mounted: HashSet<OsString>,
}

impl TemporaryFolder {
    /// Makes the folder `own`, and covers `path` with it.
    pub fn mount(path: PathBuf, shared: File, own: &Path, is_durable: bool) -> Result<TemporaryFolder> {
        fs::create_dir(own)?;
        fs::set_permissions(own, Permissions::from_mode(0o1777))?;
        bind(own, &path)?;
        let own = File::open(own)?;
        Ok(TemporaryFolder { is_durable, path, shared, own, given: HashSet::new(), mounted: HashSet::new() })
    }

    /// Keeps these shared entries from the host.
    #[cfg(target_arch = "x86_64")]
    pub fn withhold(&mut self, names: impl IntoIterator<Item = OsString>) {
        self.given.extend(names);
    }

    /// Gives the host the shared entries that it has not had yet. Call it inside the host's mount namespace.
    pub fn share(&mut self) -> Result<()> {
        for entry in fs::read_dir(path_of(&self.shared))?.flatten() {
            let name = entry.file_name();
            // It may have gone meanwhile or be closed to us, and the host may have its own of that name.
            if !self.given.contains(&name) && entry.metadata().is_ok_and(|about| self.give(&name, &about).is_ok()) {
                self.given.insert(name);
            }
        }
        Ok(())
    }

    fn give(&mut self, name: &OsStr, about: &Metadata) -> Result<()> {
        let (source, own) = (path_of(&self.shared).join(name), path_of(&self.own).join(name));
        if about.is_symlink() {
            return Ok(symlink(fs::read_link(source)?, own)?);
        } else if about.file_type().is_socket() {
            return Ok(());
        } else if about.is_file() && about.len() <= LARGEST_COPY && about.permissions().mode() & 0o111 == 0 {
            let (mut original, mut copy) = (File::open(source)?, File::create_new(own)?);
            io::copy(&mut original, &mut copy)?;
            copy.set_permissions(about.permissions())?;
            return Ok(copy.set_modified(about.modified()?)?);
        }
        if about.is_dir() { fs::create_dir(&own) } else { File::create_new(&own).map(drop) }?;
        bind(&source, &self.path.join(name)).inspect_err(|_| _ = fs::remove_dir(&own).or(fs::remove_file(&own)))?;
        self.mounted.insert(name.into());
        Ok(())
    }

    /// Deletes what the host has made or changed. The next [`TemporaryFolder::share`] renews the changed copies.
    pub fn empty(&mut self) -> Result<()> {
        let version = |about: Metadata| (about.len(), about.modified().ok());
        let mut kept = self.mounted.clone();
        for entry in fs::read_dir(path_of(&self.own))?.flatten() {
            let (name, path) = (entry.file_name(), entry.path());
            let original = path_of(&self.shared).join(&name);
            let Ok(about) = entry.metadata() else { continue };
            let is_folder = about.is_dir();
            let is_as_given = match about.is_symlink() {
                true => fs::read_link(original).ok() == fs::read_link(&path).ok(),
                false => fs::symlink_metadata(original).ok().map(version) == Some(version(about)),
            };
            if kept.contains(&name) || (self.given.contains(&name) && is_as_given) {
                kept.insert(name);
                continue;
            }
            // A client that sees the host's files may be at work in them.
            match if is_folder { fs::remove_dir_all(&path) } else { fs::remove_file(&path) } {
                Err(error) if !matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::DirectoryNotEmpty) => {
                    return Err(error).with_context(|| format!("cannot delete {}", self.path.join(name).display()));
                }
                _ => {}
            }
        }
        self.given = kept;
        Ok(())
    }
}
