//! Unpacks an image's layers, one on top of the other.
//!
//! Every path is followed as it would be in the container, so no entry reaches a file outside the tree. All files
//! belong to whoever unpacks them, who may read and write each one, as root may in a container.

use super::digest::Digest;
use crate::machine::root::container::{MOUNTED_FILES, MOUNTED_FOLDERS};
use crate::machine::root::paths::{create_folder, remove, resolve, resolve_parent};
use anyhow::{Context, Result, bail, ensure};
use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};
use tar::{Entry, EntryType};

/// The limits on all of an image's layers together, once they are decompressed.
pub(super) const LARGEST_IMAGE: u64 = 32 << 30;
pub(super) const MOST_ENTRIES: usize = 2_000_000;
/// An entry's long name and its attributes are read into memory, and may have this many bytes.
const LARGEST_HEADER: u64 = 1 << 20;
/// Folders are walked by recursion.
const DEEPEST_PATH: usize = 128;

const GZIP: &[u8] = &[0x1f, 0x8b];
const ZSTD: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];
const WHITEOUT: &[u8] = b".wh.";
const OPAQUE: &[u8] = b".wh..opq";

pub(super) fn is_compressed(start: &[u8]) -> bool {
    start.starts_with(GZIP) || start.starts_with(ZSTD)
}

/// It goes by the first bytes, since `docker save` gives no media type.
pub(super) fn decompressed<'a>(mut bytes: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
    Ok(match bytes.fill_buf()? {
        start if start.starts_with(GZIP) => Box::new(flate2::bufread::MultiGzDecoder::new(bytes)),
        start if start.starts_with(ZSTD) => Box::new(zstd::Decoder::with_buffer(bytes)?),
        _ => Box::new(bytes),
    })
}

/// Fails once more is read through it than has been allowed.
struct Rationed<'a, R> {
    bytes: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.bytes.read(buffer)?;
        let left = self.allowance.get().checked_sub(length as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("it has over 1 MiB between two files"))?);
        Ok(length)
    }
}

/// A user and a group.
pub(super) type Owner = (u32, u32);

pub(super) struct Tree {
    root: PathBuf,
    /// What the layers say of each folder.
    owners: HashMap<PathBuf, Owner>,
    /// What the present layer has written, with the folders above it. A whiteout hides only what lower layers wrote.
    written: HashSet<PathBuf>,
    bytes: u64,
    entries: usize,
}

impl Tree {
    pub fn new(root: PathBuf) -> io::Result<Tree> {
        fs::create_dir(&root)?;
        Ok(Tree { root, owners: HashMap::new(), written: HashSet::new(), bytes: 0, entries: 0 })
    }

    /// `diff_id` is the digest of the layer once it is decompressed.
    pub fn apply(&mut self, layer: impl Read, diff_id: &Digest) -> Result<()> {
        self.written.clear();
        let allowance = &Cell::new(LARGEST_HEADER);
        let bytes = decompressed(BufReader::with_capacity(1 << 16, layer))?;
        let mut archive = tar::Archive::new(diff_id.verifier(Rationed { bytes, allowance }));
        for entry in archive.entries()? {
            let mut entry = entry.context("it is not a tar archive, plain or compressed with gzip or zstd")?;
            (self.bytes, self.entries) = (self.bytes.saturating_add(entry.size()), self.entries + 1);
            ensure!(self.bytes <= LARGEST_IMAGE, "the image's files are over {} GiB", LARGEST_IMAGE >> 30);
            ensure!(self.entries <= MOST_ENTRIES, "the image has over {MOST_ENTRIES} files");
            allowance.set(entry.size() + LARGEST_HEADER);
            let path = entry.path()?.into_owned();
            self.add(&path, &mut entry).with_context(|| format!("cannot unpack {path:?}"))?;
            io::copy(&mut entry, &mut io::sink())?;
            allowance.set(LARGEST_HEADER);
        }
        archive.into_inner().finish()
    }

