//! Each job's folder, its seeded input, and what a sequential run makes of that.

use anyhow::Result;
use rand::{RngExt, SeedableRng};
use std::collections::BTreeMap;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use system::ShardId;

pub const MAPS: u32 = 20;
pub const REDUCES: u32 = 6;

pub fn input(jobs: &Path, job: u32) -> PathBuf {
    jobs.join(format!("{job}/input"))
}

pub fn output(jobs: &Path, job: u32) -> PathBuf {
    jobs.join(format!("{job}/output"))
}

pub fn output_file(jobs: &Path, job: u32, part: u32) -> PathBuf {
    output(jobs, job).join(format!("part-{part:05}"))
}

/// The coordinator makes this file where a lone coordinator would exit.
pub fn end_mark(jobs: &Path, job: u32) -> PathBuf {
    jobs.join(format!("{job}/over"))
}

pub fn is_over(jobs: &Path, job: u32) -> bool {
    end_mark(jobs, job).exists()
}

/// Writes the input, which appears all at once, and returns the right text of each output file.
pub fn hand_in(jobs: &Path, job: u32, seed: u64) -> Result<Vec<String>> {
    let (draft, mut rng) = (jobs.join(format!("{job}/draft")), rand_chacha::ChaCha8Rng::seed_from_u64(seed));
    rng.set_stream(job.into());
    fs::create_dir_all(&draft)?;
    let mut counts = BTreeMap::<String, u32>::new();
    for file in 0..MAPS {
        let words: Vec<String> = (0..200).map(|_| format!("word{}", rng.random_range(0..300))).collect();
        fs::write(draft.join(format!("{file:02}.txt")), words.join(" "))?;
        words.into_iter().for_each(|word| *counts.entry(word).or_default() += 1);
    }
    fs::rename(draft, input(jobs, job))?;
    let mut parts = vec![String::new(); REDUCES as usize];
    for (word, count) in counts {
        parts[ShardId::of(&word, REDUCES as usize).0 as usize] += &format!("{word}\t{count}\n");
    }
    Ok(parts)
}

/// Stands for a file's contents in the history.
pub fn summary(contents: Option<&[u8]>) -> String {
    let mut hasher = DefaultHasher::new();
    contents.hash(&mut hasher);
    contents.map_or("no file".into(), |bytes| format!("{} bytes, hash {:016x}", bytes.len(), hasher.finish()))
}
