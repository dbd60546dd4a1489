//! The running nodes.

use super::client::Client;
use super::complaints::{Complaints, Mistake};
use super::init::Initializer;
use super::link::{Initialized, Link};
use super::meter::Meter;
use super::options::Options;
use super::partition;
use super::pipes::{self, Incarnation};
use super::protocol::Protocol;
use super::router::{Address, Network, Router};
use super::session::NodeSession;
use crate::api::{Cluster, Hosts, Seat, Session, Site};
use crate::support::terminal;
use anyhow::{Result, bail};
use async_trait::async_trait;
use checker::events::{Notice, Observation};
use futures_util::future::try_join_all;
use nemesis::{Host, Machine, Node, Program, System};
use std::cell::RefCell;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::time::sleep;

/// A node that needs others in order to answer `init` hears them after this long.
const DEAF_AFTER_RESTART: Duration = Duration::from_secs(1);
const MANY_PER_OPERATION: f64 = 5000.0;
const TICK: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub(super) struct Running {
    site: Site,
    options: Options,
    protocol: Arc<dyn Protocol>,
    network: Network,
    complaints: Rc<Complaints>,
    initializer: Rc<Initializer>,
    initialized: Initialized,
    meter: Rc<RefCell<Meter>>,
}

impl Running {
    pub fn new(site: &Site, options: &Options, nodes: &[String], protocol: Arc<dyn Protocol>) -> Result<Running> {
        let complaints = Rc::new(Complaints::new(site));
        let network = Router::start(site, options, nodes, complaints.clone())?;
        let initializer = Rc::new(Initializer {
            network: network.clone(),
            processes: site.processes.clone(),
            nodes: nodes.into(),
            topology: protocol.has_topology().then(|| options.topology.of(nodes)),
        });
        let initialized = Rc::new(RefCell::new(vec![None; nodes.len()]));
        let options = options.clone();
        Ok(Running {
            site: site.clone(),
            options,
            protocol,
            network,
            complaints,
            initializer,
            initialized,
            meter: Rc::default(),
        })
    }

    fn names(&self) -> &[String] {
        &self.initializer.nodes
    }

    /// Returns when every node has answered `init`.
    pub async fn start(&self, program: &Path, hosts: &Hosts) -> Result<()> {
        let machines = if hosts.is_empty() {
            self.names().iter().map(|name| Machine::local(name, &self.site.data, &Host::default())).collect()
        } else {
            self.site.connect(hosts, self.names(), 0).await?
        };
        // The time to answer `init` runs from a node's start, so no node starts while another is being copied.
        let programs = try_join_all(machines.iter().map(|machine| pipes::install(program, machine))).await?;
        for (node, (machine, program)) in machines.iter().zip(programs).enumerate() {
            let (running, name) = (self.clone(), &self.names()[node]);
            machine.provision(self.site.equipment())?;
            self.site.processes.start(machine, move || running.program(&program, node))?;
            if self.options.log_stderr {
                tokio::task::spawn_local(echo_log(self.site.logs.join(format!("{name}.log")), name.clone()));
            }
        }
        loop {
            sleep(TICK).await;
            if let Some(complaint) = self.complaints.first() {
                bail!("{complaint}");
            }
            if let Some(crash) = self.site.processes.crashes().pop() {
                bail!(self.complaints.with_log(&crash.node, &format!("exited as it started, with {}", crash.cause)));
            }
            self.site.ensure_no_harness_failure()?;
            if self.first_down().is_none() {
                return Ok(());
            }
        }
    }

    fn first_down(&self) -> Option<&String> {
        let is_up = |incarnation: &Option<Incarnation>| incarnation.as_ref().is_some_and(Incarnation::is_current);
        self.initialized.borrow().iter().position(|incarnation| !is_up(incarnation)).map(|node| &self.names()[node])
    }

