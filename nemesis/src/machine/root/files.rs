//! Copies an image's files into a node's folder, and tells them from what the node has written.
//!
//! A copy, unlike an overlay, is an ordinary folder, in which the drive follows every write wherever it goes.

use super::paths::{create_folder, remove, resolve};
use serde::{Deserialize, Serialize};
use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

/// An image's files.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ImageFiles {
    /// The folder in the cache, which is only ever read.
    pub tree: PathBuf,
    /// Where the image says that its data goes.
    pub volumes: Vec<PathBuf>,
    /// It is made if the image lacks it.
    pub working_dir: PathBuf,
    /// Paths in the image, each with the file or folder of this machine whose copy takes its place.
    pub copies: BTreeMap<PathBuf, PathBuf>,
}

/// Whether the entry at `copy` is the image's entry at `original`. What is in a folder does not count.
fn is_unchanged(copy: &Path, original: &Path) -> bool {
    let (Ok(ours), Ok(theirs)) = (copy.symlink_metadata(), original.symlink_metadata()) else { return false };
    let version = |file: &Metadata| (file.len(), file.mtime(), file.mtime_nsec());
    ours.file_type() == theirs.file_type()
        && match ours.is_symlink() {
            true => fs::read_link(copy).ok() == fs::read_link(original).ok(),
            false => ours.is_dir() || version(&ours) == version(&theirs),
        }
}

/// Calls `visit` for each entry with whether it is the image's. Of the image's folders it first visits what is in them.
fn compare(copy: &Path, original: &Path, visit: &mut dyn FnMut(&Path, bool) -> io::Result<()>) -> io::Result<()> {
    for entry in fs::read_dir(copy)? {
        let entry = entry?;
        let (copy, original) = (entry.path(), original.join(entry.file_name()));
        let is_unchanged = is_unchanged(&copy, &original);
        if is_unchanged && entry.file_type()?.is_dir() {
            compare(&copy, &original, visit)?;
        }
        visit(&copy, is_unchanged)?;
    }
    Ok(())
}

fn remove_if(path: &Path, is_unchanged: bool) -> io::Result<()> {
    match is_unchanged {
        // It stays if the node has written in it.
        true if path.symlink_metadata()?.is_dir() => fs::remove_dir(path).or(Ok(())),
        true => fs::remove_file(path),
        false => Ok(()),
    }
}

#[derive(Default)]
struct Copier {
    left_out: Vec<PathBuf>,
    /// The first copy of each file that has several names, by its inode.
    linked: HashMap<u64, PathBuf>,
}

impl Copier {
    /// What exists already stays as it is.
    fn copy_missing(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let about = from.symlink_metadata()?;
        match to.symlink_metadata() {
            _ if self.left_out.iter().any(|path| path == from) => return Ok(()),
            Ok(found) if found.is_dir() && about.is_dir() => {}
            Ok(_) => return Ok(()),
            Err(_) if about.is_dir() => {
                fs::create_dir(to)?;
                fs::set_permissions(to, Permissions::from_mode(about.mode() | 0o700))?;
            }
            Err(_) if about.is_symlink() => return symlink(fs::read_link(from)?, to),
            Err(_) if !about.is_file() => return Ok(()),
            Err(_) if about.nlink() == 1 => return copy_file(from, to, &about),
            Err(_) => {
                return match self.linked.entry(about.ino()) {
                    Entry::Occupied(first) => fs::hard_link(first.get(), to),
                    Entry::Vacant(first) => copy_file(from, first.insert(to.into()), &about),
                };
            }
        }
        for entry in fs::read_dir(from)? {
            let entry = entry?;
            self.copy_missing(&entry.path(), &to.join(entry.file_name()))?;
        }
        Ok(())
    }
}

fn copy_file(from: &Path, to: &Path, about: &Metadata) -> io::Result<()> {
    let mut copy = File::create_new(to)?;
    io::copy(&mut File::open(from)?, &mut copy)?;
    copy.set_permissions(about.permissions())?;
    copy.set_modified(about.modified()?)
}

/// Where the folder's own path leads for a process whose root it is.
fn own_path_within(folder: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(folder)?;
    Ok(create_folder(folder, path.parent().unwrap_or(&path))?.join(path.file_name().unwrap_or_default()))
}

impl ImageFiles {
    /// Gives the folder all that it lacks of the image. What it has of an `old` one goes first.
    pub fn install(&self, folder: &Path, old: Option<&ImageFiles>) -> io::Result<()> {
        if let Some(old) = old {
            for (path, _) in old.copies.iter().filter(|&(path, source)| self.copies.get(path) != Some(source)) {
                remove(&resolve(folder, path)?)?;
            }
            if old.tree != self.tree {
                old.remove_from(folder)?;
            }
        }
        let left_out = self.copies.keys().map(|path| resolve(&self.tree, path)).collect::<io::Result<_>>()?;
        Copier { left_out, ..Copier::default() }.copy_missing(&self.tree, folder)?;
        // A copy within another one goes first, and so wins.
        for (path, source) in self.copies.iter().rev() {
            create_folder(folder, path.parent().unwrap_or(path))?;
            Copier::default().copy_missing(&source.canonicalize()?, &resolve(folder, path)?)?;
        }
        for path in self.volumes.iter().chain([&self.working_dir]) {
            create_folder(folder, path)?;
        }
        // With this link, a path into the folder means the same file inside the container and outside it.
        let link = own_path_within(folder)?;
        if link.symlink_metadata().is_err() { symlink("/", link) } else { Ok(()) }
    }

