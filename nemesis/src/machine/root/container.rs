//! What a command is run with when its root is a node's folder.

use super::paths::resolve;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::Metadata;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// The folders and the files that a container takes from its machine, and not from its image.
pub(crate) const MOUNTED_FOLDERS: [&str; 3] = ["/dev", "/proc", "/sys"];
pub(crate) const MOUNTED_FILES: [&str; 2] = ["/etc/hosts", "/etc/hostname"];

/// A root, a user, a working folder and an environment. `Image::container` makes one.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Container {
    /// The folder that its processes see as `/`.
    pub root: PathBuf,
    /// The user that they run as, who owns every file.
    pub uid: u32,
    /// Their group.
    pub gid: u32,
    /// Where they start, as they see it.
    pub working_dir: PathBuf,
    /// All of their variables, since they inherit none.
    pub env: BTreeMap<String, String>,
}

impl Container {
    /// What its root has at this path, if anything.
    pub fn metadata(&self, path: &Path) -> Option<Metadata> {
        resolve(&self.root, path).and_then(|path| path.metadata()).ok()
    }

    /// Whether its processes find their machine's files at this path, and not their root's.
    pub fn is_mounted(&self, path: &Path) -> bool {
        resolve(&self.root, path).is_ok_and(|path| mount_points(&self.root).any(|(_, point)| path.starts_with(point)))
    }

    /// Whether a command that starts with this word would find its program.
    pub fn has_program(&self, program: &str) -> bool {
        let is_program = |path: &Path| {
            let found = self.metadata(&self.working_dir.join(path));
            found.is_some_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
        };
        if program.contains('/') {
            return is_program(program.as_ref());
        }
        self.env.get("PATH").into_iter().flat_map(std::env::split_paths).any(|folder| is_program(&folder.join(program)))
    }
}

/// Each path that is mounted, with the place in `root` that it covers.
pub(crate) fn mount_points(root: &Path) -> impl Iterator<Item = (&'static str, PathBuf)> {
    let paths = MOUNTED_FOLDERS.into_iter().chain(MOUNTED_FILES);
    paths.filter_map(move |path| Some((path, resolve(root, path.as_ref()).ok()?)))
}
