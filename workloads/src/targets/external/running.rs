//! A target file's nodes, running.

use super::client::{ClientCommand, ClientProcess};
use super::command::on_host;
use super::spec::{Line, Peer, Spec};
use super::templates::Templates;
#[cfg(feature = "etcd")]
use crate::targets::clients::InProcess;
use crate::{Cluster, Seat, Session, Site, own_program};
use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use futures_util::future::{LocalBoxFuture, join_all};
use nemesis::{Host, Namespaces, Node, System};
use reports::DoubtKind;
use reports::events::Observation;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::time::{sleep, timeout};

const CLIENT_HOSTS: usize = 4;
const START_TIMEOUT: Duration = Duration::from_secs(60);
const CLIENT_TIMEOUT: Duration = Duration::from_secs(2);
const FAULT_TIMEOUT: Duration = Duration::from_secs(30);
const READY_TIMEOUT: Duration = Duration::from_secs(3);
const LEADER_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Running {
    spec: Arc<Spec>,
    site: Site,
    /// `None` on loopback.
    network: Option<Namespaces>,
    /// In a benchmark, a client of each node, if the target's client can run inside the harness.
    #[cfg(feature = "etcd")]
    in_process: Vec<InProcess>,
    peers: Rc<[Peer]>,
    node_hosts: Vec<Host>,
    client_hosts: Vec<Host>,
    hosts_in_use: RefCell<BTreeSet<usize>>,
    /// No fault touches it. The readers, and the commands that ask about nodes, run here.
    outside: Host,
    leader: RefCell<Option<String>>,
}

