//! One run: start the system, load it while the nemesis acts, heal, read, check and report.

mod args;
mod conclusion;
mod phases;

pub use args::{Args, Options, duration, rate};
pub use conclusion::{conclude, print_summary};
pub use phases::Run;

use crate::exit::{self, Blame, Exit};
use anyhow::{Context, Result, ensure};
use reports::{RunFolder, RunInfo};
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

pub fn main(args: Args) -> Result<Exit> {
    let test = args.resolve().blame_input()?;
    if args.repeat.is_some() || args.until_invalid {
        return crate::batch::repeat(args);
    }
    test.target.prepare().blame_input()?;
    let stop = exit::stop_on_interrupt("Stopping early: healing, checking and reporting.")?;
    let path = args.out.clone().map_or_else(|| fresh_folder(&test.settings.workload), Ok).blame_input()?;
    // One moment in both clocks, so that the nodes' logs line up with the history.
    let (started, wall_clock) = (Instant::now(), SystemTime::now());
    let info = RunInfo::new(wall_clock, exit::command_line(), test.repeat_command(), test.settings.clone());
    let folder = RunFolder::create(&path, info).blame_input()?;
    folder.write_json("plan.json", &test.plan)?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    tokio::task::LocalSet::new().block_on(&runtime, phases::perform(&test, &folder, started, stop))?;
    let results = conclude(&folder, true)?;
    print_summary(&folder, &results, args.json)?;
    Ok(results.verdict.into())
}

/// The folder given with `--out`, which must hold nothing, or else a fresh one.
pub fn empty_folder(out: Option<&Path>, name: &str) -> Result<PathBuf> {
    let Some(folder) = out else { return fresh_folder(name) };
    std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    ensure!(std::fs::read_dir(folder)?.next().is_none(), "{} is not empty; choose another --out", folder.display());
    tempfile::tempfile_in(folder).with_context(|| format!("cannot write in {}", folder.display()))?;
    Ok(folder.into())
}

/// Makes `runs/TIME-NAME`, and points `runs/latest` at it.
fn fresh_folder(name: &str) -> Result<PathBuf> {
    let runs = Path::new("runs");
    std::fs::create_dir_all(runs).context("cannot create the folder runs here; choose another with --out")?;
    let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace(['-', ':'], "");
    for attempt in 1.. {
        let folder = if attempt == 1 { format!("{time}-{name}") } else { format!("{time}-{name}-{attempt}") };
        match std::fs::create_dir(runs.join(&folder)) {
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => continue,
            made => made.context("cannot write in the folder runs; choose another with --out")?,
        }
        // The link is a convenience, and a file system without links is no reason to stop.
        let link = runs.join(format!(".latest-{folder}"));
        if std::os::unix::fs::symlink(&folder, &link)
            .and_then(|()| std::fs::rename(&link, runs.join("latest")))
            .is_err()
        {
            let _ = std::fs::remove_file(link);
        }
        return Ok(runs.join(folder));
    }
    unreachable!("some name is free")
}
