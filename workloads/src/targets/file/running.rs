//! A target file's nodes, running.

use super::client::{ClientCommand, ClientProcess};
use super::command::{on_host, run_to_end};
use super::machine::Machine;
use super::spec::{Line, Peer, Spec};
use super::templates::Templates;
use crate::api::Endpoint;
use crate::support::own_program;
#[cfg(feature = "etcd")]
use crate::targets::clients::InProcess;
use crate::{Cluster, Seat, Session, Site};
use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use futures_util::future::join_all;
use nemesis::{Drive, Filesystem, Host, Namespaces};
use reports::DoubtKind;
use reports::events::{Notice, Observation};
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::time::sleep;

const CLIENT_HOSTS: usize = 4;
const START_TIMEOUT: Duration = Duration::from_secs(60);
const CLIENT_TIMEOUT: Duration = Duration::from_secs(2);
pub const FAULT_TIMEOUT: Duration = Duration::from_secs(30);
const READY_TIMEOUT: Duration = Duration::from_secs(3);
const LEADER_TIMEOUT: Duration = Duration::from_secs(2);

/// The real hosts that the nodes are on.
#[async_trait(?Send)]
pub trait NodeHosts {
    /// Runs a command on the node's host.
    async fn run(&self, line: &Line, node: &Peer, pid: Option<u32>, patience: Duration) -> Result<()>;
}

pub struct Running {
    pub spec: Arc<Spec>,
    pub site: Site,
    /// `None` on loopback.
    network: Option<Namespaces>,
    /// In a benchmark, a client of each node, if the target's client can run inside the harness.
    #[cfg(feature = "etcd")]
    in_process: Vec<InProcess>,
    pub peers: Rc<[Peer]>,
    /// One for each of `peers`.
    pub machines: Vec<Machine>,
    /// In place of those, for nodes that run elsewhere.
    node_hosts: Option<Rc<dyn NodeHosts>>,
    pub filesystem: Filesystem,
    client_hosts: Vec<Host>,
    hosts_in_use: RefCell<BTreeSet<usize>>,
    /// One for each node's final reads, so that the network shows which node answers them. Without a network there are none.
    final_hosts: Vec<Host>,
    /// The damaged nodes that did not serve at the end.
    left_out: RefCell<BTreeSet<String>>,
    /// No fault touches it. The readers, and the commands that ask about nodes, run here.
    pub outside: Host,
    pub leader: RefCell<Option<String>>,
}

fn client_host(number: usize) -> String {
    format!("clients.{}", number + 1)
}

fn final_host(node: &Peer) -> String {
    format!("clients.final.{}", node.name)
}

/// Whether a benchmark runs this client command inside the harness.
pub fn runs_in_process(words: &[String]) -> bool {
    #[cfg(feature = "etcd")]
    let is_known = InProcess::standing_in_for(&words[1..]).is_some();
    #[cfg(not(feature = "etcd"))]
    let is_known = false;
    is_known && own_program::path_for_hosts().is_ok_and(|ours| ours == *words[0])
}

impl Running {
    pub fn launch(spec: Arc<Spec>, filesystem: Filesystem, site: &Site) -> Result<Running> {
        let on_loopback = !site.has_faults() && spec.loopback;
        let peers = spec.peers(&site.data, on_loopback);
        let mut network = (!on_loopback).then(|| Namespaces::start(site.links.clone())).transpose()?;
        let mut host = |name: &str| network.as_mut().map_or(Ok(Host::default()), |network| network.add_host(name));
        let running = Running {
            machines: peers
                .iter()
                .map(|node| Machine::new(&spec, node, host(&node.name)?, filesystem, site))
                .collect::<Result<_>>()?,
            node_hosts: None,
            filesystem,
            client_hosts: (0..CLIENT_HOSTS).map(|number| host(&client_host(number))).collect::<Result<_>>()?,
            outside: host("clients.outside")?,
            final_hosts: peers
                .iter()
                .filter(|_| !on_loopback)
                .map(|node| host(&final_host(node)))
                .collect::<Result<_>>()?,
            hosts_in_use: RefCell::default(),
            left_out: RefCell::default(),
            #[cfg(feature = "etcd")]
            in_process: Vec::new(),
            leader: RefCell::default(),
            site: site.clone(),
            peers: peers.into(),
            network,
            spec,
        };
        #[cfg(feature = "etcd")]
        let running = Running { in_process: running.in_process_clients()?, ..running };
        for (node, machine) in running.peers.iter().zip(&running.machines) {
            machine.install(&running.spec, node, running.templates(node))?;
            machine.start(node, site)?;
        }
        Ok(running)
    }

