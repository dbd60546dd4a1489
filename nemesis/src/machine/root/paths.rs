//! Follows a path as a process would whose root is some folder, so that neither a link nor `..` leads out of it.

use nix::errno::Errno;
use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};

/// The kernel's own limit.
const MOST_LINKS: usize = 40;

/// Where `path` leads. The result is below `root` and has no links in it, but need not exist.
pub(crate) fn resolve(root: &Path, path: &Path) -> io::Result<PathBuf> {
    walk(root, path, false)
}

/// As [`resolve`], but if the last name is a link, the result is that link.
pub(crate) fn resolve_parent(root: &Path, path: &Path) -> io::Result<PathBuf> {
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => Ok(resolve(root, parent)?.join(name)),
        _ => resolve(root, path),
    }
}

/// As [`resolve`], and makes every folder on the way.
pub(crate) fn create_folder(root: &Path, path: &Path) -> io::Result<PathBuf> {
    walk(root, path, true)
}

/// The names in a path, with the first one last.
fn reversed(path: &Path) -> impl Iterator<Item = OsString> {
    let names = path.components().filter(|part| matches!(part, Component::Normal(_) | Component::ParentDir));
    names.rev().map(|name| name.as_os_str().into())
}

fn walk(root: &Path, path: &Path, creates: bool) -> io::Result<PathBuf> {
    let mut ahead: Vec<OsString> = reversed(path).collect();
    let (mut reached, mut links) = (root.to_owned(), 0);
    while let Some(name) = ahead.pop() {
        if name == ".." {
            if reached != root {
                reached.pop();
            }
            continue;
        }
        reached.push(name);
        match fs::read_link(&reached) {
            Ok(_) if links == MOST_LINKS => return Err(Errno::ELOOP.into()),
            Ok(target) => {
                links += 1;
                reached.pop();
                if target.is_absolute() {
                    reached = root.into();
                }
                ahead.extend(reversed(&target));
            }
            Err(error) if creates && error.kind() == io::ErrorKind::NotFound => fs::create_dir(&reached)?,
            Err(_) => {}
        }
    }
    Ok(reached)
}

/// Deletes whatever is there, without following a link.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(()),
        Err(error) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::symlink;

    #[test]
    fn no_path_leads_out_of_the_root() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        fs::create_dir_all(root.join("usr/lib")).unwrap();
        for (link, target) in [("lib", "usr/lib"), ("usr/etc", "/etc"), ("usr/up", "../../.."), ("round", "round")] {
            symlink(target, root.join(link)).unwrap();
        }
        for (path, expected) in [
            ("/lib/a", "usr/lib/a"),
            ("lib/../b", "usr/b"),
            ("usr/etc/passwd", "etc/passwd"),
            ("usr/up/usr/up/c", "c"),
            ("../../d", "d"),
            ("missing/../usr/etc", "etc"),
        ] {
            assert_eq!(resolve(root, path.as_ref()).unwrap(), root.join(expected), "{path}");
        }
        assert_eq!(resolve_parent(root, "usr/up/lib".as_ref()).unwrap(), root.join("lib"));
        assert!(resolve(root, "round/a".as_ref()).is_err());
    }
}
