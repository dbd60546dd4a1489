//! `shardquake report` on the folder of a `matrix`, `bugs` or `merge`.

use super::manifest::Manifest;
use super::summary::{conclude, write_reports};
use crate::describe::Suite;
use crate::run;
use crate::support::error::OrBadInput;
use crate::support::exit::Exit;
use crate::support::terminal;
use anyhow::Result;
use std::path::Path;

/// Judges each run afresh, and rebuilds its pages and then the batch's. A run whose history cannot be read keeps the
/// results that it had.
pub fn redraw(folder: &Path, json: bool, suite: &Suite) -> Result<Exit> {
    let Manifest { spec, mut batch, is_finished, .. } = Manifest::read(folder).or_bad_input()?;
    batch.gaps.extend((!is_finished).then(|| "the batch did not finish".into()));
    // A run knows that it is in a batch by these files.
    write_reports(&batch, folder, false)?;
    for entry in batch.runs.iter_mut().filter(|entry| entry.results.is_some()) {
        match run::reopen(&folder.join(&entry.name), suite, false) {
            Ok(run) => {
                run.write_pages(None)?;
                entry.results = Some(run.results);
            }
            Err(error) => terminal::tell(format_args!("warning: {} is left as it was: {error:#}", entry.name)),
        }
    }
    write_reports(&batch, folder, true)?;
    conclude(&batch, folder, &spec.bugs, json)
}
