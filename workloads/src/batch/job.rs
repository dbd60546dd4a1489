//! One run of a batch.

use crate::describe::{Prepared, Suite, TestOptions};
use crate::support::error::OrBadInput;
use crate::support::exit::Exit;
use crate::support::{own_program, terminal};
use anyhow::{Context, Result};
use nemesis::Stop;
use nix::sys::signal::{SIGINT, kill};
use nix::unistd::Pid;
use reports::Entry;
use std::io::Seek;
use std::path::Path;
use std::process::{Output, Stdio};
use std::time::{Duration, Instant};

/// About how long a run takes beyond its load.
pub(super) const OVERHEAD: Duration = Duration::from_secs(5);

/// A run that is waiting its turn.
pub(super) struct Job {
    /// The run as its batch lists it before it starts.
    pub entry: Entry,
    options: TestOptions,
    pub target: String,
    pub target_file: Option<String>,
    pub lasts: Duration,
}

pub(super) fn is_fit_for_a_name(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || "-_+".contains(letter)
}

impl Job {
    /// `name` is for the run's folder, and `case` for JUnit XML.
    pub fn new(name: &str, case: String, options: &TestOptions, suite: &Suite) -> Result<Job> {
        let test = Prepared::new(options, suite).or_bad_input()?;
        let name = name.replace(|letter| !is_fit_for_a_name(letter), "_");
        Ok(Job {
            entry: Entry { name, case, repeat: test.repeat_command(&terminal::program_name()), ..Entry::default() },
            target: test.settings.target.clone(),
            target_file: test.target.source().map(String::from),
            lasts: test.time_limit(),
            options: test.options,
        })
    }

    /// Has the run prefer the sites and the failpoints that these earlier ones have struck least.
    pub fn after(mut self, earlier: &[Entry]) -> Job {
        for results in earlier.iter().flat_map(|run| &run.results) {
            let sites = results.sites.iter().map(|(site, count)| (site, &count.struck));
            let failpoints = results.reached.iter().filter(|(mark, _)| mark.starts_with(nemesis::FAILPOINT_PREFIX));
            for (name, strikes) in sites.chain(failpoints).filter(|&(_, &strikes)| strikes > 0) {
                *self.options.earlier_strikes.entry(name.clone()).or_default() += strikes;
            }
        }
        self
    }

    pub async fn run(self, folder: &Path, stop: &Stop) -> Entry {
        let started = Instant::now();
        let output = self.in_child(&folder.join(&self.entry.name), stop).await;
        let refused = output.as_ref().is_ok_and(|output| output.status.code() == Some(Exit::BadInput as i32));
        let results = output.and_then(|output| {
            let failure = || format!("{}: {}", output.status, String::from_utf8_lossy(&output.stderr).trim());
            serde_json::from_slice(&output.stdout).ok().with_context(failure)
        });
        Entry {
            seconds: started.elapsed().as_secs_f64(),
            error: results.as_ref().err().map(|error| format!("{error:#}")),
            results: results.ok(),
            refused,
            ..self.entry
        }
    }

    async fn in_child(&self, out: &Path, stop: &Stop) -> Result<Output> {
        let mut input = tempfile::tempfile()?;
        serde_json::to_writer(&input, &self.options)?;
        input.rewind()?;
        let mut command = own_program::child()?;
        let child =
            command.args(["--from-batch", "--json", "--out"]).arg(out).stdin(input).stderr(Stdio::piped()).spawn()?;
        let pid = Pid::from_raw(child.id().context("the run is gone")? as i32);
        let pass_on = async {
            stop.wait().await;
            let _ = kill(pid, SIGINT);
            std::future::pending().await
        };
        tokio::select! { output = child.wait_with_output() => Ok(output?), never = pass_on => never }
    }
}
