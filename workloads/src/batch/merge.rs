//! `shardquake merge`: the parts of a batch as one folder and one verdict.

use super::manifest::{BatchSpec, Manifest};
use super::part::Part;
use super::summary;
use crate::run;
use crate::support::error::OrBadInput;
use crate::support::exit::Exit;
use crate::support::terminal;
use anyhow::{Context, Result, bail, ensure};
use reports::Batch;
use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
#[command(
    after_help = "Exits as the whole batch would have, and with 2 if a part is missing.\n\nExample:\n  shardquake merge part-1 part-2 part-3 --out night"
)]
pub struct Args {
    /// The folders that `matrix --part` or `bugs --part` wrote
    #[arg(value_name = "DIR", required = true)]
    parts: Vec<PathBuf>,
    #[command(flatten)]
    output: run::Output,
}

struct Found<'a> {
    folder: &'a Path,
    manifest: Manifest,
}

/// A folder that cannot be read may be that of a part which never ran, but only if one is missing.
fn find(folders: &[PathBuf]) -> Result<Vec<Found<'_>>> {
    let mut found = Vec::new();
    let mut unread = Vec::new();
    for folder in folders {
        match Manifest::read(folder) {
            Ok(manifest) => found.push(Found { folder, manifest }),
            Err(error) => unread.push(error.context(format!("{} is not the folder of a part", folder.display()))),
        }
    }
    check_agreement(&found)?;
    if found.first().is_none_or(|first| first.manifest.part.count == found.len()) && !unread.is_empty() {
        return Err(unread.remove(0));
    }
    unread.iter().for_each(|error| terminal::tell(format_args!("warning: {error:#}")));
    found.sort_by_key(|found| found.manifest.part.number);
    Ok(found)
}

fn check_agreement(found: &[Found]) -> Result<()> {
    let mut numbers = HashMap::new();
    for Found { folder, manifest: Manifest { spec, part, .. } } in found {
        let first = &found[0].manifest;
        let other_count =
            (first.part.count != part.count).then(|| "they are cut into different numbers of parts".into());
        if let Some(difference) = other_count.or_else(|| first.spec.difference(spec)) {
            let (one, other) = (found[0].folder.display(), folder.display());
            bail!("part {} in {one} and part {part} in {other} do not match: {difference}", first.part);
        }
        if let Some(earlier) = numbers.insert(part.number, folder) {
            bail!("part {part} is given twice: in {} and in {}", earlier.display(), folder.display());
        }
    }
    Ok(())
}

fn gaps(found: &[Found], spec: &BatchSpec) -> Vec<String> {
    let count = found[0].manifest.part.count;
    let is_missing = |part: &Part| found.iter().all(|found| found.manifest.part != *part);
    let missing = (1..=count).map(|number| Part { number, count }).filter(is_missing);
    let mut gaps: Vec<String> = missing.map(|part| format!("part {part} is missing")).collect();
    for Found { folder, manifest } in found {
        gaps.extend(manifest.batch.gaps.clone());
        gaps.extend((!manifest.is_finished).then(|| format!("part {} did not finish", manifest.part)));
        let is_gone =
            |run: &&reports::Entry| run.results.is_some() && !folder.join(&run.name).join("results.json").is_file();
        let gone = manifest.batch.runs.iter().filter(is_gone);
        gaps.extend(gone.map(|run| format!("part {} lacks the folder of its run {}", manifest.part, run.name)));
    }
    if gaps.is_empty() {
        gaps.extend(first_untried(found, spec).map(|case| format!("no seed of {case} was run within the budget")));
    }
    gaps
}

fn first_untried<'a>(found: &[Found], spec: &'a BatchSpec) -> Option<&'a str> {
    let done: HashSet<&String> =
        found.iter().flat_map(|found| &found.manifest.batch.runs).map(|run| &run.case).collect();
    let is_untried =
        |&first: &usize| !spec.cases.iter().skip(first).step_by(spec.breadth).any(|case| done.contains(case));
    let case = &spec.cases[(0..spec.breadth.min(spec.cases.len())).find(is_untried)?];
    Some(case.trim_end_matches(" #1"))
}

fn joined(found: &[Found], spec: &BatchSpec) -> Batch {
    let parts = || found.iter().map(|found| &found.manifest.batch);
    let places: HashMap<&String, usize> = spec.cases.iter().zip(0..).collect();
    let mut runs: Vec<_> = parts().flat_map(|batch| batch.runs.clone()).collect();
    runs.sort_by_key(|run| places.get(&run.case).copied());
    Batch {
        started: parts().map(|batch| batch.started.clone()).min().unwrap_or_default(),
        command: terminal::command_line(),
        target: parts().map(|batch| batch.target.clone()).max().unwrap_or_default(),
        skipped: spec.cases.len().saturating_sub(runs.len()),
        unstarted: parts().flat_map(|batch| batch.unstarted.clone()).collect(),
        runs,
        breadth: spec.breadth,
        planted: !spec.bugs.is_empty(),
        must_reach_all: spec.must_reach_all,
        gaps: gaps(found, spec),
    }
}

/// Links are left out, so that the copy leads nowhere else.
fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir(to).with_context(|| format!("cannot create {}", to.display()))?;
    for entry in fs::read_dir(from).with_context(|| format!("cannot read {}", from.display()))? {
        let entry = entry?;
        let copy = to.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            copy_folder(&entry.path(), &copy)?;
        } else if entry.file_type()?.is_file() {
            fs::copy(entry.path(), copy).with_context(|| format!("cannot copy {}", entry.path().display()))?;
        }
    }
    Ok(())
}

fn copy_runs(found: &[Found], out: &Path) -> Result<()> {
    for Found { folder, manifest } in found {
        for name in manifest.batch.runs.iter().map(|run| &run.name) {
            let run = folder.join(name);
            if run.symlink_metadata().is_ok_and(|about| about.is_dir()) {
                let is_inside = out.canonicalize()?.starts_with(run.canonicalize()?);
                ensure!(!is_inside, "--out is inside the run {}", run.display());
                copy_folder(&run, &out.join(name))?;
            }
        }
    }
    Ok(())
}

pub fn main(args: Args) -> Result<Exit> {
    let found = find(&args.parts).or_bad_input()?;
    let spec = &found[0].manifest.spec;
    let batch = joined(&found, spec);
    let folder = run::empty_folder(args.output.out.as_deref(), "merge").or_bad_input()?;
    copy_runs(&found, &folder).or_bad_input()?;
    Manifest::new(spec.clone(), Part::WHOLE, true, batch.clone()).write(&folder)?;
    summary::write_reports(&batch, &folder, true)?;
    summary::conclude(&batch, &folder, &spec.bugs, args.output.json)
}