    /// Leaves only what has been written since the image was installed.
    pub fn remove_from(&self, folder: &Path) -> io::Result<()> {
        // Looking for the link would otherwise make folders.
        folder.metadata()?;
        // The copies may be keys and passwords, and a run's folder is often passed on.
        for (copy, source) in self.placed_copies(folder).filter(|(copy, source)| is_unchanged(copy, source)) {
            if copy.is_dir() {
                compare(&copy, &source, &mut remove_if)?;
            }
            remove_if(&copy, true)?;
        }
        let link = own_path_within(folder)?;
        if link.is_symlink() {
            fs::remove_file(&link)?;
        }
        link.ancestors().skip(1).take_while(|path| *path != folder && fs::remove_dir(path).is_ok()).for_each(drop);
        compare(folder, &self.tree, &mut remove_if)
    }

    /// Where each of the copies is in the folder, with its source. One that is within another comes first.
    fn placed_copies(&self, folder: &Path) -> impl Iterator<Item = (PathBuf, PathBuf)> {
        let copies = self.copies.iter().rev();
        copies.filter_map(move |(path, source)| Some((resolve(folder, path).ok()?, source.canonicalize().ok()?)))
    }

    /// Makes the folder as it was when it was first installed.
    pub fn reset(&self, folder: &Path) -> io::Result<()> {
        compare(folder, &self.tree, &mut |path, is_unchanged| if is_unchanged { Ok(()) } else { remove(path) })?;
        self.install(folder, None)
    }

    /// Keeps those of the folder's files that the node has written. If any is in a volume, it keeps only those that are.
    pub fn retain_data(&self, folder: &Path, files: &mut Vec<PathBuf>) {
        for (copy, source) in self.placed_copies(folder).chain([(folder.into(), self.tree.clone())]) {
            let original = |rest: &Path| PathBuf::from_iter(source.iter().chain(rest));
            files.retain(|file| !file.strip_prefix(&copy).is_ok_and(|rest| is_unchanged(file, &original(rest))));
        }
        let volumes: Vec<PathBuf> = self.volumes.iter().filter_map(|volume| resolve(folder, volume).ok()).collect();
        let is_in_volume = |file: &PathBuf| volumes.iter().any(|volume| file.starts_with(volume));
        if files.iter().any(is_in_volume) {
            files.retain(is_in_volume);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files_in;

    fn image(folder: &Path, name: &str, files: &[(&str, &str)]) -> ImageFiles {
        let tree = folder.join(name);
        for (path, text) in files {
            fs::create_dir_all(tree.join(path).parent().unwrap()).unwrap();
            fs::write(tree.join(path), text).unwrap();
        }
        ImageFiles { tree, volumes: vec!["/data".into()], working_dir: "/".into(), copies: BTreeMap::new() }
    }

    fn listing(root: &Path) -> Vec<String> {
        let line = |file: PathBuf| {
            format!("{}={}", file.strip_prefix(root).unwrap().display(), fs::read_to_string(&file).unwrap())
        };
        let mut lines: Vec<String> = files_in(root).into_iter().map(line).collect();
        lines.sort();
        lines
    }

    #[test]
    fn what_a_node_wrote_is_told_from_its_image() {
        let folder = tempfile::tempdir().unwrap();
        let old = image(folder.path(), "old", &[("bin/server", "1"), ("bin/tool", "1"), ("etc/conf", "stock")]);
        let new = image(folder.path(), "new", &[("bin/server", "2"), ("etc/conf", "newer stock")]);
        let root = &folder.path().join("node");
        fs::create_dir(root).unwrap();
        old.install(root, None).unwrap();
        let data = || {
            let mut files = files_in(root);
            old.retain_data(root, &mut files);
            files
        };
        fs::write(root.join("etc/conf"), "edited").unwrap();
        assert_eq!(data(), [root.join("etc/conf")]);
        fs::write(root.join("data/log"), "x").unwrap();
        assert_eq!(data(), [root.join("data/log")]);
        assert_eq!(resolve(root, &root.join("data/log")).unwrap(), root.join("data/log"));

        new.install(root, Some(&old)).unwrap();
        assert_eq!(listing(root), ["bin/server=2", "data/log=x", "etc/conf=edited"]);
        new.remove_from(root).unwrap();
        assert_eq!(listing(root), ["data/log=x", "etc/conf=edited"]);
        new.reset(root).unwrap();
        assert_eq!(listing(root), ["bin/server=2", "etc/conf=newer stock"]);
        assert_eq!(listing(&old.tree), ["bin/server=1", "bin/tool=1", "etc/conf=stock"]);
    }

    #[test]
    fn copies_of_this_machines_files_are_not_left_behind() {
        let folder = tempfile::tempdir().unwrap();
        let own = image(folder.path(), "own", &[("password", "p"), ("tls/key", "k"), ("tls/conf", "c")]).tree;
        let mut files = image(folder.path(), "image", &[("etc/tls/key", "stock")]);
        let copies = [("/run/secret", "password"), ("/etc/tls", "tls"), ("/etc/tls/password", "password")];
        files.copies = copies.map(|(path, source)| (path.into(), own.join(source))).into();
        let root = &folder.path().join("node");
        fs::create_dir(root).unwrap();
        files.install(root, None).unwrap();
        assert_eq!(listing(root), ["etc/tls/conf=c", "etc/tls/key=k", "etc/tls/password=p", "run/secret=p"]);
        fs::write(root.join("etc/tls/conf"), "edited").unwrap();
        files.remove_from(root).unwrap();
        assert_eq!(listing(root), ["etc/tls/conf=edited"]);
        assert_eq!(listing(&own), ["password=p", "tls/conf=c", "tls/key=k"]);
    }
}
