//! A map task's output: the offset of each reduce task's part, and then the parts, which are lines
//! sorted by key. A line's key is what comes before its first tab.

use crate::ShardId;
use anyhow::{Context, Result};
use itertools::Itertools;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

pub(super) fn key_and_value(line: &str) -> (&str, &str) {
    line.split_once('\t').unwrap_or((line, ""))
}

pub(super) fn write(pairs: &str, reduces: u32, file: &File) -> Result<()> {
    let mut parts = vec![Vec::new(); reduces as usize];
    for line in pairs.lines() {
        parts[ShardId::of(key_and_value(line).0, reduces as usize).index()].push(line);
    }
    let (mut out, mut offset) = (BufWriter::new(file), 8 * (u64::from(reduces) + 1));
    out.write_all(&offset.to_le_bytes())?;
    for part in &mut parts {
        part.sort_by_key(|line| key_and_value(line).0);
        offset += part.iter().map(|line| line.len() as u64 + 1).sum::<u64>();
        out.write_all(&offset.to_le_bytes())?;
    }
    parts.iter().flatten().try_for_each(|line| writeln!(out, "{line}"))?;
    Ok(out.flush()?)
}

/// Opens its file for each read, since there can be more map outputs than open files.
struct Part {
    path: PathBuf,
    at: u64,
    end: u64,
}

impl Read for Part {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = buffer.len().min(self.end.saturating_sub(self.at) as usize);
        File::open(&self.path)?.read_exact_at(&mut buffer[..length], self.at)?;
        self.at += length as u64;
        Ok(length)
    }
}

/// One reduce task's lines from every map output, in order of key.
pub(super) fn merge(files: Vec<PathBuf>, reduce: u32) -> Result<impl Iterator<Item = io::Result<String>>> {
    let open = |(map, path): (usize, PathBuf)| {
        let mut offsets = [[0; 8]; 2];
        let read =
            File::open(&path).and_then(|file| file.read_exact_at(offsets.as_flattened_mut(), 8 * u64::from(reduce)));
        read.with_context(|| format!("cannot read {}", path.display()))?;
        let [at, end] = offsets.map(u64::from_le_bytes);
        let lines = BufReader::with_capacity(16 << 10, Part { path, at, end }).lines();
        Ok(lines.map_ok(move |line| ((key_and_value(&line).0.to_owned(), map), line)))
    };
    let parts: Vec<_> = files.into_iter().enumerate().map(open).collect::<Result<_>>()?;
    // An error comes first, and equal keys come in the order of their map tasks.
    Ok(parts.into_iter().kmerge_by(|one, other| one.as_ref().ok() < other.as_ref().ok()).map_ok(|(_, line)| line))
}