    /// The clients and the questions to the nodes alone, for nodes that run elsewhere.
    pub fn without_nodes(
        spec: Arc<Spec>,
        filesystem: Filesystem,
        peers: Vec<Peer>,
        node_hosts: Rc<dyn NodeHosts>,
        site: &Site,
    ) -> Result<Running> {
        peers.iter().try_for_each(|node| std::fs::create_dir_all(site.data.join(&node.name)))?;
        Ok(Running {
            spec,
            site: site.clone(),
            network: None,
            #[cfg(feature = "etcd")]
            in_process: Vec::new(),
            peers: peers.into(),
            machines: Vec::new(),
            node_hosts: Some(node_hosts),
            filesystem,
            client_hosts: vec![Host::default(); CLIENT_HOSTS],
            final_hosts: Vec::new(),
            hosts_in_use: RefCell::default(),
            left_out: RefCell::default(),
            outside: Host::default(),
            leader: RefCell::default(),
        })
    }

    #[cfg(feature = "etcd")]
    fn in_process_clients(&self) -> Result<Vec<InProcess>> {
        let mut clients = Vec::new();
        for node in self.peers.iter().filter(|_| self.site.is_benchmark()) {
            let words = self.templates(node).words(&self.spec.client.command)?;
            if let Some(args) = InProcess::standing_in_for(&words[1..]).filter(|_| runs_in_process(&words)) {
                self.outside.enter()?;
                clients.push(InProcess::new(&args, &node.name)?);
            }
        }
        Ok(clients)
    }

    pub fn templates<'a>(&'a self, node: &'a Peer) -> Templates<'a> {
        Templates::new(&self.spec, &self.peers).of_node(node, self.site.processes.id(&node.name))
    }

    pub fn position(&self, node: &str) -> Option<usize> {
        self.peers.iter().position(|peer| peer.name == node)
    }

    /// Every template was tried with a pid when the file was loaded, so only the want of one can fail it now.
    fn words(&self, line: &Line, node: &Peer) -> Result<Vec<String>> {
        self.templates(node)
            .words(line)
            .ok()
            .with_context(|| format!("{} is down, and the command needs its pid", node.name))
    }

    pub async fn run(&self, line: &Line, node: &Peer, host: &Host, patience: Duration) -> Result<()> {
        let words = self.words(line, node)?;
        // Here that number would be some other process's.
        match self.node_hosts.as_ref().filter(|_| self.templates(node).names_pid(line)) {
            Some(hosts) => hosts.run(line, node, self.site.processes.id(&node.name), patience).await,
            None => self.run_words(words, node, host, patience).await,
        }
    }

    pub async fn run_words(&self, words: Vec<String>, node: &Peer, host: &Host, patience: Duration) -> Result<()> {
        run_to_end(on_host(&words, &self.with_files_of(node, host)), &self.site.data.join(&node.name), patience).await
    }

    /// What talks to a node may do so through a socket or a pid file in the node's own `/tmp`.
    fn with_files_of(&self, node: &Peer, host: &Host) -> Host {
        self.machines.get(node.number - 1).map_or_else(|| host.clone(), |machine| host.with_files_of(&machine.host))
    }

