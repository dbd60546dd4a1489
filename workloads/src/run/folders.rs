//! Where a run's files go.

use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

#[derive(clap::Args)]
#[group(skip)]
pub struct Output {
    /// The folder for the results [default: runs/TIME-NAME, linked as runs/latest]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
}

/// The folder given with `--out`, which must hold nothing, or else a fresh one.
pub fn empty_folder(out: Option<&Path>, name: &str) -> Result<PathBuf> {
    if out.is_some() { unlinked_folder(out, name) } else { fresh_folder(name) }
}

/// The folder given with `--out`, which must hold nothing, or else a fresh one to which `runs/latest` does not point.
pub fn unlinked_folder(out: Option<&Path>, name: &str) -> Result<PathBuf> {
    let Some(folder) = out else { return timed_folder(name) };
    std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    ensure!(std::fs::read_dir(folder)?.next().is_none(), "{} is not empty; choose another --out", folder.display());
    tempfile::tempfile_in(folder).with_context(|| format!("cannot write in {}", folder.display()))?;
    Ok(folder.into())
}

/// Makes `runs/TIME-NAME`, and points `runs/latest` at it.
pub(super) fn fresh_folder(name: &str) -> Result<PathBuf> {
    timed_folder(name).inspect(|folder| link_as_latest(folder))
}

/// The link is a convenience, and a file system without links is no reason to stop.
pub fn link_as_latest(folder: &Path) {
    let name = folder.file_name().unwrap_or_default();
    let link = folder.with_file_name(format!(".latest-{}", name.display()));
    let linked = std::os::unix::fs::symlink(name, &link);
    if linked.and_then(|()| std::fs::rename(&link, folder.with_file_name("latest"))).is_err() {
        let _ = std::fs::remove_file(link);
    }
}

/// Removes a folder with all that is in it, if it exists.
pub fn remove_folder(folder: &Path) -> Result<()> {
    if folder.exists() {
        std::fs::remove_dir_all(folder).with_context(|| format!("cannot remove {}", folder.display()))?;
    }
    Ok(())
}

fn timed_folder(name: &str) -> Result<PathBuf> {
    let runs = Path::new("runs");
    std::fs::create_dir_all(runs).context("cannot create the folder runs here; choose another with --out")?;
    let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace(['-', ':'], "");
    for attempt in 1.. {
        let folder = if attempt == 1 { format!("{time}-{name}") } else { format!("{time}-{name}-{attempt}") };
        match std::fs::create_dir(runs.join(&folder)) {
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => continue,
            made => made.context("cannot write in the folder runs; choose another with --out")?,
        }
        return Ok(runs.join(folder));
    }
    unreachable!("some name is free")
}
