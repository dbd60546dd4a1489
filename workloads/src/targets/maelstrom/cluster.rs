//! The running nodes.

use super::link::Link;
use super::router::{Network, Router};
use super::session::NodeSession;
use super::workloads::MaelstromWorkload;
use super::{faults, init, pipes};
use crate::api::{Cluster, Hosts, Seat, Session, Site, Workload};
use crate::support::terminal;
use anyhow::{Result, bail};
use async_trait::async_trait;
use checker::events::{Notice, Observation};
use futures_util::future::try_join_all;
use nemesis::{Ability, Host, Machine, Node, Program, System};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::time::sleep;

const MANY_PER_OPERATION: f64 = 5000.0;
const TICK: Duration = Duration::from_millis(20);

pub(super) struct Running {
    site: Site,
    workload: Arc<MaelstromWorkload>,
    network: Network,
}

impl Running {
    pub fn new(site: &Site, workload: Arc<MaelstromWorkload>) -> Result<Running> {
        Ok(Running { site: site.clone(), network: Router::start(site, &workload.options)?, workload })
    }

    fn names(&self) -> &[String] {
        &self.workload.options.names
    }

    /// Returns when every node has answered `init`.
    pub async fn start(&self, program: &Path, hosts: &Hosts) -> Result<()> {
        let site = &self.site;
        // As in Maelstrom the nodes share a folder, unless a fault is to harm the files of one of them.
        let harms_files = site.equipment().has_drive || site.needs(Ability::DataFiles);
        let folder = |name| if harms_files { site.data.join(name) } else { site.data.clone() };
        let machines = if hosts.is_empty() {
            self.names().iter().map(|name| Machine::local(name, folder(name), &Host::default())).collect()
        } else {
            site.connect(hosts, self.names(), 0).await?
        };
        // The time to answer `init` runs from a node's start, so no node starts while another is being copied.
        let programs = try_join_all(machines.iter().map(|machine| pipes::install(program, machine))).await?;
        for (node, (machine, path)) in machines.iter().zip(programs).enumerate() {
            let (network, workload) = (self.network.clone(), self.workload.clone());
            machine.provision(site.equipment())?;
            site.processes.start(machine, move || {
                let mut program = Program::new([&path]);
                program.words.extend(workload.options.args.iter().map(Into::into));
                let incarnation = pipes::connect(&mut program, node, network.clone())?;
                init::begin(network.clone(), node, incarnation, workload.topology());
                Ok(program)
            })?;
            if self.workload.options.log_stderr {
                let name = machine.name();
                tokio::task::spawn_local(echo_log(site.logs.join(format!("{name}.log")), name.into()));
            }
        }
        loop {
            sleep(TICK).await;
            if let Some(complaint) = self.network.borrow().complaints.first() {
                bail!("{complaint}");
            }
            if let Some(crash) = site.processes.crashes().pop() {
                let what = format!("exited as it started, with {}", crash.cause);
                bail!(self.network.borrow().complaints.with_log(&crash.node, &what));
            }
            site.ensure_no_harness_failure()?;
            if self.first_down().is_none() {
                return Ok(());
            }
        }
    }

    fn first_down(&self) -> Option<&String> {
        let is_down = |&node: &usize| self.network.borrow().initialized(node).is_none();
        (0..self.names().len()).find(is_down).map(|node| &self.names()[node])
    }
}

async fn echo_log(path: PathBuf, node: String) -> std::io::Result<()> {
    let mut log = BufReader::new(std::fs::File::open(path)?);
    loop {
        for line in (&mut log).split(b'\n') {
            terminal::tell(format_args!("{node}: {}", String::from_utf8_lossy(&line?)));
        }
        sleep(TICK).await;
    }
}

impl System for Running {
    fn nodes(&self) -> Vec<Node> {
        self.names().iter().map(Node::voter).collect()
    }
}

#[async_trait(?Send)]
impl Cluster for Running {
    fn open(&self, seat: &Seat) -> Box<dyn Session> {
        let node = self.names().iter().position(|name| *name == seat.node).unwrap_or(0);
        let link = Link::new(self.network.clone(), node, self.workload.timeout());
        Box::new(NodeSession { workload: self.workload.clone(), link })
    }

    async fn watch(&self) {
        loop {
            sleep(Duration::from_millis(500)).await;
            self.network.borrow_mut().journal.flush();
        }
    }

    async fn settle(&self, deadline: Instant) -> Result<(), String> {
        while let Some(node) = self.first_down() {
            // The run is invalid already, and the node may never be back.
            if self.site.recorder.so_far().has_findings || self.network.borrow().complaints.first().is_some() {
                break;
            }
            if Instant::now() >= deadline {
                return Err(format!("{node} had not answered init"));
            }
            sleep(TICK).await;
        }
        sleep(self.workload.quiet_time()).await;
        Ok(())
    }

    fn last_look(&self) {
        self.network.borrow_mut().journal.flush();
        let Router { meter, has_crossings, options, .. } = &*self.network.borrow();
        let (invoked, succeeded) = (meter.invoked, meter.succeeded);
        if let Some(share) = options.availability.filter(|share| (succeeded as f64) < share * invoked as f64) {
            let explanation = format!(
                "{succeeded} of {invoked} operations succeeded, and --availability demands a share of {share}."
            );
            self.site.note(Notice::Violation { kind: "unavailable".into(), explanation, nodes: Vec::new() });
        }
        let has_cuts = self.site.settings.nemesis.iter().any(|fault| faults::is_cut(fault));
        if has_cuts && !self.workload.nodes_must_talk() && !has_crossings {
            self.site.remark("the nodes sent each other nothing, so no partition could affect them");
        }
        let traffic = meter.complete();
        if traffic.servers.msgs_per_op > MANY_PER_OPERATION && invoked > 0 {
            self.site.remark(
                "the nodes sent very many messages; one that passes on what it has seen before sends it round for ever",
            );
        }
        self.site.note(Observation::Traffic(Box::new(traffic)));
    }
}
