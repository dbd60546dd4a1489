//! What a run gives a target to run on.

use super::recorder::Recorder;
use crate::support::load::{Gauge, Reading};
use anyhow::{Result, anyhow, bail};
use nemesis::{Ability, Links, Processes};
use reports::events::{Note, Notice};
use reports::{DoubtKind, Settings};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// Finding bugs, which may cost speed.
    Test,
    /// A benchmark with faults.
    Recovery,
    /// A benchmark without faults, so nothing need stand between the nodes.
    Speed,
}

/// Where a target runs. Clones share everything.
#[derive(Clone)]
pub struct Site {
    /// What was asked for.
    pub settings: Settings,
    /// The value of each of the target's knobs. In a benchmark there are none.
    pub knobs: BTreeMap<String, u64>,
    /// For the nodes' files. It does not exist yet, and is kept only if the run is not valid.
    pub data: PathBuf,
    /// The folder of the nodes' logs.
    pub logs: PathBuf,
    /// Start each node here under its own name, so that it can be killed and paused, and its crash is seen.
    pub processes: Processes,
    /// What faults do to the network. [`nemesis::Namespaces`] and [`nemesis::Relay`] obey it.
    pub links: Links,
    /// What the faults in the run's plan need.
    pub(crate) needs: Vec<Ability>,
    pub(crate) purpose: Purpose,
    pub(crate) recorder: Recorder,
    pub(crate) gauge: Gauge,
    pub(crate) failovers: nemesis::Failovers,
}

impl Site {
    pub(crate) fn new(
        settings: Settings,
        purpose: Purpose,
        data: &Path,
        logs: &Path,
        history: &Path,
        started: std::time::Instant,
    ) -> Result<Site> {
        Ok(Site {
            settings,
            knobs: BTreeMap::new(),
            data: std::path::absolute(data)?,
            logs: std::path::absolute(logs)?,
            processes: Processes::new(logs)?,
            links: Links::default(),
            needs: Vec::new(),
            purpose,
            recorder: Recorder::create(history, started)?,
            gauge: Gauge::default(),
            failovers: nemesis::Failovers::default(),
        })
    }

    /// Whether this is a benchmark, for which a target should leave out what only helps to find bugs.
    pub fn is_benchmark(&self) -> bool {
        self.purpose != Purpose::Test
    }

    /// Whether faults may come. If not, nothing need stand between the nodes.
    pub fn has_faults(&self) -> bool {
        self.purpose != Purpose::Speed
    }

    /// Whether some fault in the run's plan needs this. A target can leave out what none needs, such as a
    /// [`nemesis::Drive`], which costs speed.
    pub fn needs(&self, ability: Ability) -> bool {
        self.needs.contains(&ability)
    }

    /// Starts a node on a host, in an empty folder of its own, and again whenever a fault has killed it.
    #[cfg(target_os = "linux")]
    pub fn start_node(
        &self,
        name: &str,
        host: &nemesis::Host,
        program: impl Into<PathBuf>,
        args: impl IntoIterator<Item = impl Into<std::ffi::OsString>>,
    ) -> Result<()> {
        let folder = self.data.join(name);
        std::fs::create_dir_all(&folder)?;
        let own_host = host.clone();
        let program = program.into();
        let args: Vec<_> = args.into_iter().map(Into::into).collect();
        let command = move || {
            let mut command = std::process::Command::new(&program);
            own_host.place(command.args(&args).current_dir(&folder).stdin(std::process::Stdio::null()));
            Ok(command)
        };
        self.processes.start_on(name, host, Box::new(command), None)
    }

    /// Tries again and again until `probe` succeeds. It gives up after a minute, or when a node has crashed.
    pub async fn until_ready<T>(&self, mut probe: impl AsyncFnMut() -> Result<T>) -> Result<T> {
        let mut obstacle = anyhow!("it did not answer");
        let attempts = async {
            loop {
                match probe().await {
                    Ok(answer) => return Ok(answer),
                    Err(error) => obstacle = error,
                }
                if let Some(crash) = self.processes.crashes().pop() {
                    bail!("{} did not come up: {}", crash.node, crash.cause);
                }
                self.ensure_no_harness_failure()?;
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        let outcome = tokio::time::timeout(Duration::from_secs(60), attempts).await;
        outcome.unwrap_or_else(|_| Err(obstacle.context("the target was not ready within 60 s")))
    }

    /// Puts an event in the history, such as a new leader.
    pub fn note(&self, note: impl Into<Note>) {
        self.recorder.note(note.into());
    }

    /// Makes the run unknown, unless it is invalid.
    pub fn doubt(&self, kind: DoubtKind, explanation: impl Into<String>) {
        self.note(Notice::Doubt { explanation: explanation.into(), kind });
    }

    /// Makes the run invalid, unless the harness has failed a node, or the machine was overloaded from `since` until now.
    pub(crate) fn standstill(&self, explanation: String, nodes: Vec<String>, since: Reading) {
        let machine = self.gauge.since(since);
        if self.processes.has_failed() {
            self.doubt(DoubtKind::Harness, format!("{explanation} But the harness had failed a node."));
        } else if crate::verdict::is_overloaded(&machine) {
            self.doubt(DoubtKind::Machine, format!("{explanation} But the machine had {machine}."));
        } else {
            self.note(Notice::NoProgress { explanation, nodes });
        }
    }

    pub(crate) fn note_crashes(&self) {
        for crash in self.processes.crashes() {
            let explanation = format!("{} ended unasked, with {}", crash.node, crash.cause);
            self.note(Notice::Crash { explanation, node: Some(crash.node) });
        }
        for failure in self.processes.failures() {
            self.doubt(DoubtKind::Harness, format!("{} {}", failure.node, failure.cause));
        }
    }

    /// For the times when no verdict is being reached, as while the nodes first start.
    pub(crate) fn ensure_no_harness_failure(&self) -> Result<()> {
        self.processes.failures().pop().map_or(Ok(()), |failure| bail!("{} {}", failure.node, failure.cause))
    }
}