    fn add(&mut self, path: &Path, entry: &mut Entry<impl Read>) -> Result<()> {
        ensure!(path.components().all(|part| part != Component::ParentDir), "its path has .. in it");
        let kind = entry.header().entry_type();
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return Ok(()) };
        let depth = resolve(&self.root, parent)?.strip_prefix(&self.root)?.iter().count();
        ensure!(depth < DEEPEST_PATH, "it is more than {DEEPEST_PATH} folders deep");
        if kind.is_pax_global_extensions() {
            return Ok(());
        }
        let parent = create_folder(&self.root, parent)?;
        self.note_written(&parent);
        match name.as_bytes().strip_prefix(WHITEOUT) {
            Some(OPAQUE) => return Ok(self.hide_contents(&parent)?),
            Some(b"" | b"." | b"..") => bail!("it is a whiteout that names no file"),
            Some(hidden) => return Ok(self.hide(&parent.join(OsStr::from_bytes(hidden)))?),
            None => {}
        }
        let target = parent.join(name);
        self.note_written(&target);
        // Old archives mark a folder only with a slash.
        let is_folder = kind.is_dir() || (kind.is_file() && entry.path_bytes().ends_with(b"/"));
        let stays = is_folder && target.symlink_metadata().is_ok_and(|found| found.is_dir());
        if !stays {
            remove(&target)?;
        }
        let header = entry.header();
        let mode = header.mode()? & 0o1777;
        let link = || entry.link_name()?.context("it is a link to nothing");
        match kind {
            _ if is_folder => {
                fs::create_dir_all(&target)?;
                fs::set_permissions(&target, Permissions::from_mode(mode | 0o700))?;
                let id = |id: io::Result<u64>| id.ok().and_then(|id| id.try_into().ok()).unwrap_or(0);
                self.owners.insert(target, (id(header.uid()), id(header.gid())));
            }
            EntryType::Symlink => symlink(link()?, target)?,
            EntryType::Link => {
                let original = link()?;
                fs::hard_link(resolve_parent(&self.root, &original)?, target)
                    .with_context(|| format!("it is a hard link to {original:?}, which is no file in the image"))?;
            }
            // Only root may make a device, and a container's own are mounted over /dev.
            EntryType::Char | EntryType::Block | EntryType::Fifo => {}
            _ => {
                let modified = SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(header.mtime().unwrap_or(0)));
                let mut file = File::create_new(target)?;
                io::copy(entry, &mut file)?;
                let for_owner = if mode & 0o111 == 0 { 0o600 } else { 0o700 };
                file.set_permissions(Permissions::from_mode(mode | for_owner))?;
                file.set_modified(modified.unwrap_or(SystemTime::UNIX_EPOCH))?;
            }
        }
        Ok(())
    }

    fn note_written(&mut self, path: &Path) {
        path.ancestors().take_while(|path| self.written.insert(path.into())).for_each(drop);
    }

    /// Deletes what lower layers have put at this path.
    fn hide(&self, path: &Path) -> io::Result<()> {
        if !self.written.contains(path) {
            return remove(path);
        }
        if path.symlink_metadata().is_ok_and(|found| found.is_dir()) { self.hide_contents(path) } else { Ok(()) }
    }

    fn hide_contents(&self, folder: &Path) -> io::Result<()> {
        fs::read_dir(folder)?.try_for_each(|entry| self.hide(&entry?.path()))
    }

    /// Replaces whatever the image has where its machine's files are to be mounted.
    pub fn add_mount_points(&self) -> io::Result<()> {
        for path in MOUNTED_FOLDERS.into_iter().chain(MOUNTED_FILES) {
            create_folder(&self.root, Path::new(path).parent().unwrap_or(path.as_ref()))?;
            let target = resolve_parent(&self.root, path.as_ref())?;
            remove(&target)?;
            if MOUNTED_FOLDERS.contains(&path) { fs::create_dir(target) } else { fs::write(target, "") }?;
        }
        Ok(())
    }

    /// Who owns a folder in the image, unless that is root.
    pub fn owner_of(&self, folder: &str) -> Option<Owner> {
        self.owners.get(&resolve(&self.root, folder.as_ref()).ok()?).copied().filter(|&(user, _)| user != 0)
    }
}
