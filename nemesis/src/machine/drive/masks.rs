//! Masks the paths in a node's folder, so that the same code has the same site whatever it calls its files.
//!
//! Numbers show in a name itself. A random name does not, so it is known by the way in which it is created, or else by
//! the others like it that came before.

use checker::events::masked;
use std::collections::{BTreeMap, VecDeque};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// Libraries give a temporary name at least six random characters, and a few names may share one by chance.
const SHORTEST_RANDOM_PART: usize = 5;
/// So many names of one length make a family if the earlier ones are gone, and so many if they stay.
const FAMILY_THAT_GOES: usize = 3;
const FAMILY_THAT_STAYS: usize = 8;
/// The bound on each of the tables.
const MOST_REMEMBERED: usize = 256;

/// The names of one length that differ only in their middle.
struct Family {
    start: String,
    end: String,
    length: usize,
}

#[derive(Default)]
pub(super) struct Masks {
    /// The latest names that were created as temporary files are, each with its mask.
    temporary: VecDeque<(String, String)>,
    /// The latest names that were created, by their folder and their length.
    created: BTreeMap<(PathBuf, usize), Vec<String>>,
    families: Vec<Family>,
}

impl Family {
    fn of(names: &[String]) -> Option<Family> {
        let first = names.first()?;
        let is_shared = |&place: &usize| names.iter().all(|name| name.as_bytes()[place] == first.as_bytes()[place]);
        let from = (0..first.len()).take_while(is_shared).count();
        let to = first.len() - (from..first.len()).rev().take_while(is_shared).count();
        let is_random = to - from >= SHORTEST_RANDOM_PART && names.iter().all(|name| !name[from..to].contains('.'));
        is_random.then(|| Family { start: first[..from].into(), end: first[to..].into(), length: first.len() })
    }

    fn has(&self, name: &str) -> bool {
        let middle = name.strip_prefix(&self.start).and_then(|rest| rest.strip_suffix(&self.end));
        name.len() == self.length && middle.is_some_and(|middle| !middle.contains('.'))
    }
}

/// Puts `*` for the part of a temporary file's name that looks most random.
fn without_random_part(name: &str) -> Option<String> {
    let oddness = |part: &&str| (!part.bytes().all(|byte| byte.is_ascii_lowercase()), part.starts_with("tmp"));
    let part = name.split(['.', '-']).filter(|part| part.len() > SHORTEST_RANDOM_PART).max_by_key(oddness)?;
    let (start, end) = name.rsplit_once(part)?;
    Some(format!("{}*{}", masked(start), masked(end)))
}

impl Masks {
    /// For an entry that is about to be created. `is_private` says that it is opened as `mkstemp` would.
    pub fn note_creation(&mut self, path: &Path, is_private: bool) {
        let name = path.file_name().and_then(OsStr::to_str).filter(|name| name.is_ascii());
        let (Some(folder), Some(name)) = (path.parent(), name) else { return };
        if self.learned(name).is_some() {
            return;
        }
        if let Some(mask) = without_random_part(name).filter(|_| is_private) {
            self.temporary.truncate(MOST_REMEMBERED);
            return self.temporary.push_front((name.into(), mask));
        }
        if self.created.len() >= MOST_REMEMBERED {
            self.created.clear();
        }
        let names = self.created.entry((folder.into(), name.len())).or_default();
        let template = masked(name);
        names.retain(|known| masked(known) != template);
        let has_gone = |known: &&String| folder.join(known).symlink_metadata().is_err();
        let mut gone: Vec<String> = names.iter().filter(has_gone).cloned().collect();
        gone.push(name.into());
        names.push(name.into());
        let latest = |names: &[String], count: usize| Family::of(&names[names.len().checked_sub(count)?..]);
        let family = latest(&gone, FAMILY_THAT_GOES).or_else(|| latest(names, FAMILY_THAT_STAYS));
        names.drain(..names.len().saturating_sub(FAMILY_THAT_STAYS));
        if self.families.len() < MOST_REMEMBERED {
            self.families.extend(family);
        }
    }

    fn learned(&self, name: &str) -> Option<String> {
        if let Some((_, mask)) = self.temporary.iter().find(|(known, _)| known == name) {
            return Some(mask.clone());
        }
        let Family { start, end, .. } = self.families.iter().find(|family| family.has(name))?;
        Some(format!("{}*{}", masked(start), masked(end)))
    }

    /// `path` is relative to the node's folder.
    pub fn apply(&self, path: &str) -> String {
        Vec::from_iter(path.split('/').map(|name| self.learned(name).unwrap_or_else(|| masked(name)))).join("/")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mask_after(created: &[&str], is_private: bool, path: &str) -> String {
        let mut masks = Masks::default();
        created.iter().for_each(|name| masks.note_creation(&Path::new("/nowhere").join(name), is_private));
        masks.apply(path)
    }

    #[test]
    fn a_private_temporary_file_is_masked_at_once() {
        for (name, mask) in
            [("tmpab_c3de1", "*"), ("tmpqwertyui.snapshot", "*.snapshot"), ("snapshot.aXbYcZ", "snapshot.*")]
        {
            assert_eq!(mask_after(&[name], true, name), mask);
        }
    }

    #[test]
    fn random_names_are_learned_and_fixed_ones_stay() {
        let random = ["new-qwerty.db", "new-asdfgh.db", "new-zxcvbn.db"];
        assert_eq!(mask_after(&random[..2], false, "new-asdfgh.db"), "new-asdfgh.db");
        assert_eq!(mask_after(&random, false, "new-poiuyt.db/part7"), "new-*.db/partN");
        let fixed = ["snapshot.tmp", "manifest.tmp", "snapshot.tmp", "manifest.tmp", "wal-00000001", "wal-00000002"];
        assert_eq!(mask_after(&fixed, false, "snapshot.tmp"), "snapshot.tmp");
    }
}
