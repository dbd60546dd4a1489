//! Random programs on a drive, against a model that keeps a whole second copy of every file and folder.

#![cfg(target_os = "linux")]

use nemesis::{Drive, Filesystem};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

const PAGE: usize = 4096;
const FOLDERS: [&str; 2] = ["a", "b"];

#[derive(Default)]
struct File {
    cached: Vec<u8>,
    on_disk: Vec<u8>,
    truncated_to: Option<usize>,
}

#[derive(Default)]
struct Model {
    files: Vec<File>,
    /// Each path, with the number of its file.
    names: BTreeMap<String, usize>,
    names_on_disk: BTreeMap<String, usize>,
}

impl File {
    /// Makes one change, and gives the Python that does the same to the file at `path`.
    fn change(&mut self, rng: &mut ChaCha8Rng) -> String {
        let start = rng.random_range(0..=self.cached.len() + PAGE);
        let (end, byte) = (start + rng.random_range(1..2 * PAGE), rng.random_range(1..=u8::MAX));
        let bytes = format!("bytes([{byte}]) * {}", end - start);
        match rng.random_range(0..8) {
            0 => {
                (self.on_disk, self.truncated_to) = (self.cached.clone(), None);
                "os.fdatasync(file)".into()
            }
            1 | 2 if start < self.cached.len() => {
                self.cached.truncate(start);
                self.truncated_to = Some(start.min(self.truncated_to.unwrap_or(start)));
                format!("os.ftruncate(file, {start})")
            }
            3 if end <= self.cached.len() => {
                self.cached[start..end].fill(byte);
                format!("mmap.mmap(file, 0)[{start}:{end}] = {bytes}")
            }
            kind => {
                self.cached.resize(self.cached.len().max(end), 0);
                self.cached[start..end].fill(byte);
                if kind != 4 {
                    return format!("os.pwrite(file, {bytes}, {start})");
                }
                self.on_disk.truncate(self.truncated_to.take().unwrap_or(usize::MAX));
                self.on_disk.resize(self.on_disk.len().max(end), 0);
                let pages = start / PAGE * PAGE..end.next_multiple_of(PAGE).min(self.on_disk.len());
                self.on_disk[pages.clone()].copy_from_slice(&self.cached[pages]);
                format!("os.pwritev(file, [{bytes}], {start}, os.RWF_DSYNC)")
            }
        }
    }
}

impl Model {
    /// Takes one step, and gives the Python that does the same.
    fn step(&mut self, rng: &mut ChaCha8Rng) -> String {
        let [path, other] = [(); 2].map(|()| format!("{}/{}", FOLDERS[rng.random_range(0..2)], rng.random_range(0..2)));
        let Some(&file) = self.names.get(&path) else {
            self.names.insert(path.clone(), self.files.len());
            self.files.push(File::default());
            return format!("open('{path}', 'x')");
        };
        match rng.random_range(0..16) {
            0 => {
                self.names.remove(&path);
                format!("os.unlink('{path}')")
            }
            1 if self.names.get(&other) != Some(&file) => {
                self.names.remove(&path);
                self.names.insert(other.clone(), file);
                format!("os.rename('{path}', '{other}')")
            }
            2 if !self.names.contains_key(&other) => {
                self.names.insert(other.clone(), file);
                format!("os.link('{path}', '{other}')")
            }
            3 | 4 => {
                let folder = &path[..1];
                self.names_on_disk.retain(|name, _| !name.starts_with(folder));
                self.names_on_disk.extend(self.names.clone().into_iter().filter(|(name, _)| name.starts_with(folder)));
                format!("os.fsync(os.open('{folder}', os.O_RDONLY))")
            }
            _ => format!("file = os.open('{path}', os.O_RDWR); {}; os.close(file)", self.files[file].change(rng)),
        }
    }
}

#[test]
#[ignore = "needs python3"]
fn a_first_cut_leaves_exactly_what_was_synced() {
    for seed in 0..40 {
        let (rng, mut model) = (&mut ChaCha8Rng::seed_from_u64(seed), Model::default());
        let script =
            (0..120).map(|_| model.step(rng)).fold("import mmap, os".to_string(), |all, line| all + "\n" + &line);
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("node");
        FOLDERS.iter().for_each(|name| fs::create_dir_all(folder.join(name)).unwrap());
        let drive = Drive::new(&folder, Some(Filesystem::Posix)).unwrap();
        let mut command = Command::new("python3");
        nemesis::supervise(command.args(["-S", "-c", &script]).current_dir(&folder), Some(&drive), None);
        assert!(command.status().unwrap().success(), "seed {seed}");
        drive.cut_power(seed).unwrap();
        for path in FOLDERS.iter().flat_map(|name| [0, 1].map(|number| format!("{name}/{number}"))) {
            let expected = model.names_on_disk.get(&path).map(|&file| &model.files[file].on_disk);
            assert!(
                fs::read(folder.join(&path)).ok().as_ref() == expected,
                "{path} differs, with seed {seed}:\n{script}"
            );
        }
    }
}
