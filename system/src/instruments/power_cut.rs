//! Leaves a stopped node's data folder as a power cut could, at the harshest that POSIX allows.

use super::shadow::{Names, Shadow};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// A disk writes this much wholly or not at all.
pub(crate) const SECTOR_BYTES: usize = 512;

/// What a power cut took.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PowerLoss {
    /// Bytes that were written and not synced.
    pub bytes: u64,
    /// Creates, renames and deletes that were undone.
    pub names: u64,
}

/// Mostly all that was not synced goes. Sometimes a part does, name by name and byte by byte.
pub fn cut_power(node_folder: &Path, seed: u64) -> io::Result<PowerLoss> {
    let shadow = Shadow::of(node_folder);
    // A node that has not started since its last cut has nothing to lose.
    let Some(durable) = shadow.durable_names() else { return Ok(PowerLoss::default()) };
    let rng = &mut SmallRng::seed_from_u64(seed);
    let share = if rng.random_bool(0.6) { 1.0 } else { 0.5 };
    let names = undo_names(&shadow, &durable, || rng.random_bool(share))?;
    let mut bytes = 0;
    for (name, inode) in shadow.list_data()? {
        let file = File::options().read(true).write(true).open(shadow.data.join(name))?;
        let length = file.metadata()?.len();
        let synced = shadow.durable_length(inode).min(length);
        let mut unsynced = vec![0; (length - synced) as usize];
        file.read_exact_at(&mut unsynced, synced)?;
        let written = synced + unsynced.iter().rposition(|&byte| byte != 0).map_or(0, |last| last as u64 + 1);
        let kept = if rng.random_bool(share) { synced } else { rng.random_range(synced..=written) };
        file.set_len(kept)?;
        // A later sector can reach the disk before an earlier one does.
        if kept > synced && rng.random_bool(0.5) {
            let sector = SECTOR_BYTES as u64;
            let start = rng.random_range(synced..kept) / sector * sector;
            let lost = start.max(synced)..kept.min(start + sector);
            file.write_all_at(&[0; SECTOR_BYTES][..(lost.end - lost.start) as usize], lost.start)?;
            bytes += lost.end - lost.start;
        }
        // The length can reach the disk before the bytes do.
        if rng.random_bool(0.2) {
            file.set_len(length)?;
        }
        bytes += written - kept;
    }
    fs::remove_dir_all(&shadow.folder)?;
    Ok(PowerLoss { bytes, names })
}

fn undo_names(shadow: &Shadow, durable: &Names, mut undoes: impl FnMut() -> bool) -> io::Result<u64> {
    let current = shadow.list_data()?;
    let all: BTreeSet<&String> = durable.keys().chain(current.keys()).collect();
    let mut undone = 0;
    for name in all.into_iter().filter(|&name| durable.get(name) != current.get(name) && undoes()) {
        let path = shadow.data.join(name);
        if current.contains_key(name) {
            fs::remove_file(&path)?;
        }
        if let Some(&inode) = durable.get(name) {
            fs::hard_link(shadow.held(inode), &path)?;
        }
        undone += 1;
    }
    Ok(undone)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The folder after some synced and some unsynced work, and then a cut.
    fn after_cut(seed: u64) -> Vec<(String, String)> {
        let root = tempfile::tempdir().unwrap();
        let shadow = Shadow::of(root.path());
        let path = |name| shadow.data.join(name);
        let write_and_sync = |name, text| {
            fs::write(path(name), text).unwrap();
            shadow.keep_whole(&path(name)).unwrap();
        };
        fs::create_dir(&shadow.data).unwrap();
        fs::write(path("deleted"), "d").unwrap();
        fs::write(path("renamed"), "old").unwrap();
        shadow.begin().unwrap();
        write_and_sync("log", "synced");
        shadow.keep_names(&shadow.list_data().unwrap()).unwrap();

        fs::write(path("log"), "synced, and more").unwrap();
        fs::remove_file(path("deleted")).unwrap();
        write_and_sync("created", "c");
        write_and_sync("draft", "new");
        fs::rename(path("draft"), path("renamed")).unwrap();
        cut_power(root.path(), seed).unwrap();
        let read =
            |entry: fs::DirEntry| (entry.file_name().into_string().unwrap(), fs::read_to_string(entry.path()).unwrap());
        let files: BTreeSet<_> = fs::read_dir(&shadow.data).unwrap().flatten().map(read).collect();
        files.into_iter().collect()
    }

    #[test]
    fn all_that_was_not_synced_can_go_and_nothing_else() {
        let outcomes: BTreeSet<_> = (0..60).map(after_cut).collect();
        let harshest =
            [("deleted", "d"), ("log", "synced"), ("renamed", "old")].map(|(name, text)| (name.into(), text.into()));
        assert!(outcomes.contains(&harshest[..]) && outcomes.len() > 10, "{outcomes:?}");
        for files in outcomes {
            let text = |wanted| &*files.iter().find(|(name, _)| name == wanted).unwrap().1;
            assert!(text("log").starts_with("synced") && ["old", "new"].contains(&text("renamed")), "{files:?}");
        }
    }
}
