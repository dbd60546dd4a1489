//! Compares a simulated run with its replay.

use crate::support::error::OrBadInput;
use anyhow::{Context, Result};
use itertools::{EitherOrBoth, Itertools};
use nemesis::Simulation;
use reports::RunFolder;
use std::fmt;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

/// So much of a line of the history is quoted.
const QUOTED_BYTES: usize = 300;

/// The first line in which two files differ.
struct FirstDifference {
    number: usize,
    /// The last that they share.
    before: Option<String>,
    /// `None` for a file that ends there.
    original: Option<String>,
    replay: Option<String>,
}

fn first_difference(original: &Path, replay: &Path) -> Result<Option<FirstDifference>> {
    let lines = |path: &Path| {
        let file = File::open(path).with_context(|| format!("cannot read {}", path.display())).or_bad_input()?;
        anyhow::Ok(BufReader::new(file).split(b'\n'))
    };
    let text = |line: Option<Vec<u8>>| line.map(|line| String::from_utf8_lossy(&line).into_owned());
    let mut before = None;
    for (number, pair) in (1..).zip(lines(original)?.zip_longest(lines(replay)?)) {
        let (original, replay) = EitherOrBoth::left_and_right(pair);
        let (original, replay) = (original.transpose()?, replay.transpose()?);
        if original != replay {
            return Ok(Some(FirstDifference {
                number,
                before: text(before),
                original: text(original),
                replay: text(replay),
            }));
        }
        before = original;
    }
    Ok(None)
}

/// Where a replay has left the run that it repeats.
pub struct Divergence {
    hash: Option<FirstDifference>,
    history: Option<FirstDifference>,
}

impl Divergence {
    /// `None` if every call of the nodes, every message and the whole history are the same.
    pub fn between(original: &RunFolder, replay: &RunFolder) -> Result<Option<Divergence>> {
        let hash = first_difference(&original.path.join(Simulation::TRACE), &replay.path.join(Simulation::TRACE))?;
        let history = first_difference(&original.history(), &replay.history())?;
        Ok((hash.is_some() || history.is_some()).then_some(Divergence { hash, history }))
    }

    /// The same for a replay that is not over, whose files may end anywhere.
    pub fn so_far(original: &RunFolder, replay: &RunFolder) -> Result<Option<Divergence>> {
        let is_more_than_an_end = |FirstDifference { original, replay, .. }: &FirstDifference| {
            replay.as_ref().is_some_and(|replay| original.as_ref().is_none_or(|line| !line.starts_with(replay)))
        };
        let divergence = Divergence::between(original, replay)?.map(|Divergence { hash, history }| Divergence {
            hash: hash.filter(is_more_than_an_end),
            history: history.filter(is_more_than_an_end),
        });
        Ok(divergence.filter(|divergence| divergence.hash.is_some() || divergence.history.is_some()))
    }
}

/// A line of the running hash as its time in seconds and what was being done.
fn moment(line: Option<&str>) -> Option<(f64, &str)> {
    let (time, _hash, what) = line?.splitn(3, ' ').collect_tuple()?;
    Some((time.parse::<u64>().ok()? as f64 / 1e9, what))
}

impl fmt::Display for Divergence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.hash {
            None => write!(f, "the nodes did the same, and the history differs")?,
            Some(FirstDifference { before, original, replay, .. }) => {
                let agreed = moment(before.as_deref()).map_or(0.0, |(seconds, _)| seconds);
                write!(f, "the running hash agrees up to {agreed:.6} s, and then differs")?;
                for (run, line) in [("original", original), ("replay", replay)] {
                    if let Some((seconds, what)) = moment(line.as_deref()) {
                        write!(f, "\n  in the {run} it has done so by {seconds:.6} s, when {}", what.escape_debug())?;
                    }
                }
            }
        }
        let Some(FirstDifference { number, original, replay, .. }) = &self.history else {
            return write!(f, "\n  the histories are the same");
        };
        write!(f, "\n  the histories first differ in line {number}")?;
        for (run, line) in [("original", original), ("replay", replay)] {
            let line = line.as_deref().unwrap_or("it has ended");
            write!(
                f,
                "\n  in the {run}: {}",
                line[..line.floor_char_boundary(QUOTED_BYTES)].replace(char::is_control, " ")
            )?;
        }
        Ok(())
    }
}
