//! What a run gives a target to run on.

use super::hosts::Hosts;
use super::log_watch::{LogPatterns, LogWatch};
use super::recorder::Recorder;
use crate::support::load::{Gauge, Reading};
use anyhow::{Result, anyhow, bail};
use checker::events::{DoubtKind, Note, Notice, Observation};
use futures_util::future::try_join_all;
use nemesis::{Ability, DriveReport, Equipment, Filesystem, Host, Links, Machine, Processes, Program};
use reports::Settings;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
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
    /// The value of each of the target's knobs. A benchmark has only those that `--knob` fixes.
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
    pub(crate) client_pauses: nemesis::ClientPauses,
    /// `None` unless the sites of the nodes' programs are watched.
    pub(crate) sites: Option<nemesis::Sites>,
    log_watches: Rc<RefCell<Vec<Arc<LogWatch>>>>,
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
            client_pauses: nemesis::ClientPauses::default(),
            sites: None,
            log_watches: Rc::default(),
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

    /// Whether some fault in the run's plan needs this.
    pub fn needs(&self, ability: Ability) -> bool {
        self.needs.contains(&ability)
    }

    /// What a node's machine needs for the faults in the run's plan, and no more, since a drive and a clock cost speed.
    pub fn equipment(&self) -> Equipment {
        Equipment {
            has_drive: self.needs(Ability::Power) || self.needs(Ability::DiskErrors),
            has_sites: self.sites.is_some(),
            filesystem: Some(Filesystem::default()),
            max_clock_drift: self.needs(Ability::Clocks).then_some(0.0),
            ..Equipment::default()
        }
    }

    /// Starts a node on a host, in an empty folder of its own, and again whenever a fault has killed it. Its machine
    /// gets [`Site::equipment`], so the target may list any ability that a machine provides.
    pub fn start_node(
        &self,
        name: &str,
        host: &Host,
        program: impl Into<PathBuf>,
        args: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Result<()> {
        let machine = Machine::local(name, self.data.join(name), host);
        machine.provision(self.equipment())?;
        let words: Vec<OsString> =
            [program.into().into()].into_iter().chain(args.into_iter().map(Into::into)).collect();
        self.processes.start(&machine, move || Ok(Program::new(&words)))
    }

    /// Gives each node a machine on one of the real hosts, which are dealt out in turn from the one numbered `first`.
    pub(crate) async fn connect(&self, hosts: &Hosts, nodes: &[String], first: usize) -> Result<Vec<Machine>> {
        let hosts = hosts.each()?;
        let places = || nodes.iter().zip(hosts.iter().cycle().skip(first));
        let machines = try_join_all(places().map(|(node, host)| Machine::connect(node, host))).await?;
        for ((node, host), machine) in places().zip(&machines) {
            self.remark(format!("{node} ran on {}, at {}", host.destination, machine.address()));
        }
        Ok(machines)
    }

    /// What set-up has written would be on the disk by the time that a real cluster is put to work.
    pub(crate) async fn sync_drives(&self) -> Result<()> {
        try_join_all(self.processes.machines().iter().map(Machine::sync)).await.map(drop)
    }

    /// Puts in the history what the drives have noticed.
    pub(crate) async fn note_drives(&self) {
        for machine in self.processes.machines() {
            let name = machine.name();
            match machine.drive_report().await {
                Ok(DriveReport { remarks, doubts, .. }) => {
                    remarks.iter().for_each(|text| self.remark(format!("{name} {text}")));
                    doubts.iter().for_each(|text| self.doubt(DoubtKind::FaultUntested, format!("{name} {text}")));
                }
                Err(error) => {
                    self.doubt(DoubtKind::Harness, format!("{name} could not be asked about its disk: {error:#}"))
                }
            }
        }
    }

    /// Puts in the history which sites the nodes have reached since the last call.
    pub(crate) async fn note_sites(&self) {
        let Some(sites) = &self.sites else { return };
        sites.collect(&self.processes).await;
        sites.take_news().into_iter().for_each(|(node, sites)| self.note(Observation::Sites { node, sites }));
    }

    /// Returns only if a real host is lost, after which there is no use in waiting for the cluster.
    pub(crate) async fn until_host_is_lost(&self) -> String {
        loop {
            if let Some(host) = self.processes.lost_host() {
                return format!("the host {host} was still lost");
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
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

    /// Tells the reader of the results something that does not bear on the verdict.
    pub fn remark(&self, explanation: impl Into<String>) {
        self.note(Notice::Remark { explanation: explanation.into() });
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

    pub(crate) fn note_restarts(&self) {
        for exit in self.processes.intended_exits() {
            self.note(Observation::Restart { node: exit.node, cause: exit.cause });
        }
    }

    /// Has the lines of a node's log that match go into the history. Call it before the node is started.
    pub(crate) fn watch_log(&self, node: &str, patterns: LogPatterns) {
        if !self.is_benchmark() && !patterns.is_empty() {
            let watch = Arc::new(LogWatch::new(node, patterns));
            self.processes.follow_log(node, watch.clone());
            self.log_watches.borrow_mut().push(watch);
        }
    }

    /// Ends every node, and notes what they have shown up to their last moment.
    pub(crate) fn stop_nodes(&self) {
        self.processes.retire_all();
        self.log_watches.borrow().iter().for_each(|watch| watch.close());
        self.note_crashes();
    }

    /// Notes the crashes, the harness's failures and the matching lines of the logs since the last call.
    pub(crate) fn note_crashes(&self) {
        let crashes = self.processes.crashes();
        for watch in self.log_watches.borrow().iter() {
            watch.take_notes(|moment| self.recorder.time_of(moment)).into_iter().for_each(|note| self.note(note));
        }
        for crash in crashes {
            let explanation = format!("{} ended unasked, with {}", crash.node, crash.cause);
            self.note(Notice::Crash { explanation, node: Some(crash.node) });
        }
        self.note_restarts();
        for failure in self.processes.failures() {
            self.doubt(DoubtKind::Harness, failure);
        }
    }

    /// For the times when no verdict is being reached, as while the nodes first start.
    pub(crate) fn ensure_no_harness_failure(&self) -> Result<()> {
        self.processes.failures().pop().map_or(Ok(()), |failure| bail!(failure))
    }
}