fn client_host(number: usize) -> String {
    format!("clients.{}", number + 1)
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
    pub fn launch(spec: Arc<Spec>, site: &Site) -> Result<Running> {
        let on_loopback = !site.has_faults() && spec.loopback;
        let peers = spec.peers(&site.data, on_loopback);
        let mut network = (!on_loopback).then(|| Namespaces::start(site.links.clone())).transpose()?;
        let mut host = |name: &str| network.as_mut().map_or(Ok(Host::default()), |network| network.add_host(name));
        let running = Running {
            node_hosts: peers.iter().map(|node| host(&node.name)).collect::<Result<_>>()?,
            client_hosts: (0..CLIENT_HOSTS).map(|number| host(&client_host(number))).collect::<Result<_>>()?,
            outside: host("clients.outside")?,
            hosts_in_use: RefCell::default(),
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
        running.peers.iter().zip(&running.node_hosts).try_for_each(|(node, host)| running.start_node(node, host))?;
        Ok(running)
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

    fn templates<'a>(&'a self, node: &'a Peer) -> Templates<'a> {
        Templates::new(&self.spec, &self.peers).of_node(node, self.site.processes.id(&node.name))
    }

    fn position(&self, node: &str) -> Option<usize> {
        self.peers.iter().position(|peer| peer.name == node)
    }

    fn start_node(&self, node: &Peer, host: &Host) -> Result<()> {
        let templates = self.templates(node);
        fs::create_dir_all(&node.folder)?;
        for (path, template) in &self.spec.files {
            let path = node.folder.join(path);
            fs::create_dir_all(path.parent().context("a file needs a name")?)?;
            fs::write(path, templates.render(template)?)?;
        }
        let mut lines = self.spec.commands.iter().map(|line| templates.words(line)).collect::<Result<Vec<_>>>()?;
        let words = match lines.len() {
            1 => lines.remove(0),
            _ => vec![
                own_program::path_for_hosts()?.to_string_lossy().into(),
                "together".into(),
                serde_json::to_string(&lines)?,
            ],
        };
        let folder = node.folder.clone();
        let host = host.clone();
        let program = move || {
            let mut command = on_host(&words, &host);
            command.current_dir(&folder);
            Ok(command)
        };
        self.site.processes.start_stamped(&node.name, Box::new(program))
    }

    /// Every template was tried with a pid when the file was loaded, so only the want of one can fail it now.
    fn words(&self, line: &Line, node: &Peer) -> Result<Vec<String>> {
        self.templates(node)
            .words(line)
            .ok()
            .with_context(|| format!("{} is down, and the command needs its pid", node.name))
    }

    async fn run(&self, line: &Line, node: &Peer, host: &Host, patience: Duration) -> Result<()> {
        let words = self.words(line, node)?;
        let program = &words[0];
        let output =
            tokio::process::Command::from(on_host(&words, host)).current_dir(&node.folder).kill_on_drop(true).output();
        let output = timeout(patience, output)
            .await
            .ok()
            .with_context(|| format!("{program} did not end within {} s", patience.as_secs()))??;
        let errors = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "{program} ended with {}: {}",
            output.status,
            errors.trim().lines().last().unwrap_or("")
        );
        Ok(())
    }

    /// A healing that needs the node's pid waits for another fault to let the node come back.
    async fn heal(&self, name: &str, line: &Line, node: &Peer, host: &Host) -> Result<()> {
        let deadline = Instant::now() + FAULT_TIMEOUT.mul_f64(self.spec.stretch.unwrap_or(1.0).max(1.0));
        while self.words(line, node).is_err() && Instant::now() < deadline {
            sleep(Duration::from_millis(50)).await;
        }
        self.run(line, node, host, FAULT_TIMEOUT).await.inspect_err(|error| {
            self.site
                .doubt(DoubtKind::Healing, format!("the {name} fault on {} could not be healed: {error:#}", node.name));
        })
    }

    /// The first node that is not ready, and why.
    async fn straggler(&self) -> Option<(&Peer, anyhow::Error)> {
        let answers =
            join_all(self.peers.iter().map(|node| self.run(&self.spec.ready, node, &self.outside, READY_TIMEOUT)))
                .await;
        self.peers.iter().zip(answers).find_map(|(node, answer)| Some((node, answer.err()?)))
    }

    pub async fn until_started(&self) -> Result<()> {
        let patience = self.spec.start_timeout.unwrap_or(START_TIMEOUT);
        let deadline = Instant::now() + patience;
        let log = |node: &str| self.site.processes.log_tail(node, 15);
        while let Some((node, reason)) = self.straggler().await {
            if let Some(crash) = self.site.processes.crashes().pop() {
                bail!("{} did not come up. Its log ends:\n{}", crash.node, log(&crash.node));
            }
            let name = &node.name;
            ensure!(
                Instant::now() < deadline,
                "{name} was not ready within {patience:?} ({reason:#}). Its log ends:\n{}",
                log(name)
            );
            sleep(Duration::from_millis(200)).await;
        }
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

impl System for Running {
    fn nodes(&self) -> Vec<Node> {
        self.peers.iter().map(|node| Node { voter: !node.observer, ..Node::voter(&node.name) }).collect()
    }

    fn leader(&self, _: u32) -> LocalBoxFuture<'_, Option<String>> {
        Box::pin(async { self.leader.borrow().clone() })
    }

    fn own_fault<'a>(&'a self, name: &'a str, node: &'a str, heal: bool) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let position = self.position(node).context("there is no such node")?;
            let node = &self.peers[position];
            let host = &self.node_hosts[position];
            match (self.spec.faults.get(name), heal) {
                (Some(fault), false) => self.run(&fault.start, node, host, FAULT_TIMEOUT).await,
                (Some(fault), true) => {
                    self.heal(name, fault.heal.as_ref().context("it has no healing")?, node, host).await
                }
                (None, false) => {
                    self.run(
                        self.spec.reconfigure.as_ref().context("there is no such fault")?,
                        node,
                        &self.outside,
                        FAULT_TIMEOUT,
                    )
                    .await
                }
                (None, true) => Ok(()),
            }
        })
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
        Box::new(ClientProcess::new(ClientCommand {
            words: self.words(&self.spec.client.command, node).map_err(|error| error.to_string()),
            host: self.host_of(seat).clone(),
            node: node.name.clone(),
            peers: self.peers.clone(),
            log: self.site.logs.join(format!("clients.{}.log", node.name)),
            timeout: self.spec.client.timeout.unwrap_or(CLIENT_TIMEOUT),
        }))
    }

    fn client_hosts(&self) -> Vec<String> {
        self.hosts_in_use.borrow().iter().copied().map(client_host).collect()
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
