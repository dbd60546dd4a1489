//! Finds and reads the files that users write.

use anyhow::{Context, Result, anyhow, ensure};
use std::io::Read;
use std::path::{Path, PathBuf};

/// As `canonicalize`, for a path whose end need not exist.
pub fn real_path(path: &Path) -> PathBuf {
    match (path.canonicalize(), path.parent().zip(path.file_name())) {
        (Ok(real), _) => real,
        (Err(_), Some((parent, name))) => real_path(parent).join(name),
        (Err(_), None) => path.into(),
    }
}

/// The same text however the file was saved: with a byte order mark, as UTF-16, or with Windows' line ends.
pub fn read_text(path: &Path, most_bytes: usize) -> Result<String> {
    let read = || {
        let mut bytes = Vec::new();
        std::fs::File::open(path)?.take(most_bytes as u64 + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() <= most_bytes, "it is larger than {} KiB", most_bytes >> 10);
        let wide = |unit: fn([u8; 2]) -> u16| {
            String::from_utf16(&Vec::from_iter(bytes.as_chunks().0.iter().copied().map(unit)))
        };
        let text = match bytes[..] {
            [0xff, 0xfe, ..] => wide(u16::from_le_bytes)?,
            [0xfe, 0xff, ..] => wide(u16::from_be_bytes)?,
            _ => String::from_utf8(bytes).map_err(|error| {
                let before = &error.as_bytes()[..error.utf8_error().valid_up_to()];
                anyhow!("line {} is not UTF-8", before.split(|&byte| byte == b'\n').count())
            })?,
        };
        Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}
