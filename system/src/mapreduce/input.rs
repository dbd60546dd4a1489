//! Finds the input files, and splits them at line ends.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

const MOST_SPLITS: usize = 10_000;
const LINE_BYTES: u64 = 64 << 20;

/// One map task's input.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Split {
    /// The file as the user named it.
    pub name: String,
    path: PathBuf,
    /// So that an edited file makes a new job.
    modified: SystemTime,
    start: u64,
    end: u64,
}

pub(super) fn split(inputs: &[PathBuf], bytes: u64) -> Result<Vec<Split>> {
    let mut splits = Vec::new();
    for input in inputs {
        let mut add = || {
            let mut files = match input.is_dir() {
                true => fs::read_dir(input)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?,
                false => vec![input.clone()],
            };
            // As in Hadoop, such names in a folder are bookkeeping and not data.
            let is_hidden =
                |file: &Path| file.file_name().unwrap_or_default().to_string_lossy().starts_with(['.', '_']);
            files.retain(|file| file == input || !is_hidden(file));
            files.sort();
            ensure!(!files.is_empty(), "the folder holds no file");
            files.iter().try_for_each(|file| split_file(file, bytes, &mut splits))
        };
        add().with_context(|| format!("cannot use the input {}", input.display()))?;
    }
    Ok(splits)
}

fn split_file(path: &Path, bytes: u64, splits: &mut Vec<Split>) -> Result<()> {
    let metadata = fs::metadata(path)?;
    ensure!(metadata.is_file(), "{} is not a plain file", path.display());
    let (mut file, mut start) = (BufReader::new(File::open(path)?), 0);
    while start < metadata.len() {
        let cut = file.seek(SeekFrom::Start((start + bytes - 1).min(metadata.len())))?;
        let rest_of_line = (&mut file).take(LINE_BYTES).skip_until(b'\n')? as u64;
        ensure!(rest_of_line < LINE_BYTES, "{} has a line over the limit of {} MiB", path.display(), LINE_BYTES >> 20);
        let advice = "raise --split-bytes, or join small files";
        ensure!(splits.len() < MOST_SPLITS, "the job would have over {MOST_SPLITS} map tasks; {advice}");
        let end = cut + rest_of_line;
        let name = path.to_string_lossy().into();
        splits.push(Split { name, path: std::path::absolute(path)?, modified: metadata.modified()?, start, end });
        start = end;
    }
    Ok(())
}

impl Split {
    /// The text, without a byte-order mark, and with every line ending in a plain line feed.
    pub fn read(&self) -> Result<String> {
        let mut bytes = vec![0; (self.end - self.start) as usize];
        let read = File::open(&self.path).and_then(|file| file.read_exact_at(&mut bytes, self.start));
        read.with_context(|| format!("cannot read {}", self.name))?;
        let modified = fs::metadata(&self.path)?.modified()?;
        ensure!(modified == self.modified, "{} has changed since the job began", self.name);
        let not_text = |error: std::str::Utf8Error| {
            anyhow::anyhow!("{} is not UTF-8 text at byte {}", self.name, self.start + error.valid_up_to() as u64)
        };
        let text = str::from_utf8(&bytes).map_err(not_text)?;
        let text = text.strip_prefix('\u{feff}').filter(|_| self.start == 0).unwrap_or(text);
        Ok(text.lines().flat_map(|line| [line, "\n"]).collect())
    }
}