    fn program(&self, path: &Path, node: Address) -> std::io::Result<Program> {
        let mut program = Program::new([path]);
        program.words.extend(self.options.args.iter().map(Into::into));
        let incarnation = Incarnation::begin(&mut program, node, &self.network, self.complaints.clone())?;
        let is_restart = self.initialized.borrow()[node].is_some();
        self.network.borrow_mut().set_deaf_until(node, is_restart.then(|| Instant::now() + DEAF_AFTER_RESTART));
        let client = self.initializer.begin(&incarnation);
        tokio::task::spawn_local(self.clone().initialize(incarnation, client));
        Ok(program)
    }

    async fn initialize(self, incarnation: Incarnation, client: Client) {
        let node = incarnation.node;
        match self.initializer.finish(&incarnation, client).await {
            Ok(true) if incarnation.is_current() => {
                self.network.borrow_mut().set_deaf_until(node, None);
                self.initialized.borrow_mut()[node] = Some(incarnation);
            }
            Ok(_) => self.complain_if_mute(&incarnation).await,
            Err(words) => self.complaints.make(Mistake::NoInit, &self.names()[node], || words),
        }
    }

    /// A node that has closed its output and lives on would otherwise be waited for without end.
    async fn complain_if_mute(&self, incarnation: &Incarnation) {
        let name = &self.names()[incarnation.node];
        sleep(Duration::from_secs(2)).await;
        if self.initialized.borrow()[incarnation.node].is_none() {
            self.complaints
                .make(Mistake::NoInit, name, || "closed its standard output, and did not answer init".into());
        }
    }

    fn judge_availability(&self) {
        let Meter { invoked, succeeded, .. } = *self.meter.borrow();
        let Some(share) = self.options.availability.filter(|share| (succeeded as f64) < share * invoked as f64) else {
            return;
        };
        let explanation =
            format!("{succeeded} of {invoked} operations succeeded, and --availability demands a share of {share}.");
        self.site.note(Notice::Violation { kind: "unavailable".into(), explanation, nodes: Vec::new() });
    }
}

async fn echo_log(path: std::path::PathBuf, node: String) -> std::io::Result<()> {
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
        let link = Link {
            client: Client::new(&self.network),
            node: self.names().iter().position(|name| *name == seat.node).unwrap_or(0),
            initialized: self.initialized.clone(),
            meter: self.meter.clone(),
            timeout: self.protocol.timeout(Duration::from_millis(self.options.latency.into())),
            op: 0,
        };
        Box::new(NodeSession {
            protocol: self.protocol.clone(),
            link,
            node: seat.node.clone(),
            network: self.network.clone(),
            complaints: self.complaints.clone(),
            recorder: self.site.recorder.clone(),
        })
    }

    async fn watch(&self) {
        loop {
            sleep(Duration::from_millis(500)).await;
            self.network.borrow_mut().flush();
        }
    }

    async fn settle(&self, deadline: Instant) -> Result<(), String> {
        while let Some(node) = self.first_down() {
            // The run is invalid already, and the node may never be back.
            if self.site.recorder.so_far().has_findings || self.complaints.first().is_some() {
                break;
            }
            if Instant::now() >= deadline {
                return Err(format!("{node} had not answered init"));
            }
            sleep(TICK).await;
        }
        sleep(self.protocol.quiet_time(self.options.recovery_time)).await;
        Ok(())
    }

    fn last_look(&self) {
        self.network.borrow_mut().flush();
        self.judge_availability();
        let traffic = self.meter.borrow().complete(self.network.borrow().traffic());
        let has_cuts = self.site.settings.nemesis.iter().any(|fault| partition::is_cut(fault));
        if has_cuts && !self.protocol.nodes_must_talk() && !self.network.borrow().has_crossings {
            let explanation = "the nodes sent each other nothing, so no partition could affect them".into();
            self.site.note(Notice::Remark { explanation });
        }
        if traffic.servers.msgs_per_op > MANY_PER_OPERATION && self.meter.borrow().invoked > 0 {
            let explanation =
                "the nodes sent very many messages; one that passes on what it has seen before sends it round for ever"
                    .into();
            self.site.note(Notice::Remark { explanation });
        }
        self.site.note(Observation::Traffic(Box::new(traffic)));
    }
}