    /// A healing that needs the node's pid waits for another fault to let the node come back.
    pub async fn heal(&self, name: &str, line: &Line, node: &Peer, host: &Host) -> Result<()> {
        let deadline = Instant::now() + FAULT_TIMEOUT.mul_f64(self.spec.stretch.unwrap_or(1.0).max(1.0));
        while self.words(line, node).is_err() && Instant::now() < deadline {
            sleep(Duration::from_millis(50)).await;
        }
        self.run(line, node, host, FAULT_TIMEOUT).await.inspect_err(|error| {
            self.site
                .doubt(DoubtKind::Healing, format!("the {name} fault on {} could not be healed: {error:#}", node.name));
        })
    }

    pub async fn ask_if_ready(&self, node: &Peer) -> Result<()> {
        self.run(&self.spec.ready, node, &self.outside, READY_TIMEOUT).await
    }

    fn nodes_in_service(&self) -> Vec<&Peer> {
        self.peers.iter().filter(|node| !self.left_out.borrow().contains(&node.name)).collect()
    }

    /// A node whose files were damaged may refuse to serve. One that has not stopped itself gets until the deadline.
    fn may_leave_out(&self, node: &Peer, is_late: bool) -> bool {
        let Some(machine) = self.machines.get(node.number - 1) else { return false };
        let damage = machine.damage.borrow();
        damage.as_ref().is_some_and(|damage| is_late || damage.exits() > 0)
    }

    /// The first node that is not ready, and why.
    async fn straggler(&self) -> Option<(&Peer, anyhow::Error)> {
        let nodes = self.nodes_in_service();
        let answers = join_all(nodes.iter().map(|node| self.ask_if_ready(node))).await;
        nodes.into_iter().zip(answers).find_map(|(node, answer)| Some((node, answer.err()?)))
    }

    pub async fn until_started(&self) -> Result<()> {
        let patience = self.spec.start_timeout.unwrap_or(START_TIMEOUT);
        let deadline = Instant::now() + patience;
        let log = |node: &str| self.site.processes.log_tail(node, 15);
        while let Some((node, reason)) = self.straggler().await {
            if let Some(crash) = self.site.processes.crashes().pop() {
                bail!("{} did not come up. Its log ends:\n{}", crash.node, log(&crash.node));
            }
            self.site.ensure_no_harness_failure()?;
            let name = &node.name;
            ensure!(
                Instant::now() < deadline,
                "{name} was not ready within {patience:?} ({reason:#}). Its log ends:\n{}",
                log(name)
            );
            sleep(Duration::from_millis(200)).await;
        }
        // What set-up has written would be on the disk by the time that a real cluster is put to work.
        self.machines.iter().flat_map(|machine| &machine.drive).for_each(Drive::sync);
        self.leader.replace(self.claimants().await.into_iter().next());
        Ok(())
    }

    /// The nodes that say that they lead.
    async fn claimants(&self) -> Vec<String> {
        let Some(line) = &self.spec.leader else { return Vec::new() };
        let claim = async |node: &Peer| {
            self.run(line, node, &self.outside, LEADER_TIMEOUT).await.ok().map(|()| node.name.clone())
        };
        let running = self.peers.iter().filter(|node| self.site.processes.is_running(&node.name));
        join_all(running.map(claim)).await.into_iter().flatten().collect()
    }

    fn host_of(&self, seat: &Seat) -> &Host {
        if seat.is_reader {
            return &self.outside;
        }
        let host = seat.number / self.peers.len() % CLIENT_HOSTS;
        self.hosts_in_use.borrow_mut().insert(host);
        &self.client_hosts[host]
    }
}

