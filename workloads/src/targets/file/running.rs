//! A target file's nodes, running.

use super::client::{ClientCommand, ClientProcess};
use super::command::{on_host, program_on};
use super::hosts::{self, Setup};
use super::spec::{Line, Peer, Spec};
use super::templates::Templates;
use crate::api::{Endpoint, Hosts};
use crate::support::own_program;
use crate::targets::address::Address;
#[cfg(feature = "etcd")]
use crate::targets::clients::InProcess;
use crate::{Cluster, Seat, Session, Site};
use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use checker::events::{DoubtKind, Notice, Observation};
use futures_util::future::{join_all, try_join_all};
use nemesis::{Ability, Equipment, Filesystem, Host, Machine, Namespaces, ProcessGroup, run_and_keep};
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::time::sleep;

const CLIENT_HOSTS: usize = 4;
const START_TIMEOUT: Duration = Duration::from_secs(60);
const CLIENT_TIMEOUT: Duration = Duration::from_secs(2);
const READY_TIMEOUT: Duration = Duration::from_secs(3);
const LEADER_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Running {
    pub spec: Arc<Spec>,
    pub site: Site,
    /// `None` on loopback and on real hosts.
    network: Option<Namespaces>,
    /// In a benchmark, a client of each node, if the target's client can run inside the harness.
    #[cfg(feature = "etcd")]
    in_process: Vec<InProcess>,
    pub peers: Rc<[Peer]>,
    /// These two have an entry for each of `peers`.
    machines: Vec<Machine>,
    next_commands: Vec<Rc<RefCell<Vec<String>>>>,
    client_hosts: Vec<Host>,
    hosts_in_use: RefCell<BTreeSet<usize>>,
    /// One for each node's final reads, so that the network shows which node answers them. Without a network there are none.
    final_hosts: Vec<Host>,
    /// The damaged nodes that did not serve at the end.
    left_out: RefCell<BTreeSet<String>>,
    /// No fault touches it. The readers, and the commands that ask about nodes, run here.
    outside: Host,
    pub leader: RefCell<Option<String>>,
}

fn client_host(number: usize) -> String {
    format!("clients.{}", number + 1)
}

fn final_host(node: &Peer) -> String {
    format!("clients.final.{}", node.name)
}