#[async_trait(?Send)]
impl Cluster for Running {
    fn open(&self, seat: &Seat) -> Box<dyn Session> {
        // Speed is measured at the leader, where the store's own client goes too.
        let leader = self.leader.borrow().clone().filter(|_| !self.site.has_faults());
        let position = self.position(leader.as_ref().unwrap_or(&seat.node)).unwrap_or(0);
        #[cfg(feature = "etcd")]
        if let Some(session) = self.in_process.get(position) {
            return Box::new(session.clone());
        }
        let node = &self.peers[position];
        let own_host = self.final_hosts.get(position).filter(|_| seat.is_final);
        Box::new(ClientProcess::new(ClientCommand {
            words: self.words(&self.spec.client.command, node).map_err(|error| error.to_string()),
            host: self.with_files_of(node, own_host.unwrap_or_else(|| self.host_of(seat))),
            tap: own_host.map(|_| (self.site.links.clone(), final_host(node))),
            node: node.name.clone(),
            peers: self.peers.clone(),
            log: self.site.logs.join(format!("clients.{}.log", node.name)),
            timeout: self.spec.client.timeout.unwrap_or(CLIENT_TIMEOUT),
        }))
    }

    fn endpoint(&self) -> Option<Endpoint> {
        let node = &self.peers[self.leader.borrow().as_ref().and_then(|leader| self.position(leader)).unwrap_or(0)];
        let words = self.words(&self.spec.client.command, node).ok()?;
        Some(match runs_in_process(&words) {
            true => Endpoint::Etcd { args: words[1..].into(), node: node.name.clone() },
            false => Endpoint::Needless,
        })
    }

    fn client_hosts(&self) -> Vec<String> {
        self.hosts_in_use.borrow().iter().copied().map(client_host).collect()
    }

    fn read_nodes(&self) -> Vec<String> {
        self.nodes_in_service().iter().map(|node| node.name.clone()).collect()
    }

    fn last_look(&self) {
        let in_service = self.read_nodes();
        for (Peer { name, .. }, machine) in self.peers.iter().zip(&self.machines) {
            let given_up = (!in_service.contains(name))
                .then(|| "did not serve after its files were damaged, and was left out".into());
            for remark in machine.drive.iter().flat_map(Drive::remarks).chain(given_up) {
                self.site.note(Notice::Remark { explanation: format!("{name} {remark}") });
            }
            for doubt in machine.drive.iter().flat_map(Drive::doubts) {
                self.site.doubt(DoubtKind::FaultUntested, format!("{name} {doubt}"));
            }
        }
    }

    async fn watch(&self) {
        let mut claimed = Vec::new();
        let mut noted = None;
        loop {
            // A leader that has been cut off may go on claiming, so the newest claim wins.
            let claims = self.claimants().await;
            let newest =
                claims.iter().find(|node| !claimed.contains(*node)).or(claims.first().filter(|_| claims.len() == 1));
            if let Some(node) = newest.filter(|node| Some(*node) != noted.as_ref()) {
                self.site.note(Observation::Leader {
                    group: 1,
                    node: node.clone(),
                    term: None,
                    was: noted.replace(node.clone()),
                });
                self.leader.replace(noted.clone());
            }
            claimed = claims;
            if let Some(packets @ 1..) = self.network.as_ref().map(Namespaces::overflows) {
                self.site.note(Observation::Overflow { packets: packets.into() });
            }
            sleep(Duration::from_millis(500)).await;
        }
    }

    async fn settle(&self, deadline: Instant) -> Result<(), String> {
        loop {
            let problem = match (self.straggler().await, self.claimants().await) {
                (Some((node, _)), _) if self.may_leave_out(node, Instant::now() > deadline) => {
                    self.left_out.borrow_mut().insert(node.name.clone());
                    if self.nodes_in_service().len() * 2 <= self.peers.len() {
                        self.site
                            .doubt(DoubtKind::Healing, "too many nodes refuse to serve since their files were damaged");
                    }
                    continue;
                }
                (Some((node, reason)), _) => format!("{} was not ready ({reason:#})", node.name),
                // Until a deposed leader has stood down, what it loses does not show.
                (None, claims) if claims.len() > 1 => format!("{} each claimed to lead", claims.join(" and ")),
                _ => return Ok(()),
            };
            if Instant::now() > deadline {
                return Err(problem);
            }
            sleep(Duration::from_millis(300)).await;
        }
    }
}