/// Every template was tried with a pid when the file was loaded, so only the want of one can fail it now.
fn words_now(templates: Templates, line: &Line, node: &Peer) -> Result<Vec<String>> {
    templates.words(line).ok().with_context(|| format!("{} is down, and the command needs its pid", node.name))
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
    pub async fn launch(spec: Arc<Spec>, filesystem: Filesystem, hosts: &Hosts, site: &Site) -> Result<Running> {
        let on_loopback = !site.has_faults() && spec.loopback;
        let mut peers = spec.peers(&site.data, on_loopback);
        // The commands that ask about a node start in this folder, even if the node is elsewhere.
        peers.iter().try_for_each(|node| std::fs::create_dir_all(&node.folder))?;
        let has_network = hosts.is_empty() && !on_loopback;
        let mut network = has_network.then(|| Namespaces::start(site.links.clone())).transpose()?;
        let mut host = |name: &str| network.as_mut().map_or(Ok(Host::default()), |network| network.add_host(name));
        let machines = if hosts.is_empty() {
            peers
                .iter()
                .map(|node| Ok(Machine::local(&node.name, &node.folder, &host(&node.name)?)))
                .collect::<Result<_>>()?
        } else {
            site.connect(hosts, &[&spec.nodes[..], &spec.observers].concat(), 0).await?
        };
        hosts::place(&mut peers, &machines)?;
        let running = Running {
            machines,
            next_commands: peers.iter().map(|_| Rc::default()).collect(),
            client_hosts: (0..CLIENT_HOSTS).map(|number| host(&client_host(number))).collect::<Result<_>>()?,
            outside: host("clients.outside")?,
            final_hosts: peers
                .iter()
                .filter(|_| has_network)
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
        // What every host lacks is said, and not only what the first does.
        let outcomes = join_all(running.peers.iter().map(|node| running.prepare(node, filesystem))).await;
        let mut problems: Vec<String> =
            outcomes.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")).collect();
        problems.dedup();
        ensure!(problems.is_empty(), "no node was started:\n{}", problems.join("\n"));
        for (machine, words) in running.machines.iter().zip(running.next_commands.clone()) {
            let own = machine.clone();
            site.processes.start(machine, move || Ok(program_on(&own, &words.borrow())))?;
        }
        Ok(running)
    }

    async fn prepare(&self, node: &Peer, filesystem: Filesystem) -> Result<()> {
        let (Running { spec, site, peers, .. }, machine) = (self, self.machine(node));
        machine.provision(Equipment {
            filesystem: Some(filesystem),
            max_clock_drift: site.needs(Ability::Clocks).then_some(spec.max_clock_drift),
            configuration: spec.files.keys().cloned().collect(),
            ..site.equipment()
        })?;
        if let Some(remote) = machine.remote() {
            let templates = self.templates_on_machine(node).of_node(node, Some(1));
            Setup { spec, site, peers, machine, remote, templates }.run().await?;
            // The clients would write into somebody else's system.
            let ready = self.templates(node).words(&spec.ready).unwrap_or_default();
            if ready.iter().any(|word| word.contains(&node.address.to_string()))
                && self.ask_if_ready(node).await.is_ok()
            {
                bail!("something on {} answers `ready` at {} already; stop it first", remote.host(), node.address);
            }
        }
        self.install(node).await
    }

    /// Writes a node's files, and settles the command of its next start.
    pub async fn install(&self, node: &Peer) -> Result<()> {
        let (machine, templates) = (self.machine(node), self.templates_on_machine(node));
        for (path, template) in &self.spec.files {
            machine.write(path, templates.render(template)?.as_bytes()).await?;
        }
        self.next_commands[node.number - 1].replace(templates.node_command()?);
        machine.sync().await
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

    pub fn templates_on_machine<'a>(&'a self, node: &'a Peer) -> Templates<'a> {
        self.templates(node).on(self.machine(node).remote())
    }

    pub fn machine(&self, node: &Peer) -> &Machine {
        &self.machines[node.number - 1]
    }

    pub fn position(&self, node: &str) -> Option<usize> {
        self.peers.iter().position(|peer| peer.name == node)
    }

    pub async fn run_on_machine(&self, line: &Line, node: &Peer, timeout: Duration) -> Result<()> {
        let words = words_now(self.templates_on_machine(node), line, node)?;
        self.machine(node).run(program_on(self.machine(node), &words), timeout).await
    }

    /// What the command leaves running ends with the run's namespaces.
    pub async fn run_outside(&self, words: &[String], node: &Peer, timeout: Duration) -> Result<()> {
        let mut command = on_host(words, &self.with_files_of(node, &self.outside));
        command.current_dir(self.site.data.join(&node.name));
        run_and_keep(command, timeout).await.map(ProcessGroup::disown)
    }

    /// Runs a command that asks about a node, or tells it something.
    pub async fn ask(&self, line: &Line, node: &Peer, timeout: Duration) -> Result<()> {
        // On this machine, the pid of a node on a real host would be some other process's.
        if self.machine(node).remote().is_some() && self.templates(node).names_pid(line) {
            return self.run_on_machine(line, node, timeout).await;
        }
        self.run_outside(&words_now(self.templates(node), line, node)?, node, timeout).await
    }

    /// What talks to a node may do so through a socket or a pid file in the node's own `/tmp`.
    fn with_files_of(&self, node: &Peer, host: &Host) -> Host {
        self.machine(node).host().map_or_else(|| host.clone(), |own| host.with_files_of(own))
    }

    pub async fn ask_if_ready(&self, node: &Peer) -> Result<()> {
        self.ask(&self.spec.ready, node, READY_TIMEOUT).await
    }

    fn nodes_in_service(&self) -> Vec<&Peer> {
        self.peers.iter().filter(|node| !self.left_out.borrow().contains(&node.name)).collect()
    }

    /// A node whose files were damaged may refuse to serve. One that has not stopped itself gets until the deadline.
    fn may_leave_out(&self, node: &Peer, is_late: bool) -> bool {
        self.site.processes.exits_since_damage(&node.name).is_some_and(|exits| is_late || exits > 0)
    }

    /// The first node that is not ready, and why.
    async fn straggler(&self) -> Option<(&Peer, anyhow::Error)> {
        let nodes = self.nodes_in_service();
        let answers = join_all(nodes.iter().map(|node| self.ask_if_ready(node))).await;
        nodes.into_iter().zip(answers).find_map(|(node, answer)| Some((node, answer.err()?)))
    }

    pub async fn until_started(&self) -> Result<()> {
        let timeout = self.spec.start_timeout.unwrap_or(START_TIMEOUT);
        let deadline = Instant::now() + timeout;
        let log = |node: &str| self.site.processes.log_tail(node, 15);
        while let Some((node, reason)) = self.straggler().await {
            if let Some(crash) = self.site.processes.crashes().pop() {
                bail!("{} did not come up. Its log ends:\n{}", crash.node, log(&crash.node));
            }
            self.site.ensure_no_harness_failure()?;
            let name = &node.name;
            ensure!(
                Instant::now() < deadline,
                "{name} was not ready within {timeout:?} ({reason:#}). Its log ends:\n{}",
                log(name)
            );
            sleep(Duration::from_millis(200)).await;
        }
        let remotes = self.machines.iter().filter_map(Machine::remote).filter(|_| self.site.needs(Ability::Processes));
        try_join_all(remotes.map(|remote| remote.check_server())).await?;
        self.leader.replace(self.claimants().await.into_iter().next());
        Ok(())
    }

    /// The nodes that say that they lead.
    async fn claimants(&self) -> Vec<String> {
        let Some(line) = &self.spec.leader else { return Vec::new() };
        let claim = async |node: &Peer| self.ask(line, node, LEADER_TIMEOUT).await.ok().map(|()| node.name.clone());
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
            words: words_now(self.templates(node), &self.spec.client.command, node).map_err(|error| error.to_string()),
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
        let words = words_now(self.templates(node), &self.spec.client.command, node).ok()?;
        let address = Address::Etcd { args: words[1..].into(), node: node.name.clone() };
        if runs_in_process(&words) { address.endpoint() } else { Some(Endpoint::Needless) }
    }

    fn client_hosts(&self) -> Vec<String> {
        // With real hosts the clients are on this machine, which no fault touches.
        self.hosts_in_use
            .borrow()
            .iter()
            .filter(|_| self.machines[0].remote().is_none())
            .copied()
            .map(client_host)
            .collect()
    }

    fn read_nodes(&self) -> Vec<String> {
        self.nodes_in_service().iter().map(|node| node.name.clone()).collect()
    }

    fn last_look(&self) {
        for name in self.left_out.borrow().iter() {
            let explanation = format!("{name} did not serve after its files were damaged, and was left out");
            self.site.note(Notice::Remark { explanation });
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
