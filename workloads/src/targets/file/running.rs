//! A target file's nodes, running.

use super::client::{ClientCommand, ClientProcess};
use super::command::{container_for, on_host, program_on};
use super::hosts::{self, Setup};
use super::image;
use super::logs;
use super::spec::{Client, Line, Peer, Question, Restart, Role, Spec};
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
use futures_util::future::join_all;
use nemesis::{
    Ability, Container, Equipment, Filesystem, Host, Machine, Namespaces, ProcessGroup, Program, RestartPolicy,
    run_and_keep,
};
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::Command;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::Mutex;
use tokio::time::sleep;

const CLIENT_HOSTS: usize = 4;
/// This many restarts take over a minute, which outlasts any fault that a node may be exiting over.
const MAX_RESTARTS: u32 = 50;
const CLIENT_TIMEOUT: Duration = Duration::from_secs(2);
const READY: &str = "ready";
const LEADER: &str = "leader";
const READY_TIMEOUT: Duration = Duration::from_secs(3);
const LEADER_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Running {
    pub spec: Arc<Spec>,
    pub site: Site,
    /// `None` on loopback and on real hosts.
    network: Option<Namespaces>,
    /// In a benchmark, a client of each node, if the target's client can run inside the harness.
    #[cfg(feature = "etcd")]
    in_process: BTreeMap<String, InProcess>,
    pub peers: Rc<[Peer]>,
    /// These two have an entry for each of `peers`.
    machines: Vec<Machine>,
    next_commands: Vec<Rc<RefCell<NodeCommand>>>,
    /// The text that each file was last given, by its node's number and its path.
    written: RefCell<BTreeMap<(usize, PathBuf), String>>,
    client_hosts: Vec<Host>,
    hosts_in_use: RefCell<BTreeSet<usize>>,
    /// One for each node's final reads, so that the network shows which node answers them. Without a network there are none.
    final_hosts: Vec<Host>,
    /// The damaged nodes that did not serve at the end.
    left_out: RefCell<BTreeSet<String>>,
    /// No fault touches it. The readers, and the commands that ask about nodes, run here.
    outside: Host,
    /// The processes that answer `ready` and `leader`, by node number and question.
    answerers: BTreeMap<(usize, &'static str), Mutex<Option<ClientProcess>>>,
    /// Held while a `reconfigure` command runs, since two at once may undo each other's steps.
    pub reconfiguring: Mutex<()>,
    /// By group.
    pub leaders: RefCell<BTreeMap<u32, String>>,
}

#[derive(Default)]
struct NodeCommand {
    words: Vec<String>,
    env: Vec<(String, String)>,
    container: Option<Container>,
}

impl NodeCommand {
    /// All of a node's commands as one. Several are run by this program, which stays outside their container.
    fn new(
        role: &Role,
        templates: Templates,
        env: Vec<(String, String)>,
        container: Option<Container>,
    ) -> Result<Self> {
        let mut lines = templates.node_lines(role)?;
        if lines.len() == 1 {
            return Ok(NodeCommand { words: lines.remove(0), env, container });
        }
        let mut words = vec![templates.render("{{ shardquake }}")?, "together".into(), serde_json::to_string(&lines)?];
        words.extend(container.as_ref().map(serde_json::to_string).transpose()?);
        Ok(NodeCommand { words, env: if container.is_some() { Vec::new() } else { env }, container: None })
    }
}

fn client_host(number: usize) -> String {
    format!("clients.{}", number + 1)
}

fn final_host(node: &Peer) -> String {
    format!("clients.final.{}", node.name)
}

/// Every template was tried with a pid when the file was loaded, so only the want of one can fail it now.
fn or_down(words: Result<Vec<String>>, node: &Peer) -> Result<Vec<String>> {
    words.ok().with_context(|| format!("{} is down, and the command needs its pid", node.name))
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
    /// Makes the machines and writes the nodes' files, but starts no node. Each role has one of `filesystems`.
    pub async fn provision(spec: Arc<Spec>, filesystems: &[Filesystem], hosts: &Hosts, site: &Site) -> Result<Running> {
        let on_loopback = !site.has_faults() && spec.loopback();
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
            site.connect(hosts, &spec.node_names(), 0).await?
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
            written: RefCell::default(),
            hosts_in_use: RefCell::default(),
            left_out: RefCell::default(),
            #[cfg(feature = "etcd")]
            in_process: BTreeMap::new(),
            answerers: (peers.iter().flat_map(|node| [(node.number, READY), (node.number, LEADER)]))
                .map(|question| (question, Mutex::default()))
                .collect(),
            reconfiguring: Mutex::default(),
            leaders: RefCell::default(),
            site: site.clone(),
            peers: peers.into(),
            network,
            spec,
        };
        #[cfg(feature = "etcd")]
        let running = Running { in_process: running.in_process_clients()?, ..running };
        // What every host lacks is said, and not only what the first does.
        let prepare = |node| running.prepare(node, filesystems);
        let outcomes = join_all(running.peers.iter().map(prepare)).await;
        let mut problems: Vec<String> =
            outcomes.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")).collect();
        problems.dedup();
        ensure!(problems.is_empty(), "no node was started:\n{}", problems.join("\n"));
        Ok(running)
    }

    pub fn start_node(&self, node: &Peer) -> Result<()> {
        let (machine, command) = (self.machine(node).clone(), self.next_commands[node.number - 1].clone());
        self.site.watch_log(&node.name, logs::patterns(self.spec.role(node))?);
        self.site.processes.start(self.machine(node), move || {
            let NodeCommand { words, env, container } = &*command.borrow();
            let mut program = program_on(&machine, words);
            program.container = container.clone();
            program.env.extend(env.iter().map(|(name, value)| (name.into(), Some(value.into()))));
            Ok(program)
        })?;
        let role = self.spec.role(node);
        let codes = role.restart.as_ref().map(Restart::codes).unwrap_or_default();
        let policy = RestartPolicy { codes, most_in_a_row: role.max_restarts.unwrap_or(MAX_RESTARTS) };
        self.site.processes.supervise(&node.name, policy);
        Ok(())
    }

    async fn prepare(&self, node: &Peer, filesystems: &[Filesystem]) -> Result<()> {
        let (Running { spec, site, peers, .. }, role, machine) = (self, self.spec.role(node), self.machine(node));
        machine.provision(Equipment {
            filesystem: Some(filesystems[node.group as usize - 1]),
            max_clock_drift: site.needs(Ability::Clocks).then_some(role.max_clock_drift),
            configuration: role.versions().flat_map(|version| version.files.keys().cloned()).collect(),
            ..site.equipment()
        })?;
        if let Some(host) = machine.host() {
            role.aliases.iter().try_for_each(|alias| host.add_alias(&self.templates(node).render(alias)?))?;
        }
        if let Some(remote) = machine.remote() {
            let templates = self.templates_on_machine(node).of_node(node, Some(1));
            let setup = Setup { spec, role, site, peers, machine, remote, templates };
            for node in &spec.in_each_version(node) {
                Setup { role: spec.role(node), templates: templates.of_node(node, Some(1)), ..setup }.supply().await?;
            }
            setup.join_network().await?;
            // The clients would write into somebody else's system.
            let ready = match &role.ready {
                Question::Command(line) => self.templates(node).words(line),
                Question::Standing(answerer) => self.templates(node).answerer_command(answerer, READY),
            };
            if ready.unwrap_or_default().iter().any(|word| word.contains(&node.address.to_string()))
                && self.ask_if_ready(node).await.is_ok()
            {
                bail!("something on {} answers `ready` at {} already; stop it first", remote.host(), node.address);
            }
        }
        self.install(node).await?;
        machine.sync().await
    }

    /// Writes a node's files, and settles the command of its next start. A file whose text is as it was last time is
    /// left alone, since the node may have changed it.
    pub async fn install(&self, node: &Peer) -> Result<()> {
        let (role, machine, templates) = (self.spec.role(node), self.machine(node), self.templates_on_machine(node));
        let env = role.env.iter().map(|(name, template)| Ok((name.clone(), templates.render(template)?)));
        let env = env.collect::<Result<Vec<_>>>()?;
        image::install(&self.spec, node, machine, templates, &env).await?;
        let mut has_written = role.image.is_some();
        for (path, template) in &role.files {
            let text = templates.render(template)?;
            if self.written.borrow_mut().insert((node.number, path.clone()), text.clone()).as_ref() != Some(&text) {
                machine.write(path, text.as_bytes()).await?;
                has_written = true;
            }
        }
        let command = NodeCommand::new(role, templates, env, machine.container())?;
        self.next_commands[node.number - 1].replace(command);
        if let Some(version) = &role.listed {
            self.site.note(Observation::Version { node: node.name.clone(), version: version.name.clone() });
        }
        // A sync saves what the node has left unsynced too, which a later power cut should have the chance to take.
        if has_written { machine.sync().await } else { Ok(()) }
    }

    /// Empties the folder of a node that is down, and installs it anew.
    pub async fn reinstall(&self, node: &Peer) -> Result<()> {
        self.machine(node).wipe().await?;
        self.written.borrow_mut().retain(|(number, _), _| *number != node.number);
        self.install(node).await?;
        self.machine(node).sync().await
    }

    #[cfg(feature = "etcd")]
    fn in_process_clients(&self) -> Result<BTreeMap<String, InProcess>> {
        let mut clients = BTreeMap::new();
        for (node, client) in self.spec.with_client(&self.peers).filter(|_| self.site.is_benchmark()) {
            let words = self.templates(node).client_command(client)?;
            if let Some(args) = InProcess::standing_in_for(&words[1..]).filter(|_| runs_in_process(&words)) {
                self.outside.enter()?;
                clients.insert(node.name.clone(), InProcess::new(&args, &node.name)?);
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

    /// The nodes of one role.
    pub fn nodes_of(&self, group: u32) -> impl Iterator<Item = &Peer> {
        self.peers.iter().filter(move |node| node.group == group)
    }

    /// Each role with its group.
    pub fn roles(&self) -> impl Iterator<Item = (u32, &Role)> {
        (1..).zip(&self.spec.roles)
    }

    pub async fn run_on_machine(&self, line: &Line, node: &Peer, timeout: Duration) -> Result<()> {
        let words = or_down(self.templates_on_machine(node).words(line), node)?;
        self.machine(node).run(program_on(self.machine(node), &words), timeout).await
    }

    /// A command that no fault reaches, in the node's folder or in its image.
    fn outside_command(&self, words: &[String], node: &Peer) -> Command {
        self.command_on(&self.with_files_of(node, &self.outside), words, node)
    }

    /// A program of the node's image runs on the node's machine, as with `docker exec`, so that `localhost` is the node.
    pub fn command_about(&self, words: &[String], node: &Peer) -> Command {
        match self.machine(node).host().filter(|_| container_for(self.machine(node), words).is_some()) {
            Some(own) => self.command_on(own, words, node),
            None => self.outside_command(words, node),
        }
    }

    fn command_on(&self, host: &Host, words: &[String], node: &Peer) -> Command {
        let mut command = on_host(words, host);
        command.current_dir(self.site.data.join(&node.name));
        container_for(self.machine(node), words).iter().for_each(|container| container.enter(&mut command));
        command
    }

    /// What the command leaves running ends with the run's namespaces.
    pub async fn run_outside(&self, words: &[String], node: &Peer, timeout: Duration) -> Result<()> {
        run_and_keep(self.outside_command(words, node), timeout).await.map(ProcessGroup::disown)
    }

    /// Runs a command that asks about a node, or tells it something.
    pub async fn ask(&self, line: &Line, node: &Peer, timeout: Duration) -> Result<()> {
        // On this machine, the pid of a node on a real host would be some other process's.
        if self.machine(node).remote().is_some() && self.templates(node).names_pid(line) {
            return self.run_on_machine(line, node, timeout).await;
        }
        let command = self.command_about(&or_down(self.templates(node).words(line), node)?, node);
        run_and_keep(command, timeout).await.map(ProcessGroup::disown)
    }

    /// What talks to a node may do so through a socket or a pid file in the node's own `/tmp`.
    fn with_files_of(&self, node: &Peer, host: &Host) -> Host {
        self.machine(node).host().map_or_else(|| host.clone(), |own| host.with_files_of(own))
    }

    fn client_log(&self, node: &Peer) -> PathBuf {
        self.site.logs.join(format!("clients.{}.log", node.name))
    }

    /// The error says why the answer is not yes.
    async fn confirm(&self, name: &'static str, question: &Question, node: &Peer, timeout: Duration) -> Result<()> {
        let answerer = match question {
            Question::Command(line) => return self.ask(line, node, timeout).await,
            Question::Standing(answerer) => answerer,
        };
        let command = ClientCommand {
            words: Ok(or_down(self.templates(node).answerer_command(answerer, name), node)?),
            host: self.with_files_of(node, &self.outside),
            tap: None,
            node: node.name.clone(),
            peers: self.peers.clone(),
            log: self.client_log(node),
            timeout,
            reconnects: true,
        };
        let mut process = self.answerers[&(node.number, name)].lock().await;
        // The words may hold the node's pid, or depend on its version.
        process.take_if(|process| process.command.words != command.words);
        process.get_or_insert_with(|| ClientProcess::new(command)).confirm(name).await
    }

    pub async fn ask_if_ready(&self, node: &Peer) -> Result<()> {
        self.confirm(READY, &self.spec.role(node).ready, node, READY_TIMEOUT).await
    }

    fn nodes_in_service(&self) -> Vec<&Peer> {
        self.peers.iter().filter(|node| !self.left_out.borrow().contains(&node.name)).collect()
    }

    /// A node whose files were damaged may refuse to serve. One that has not stopped itself gets until the deadline.
    fn may_leave_out(&self, node: &Peer, is_late: bool) -> bool {
        self.site.processes.exits_since_damage(&node.name).is_some_and(|exits| is_late || exits > 0)
    }

    /// The first of these nodes that is not ready, and why.
    pub async fn straggler<'a>(&self, nodes: &[&'a Peer]) -> Option<(&'a Peer, anyhow::Error)> {
        let answers = join_all(nodes.iter().map(|node| self.ask_if_ready(node))).await;
        nodes.iter().zip(answers).find_map(|(&node, answer)| Some((node, answer.err()?)))
    }

    async fn claims_to_lead(&self, node: &Peer) -> bool {
        let Some(question) = &self.spec.role(node).leader else { return false };
        self.site.processes.is_running(&node.name) && self.confirm(LEADER, question, node, LEADER_TIMEOUT).await.is_ok()
    }

    /// The nodes that say that they lead, by group.
    pub async fn claimants(&self) -> BTreeMap<u32, Vec<String>> {
        let claims = join_all(self.peers.iter().map(|node| self.claims_to_lead(node))).await;
        let mut claimants = BTreeMap::<u32, Vec<String>>::new();
        for (node, _) in self.peers.iter().zip(claims).filter(|(_, claims)| *claims) {
            claimants.entry(node.group).or_default().push(node.name.clone());
        }
        claimants
    }

    /// The node that a session for `wanted` talks to, and its client.
    fn server(&self, wanted: &str) -> (&Peer, &Client) {
        let find = |name: &str| self.spec.with_client(&self.peers).find(|(node, _)| node.name == name);
        let (node, client) =
            find(wanted).or(self.spec.with_client(&self.peers).next()).expect("the file was checked for a client");
        // Speed is measured at the leader, where the store's own client goes too.
        let leaders = self.leaders.borrow();
        let leader = leaders.get(&node.group).filter(|_| !self.site.has_faults());
        leader.and_then(|leader| find(leader)).unwrap_or((node, client))
    }

    fn host_of(&self, seat: &Seat) -> &Host {
        if seat.is_reader {
            return &self.outside;
        }
        let host = seat.number / self.spec.with_client(&self.peers).count() % CLIENT_HOSTS;
        self.hosts_in_use.borrow_mut().insert(host);
        &self.client_hosts[host]
    }
}

#[async_trait(?Send)]
impl Cluster for Running {
    fn open(&self, seat: &Seat) -> Box<dyn Session> {
        let (node, client) = self.server(&seat.node);
        #[cfg(feature = "etcd")]
        if let Some(session) = self.in_process.get(&node.name) {
            return Box::new(session.clone());
        }
        let own_host = self.final_hosts.get(node.number - 1).filter(|_| seat.is_final);
        Box::new(ClientProcess::new(ClientCommand {
            words: or_down(self.templates(node).client_command(client), node).map_err(|error| error.to_string()),
            host: self.with_files_of(node, own_host.unwrap_or_else(|| self.host_of(seat))),
            tap: own_host.map(|_| (self.site.links.clone(), final_host(node))),
            node: node.name.clone(),
            peers: self.peers.clone(),
            log: self.client_log(node),
            timeout: client.timeout.unwrap_or(CLIENT_TIMEOUT),
            reconnects: client.reconnects || client.http.is_some(),
        }))
    }

    fn program_on(&self, node: &str, words: &[String]) -> Program {
        let Some(place) = self.peers.iter().position(|peer| peer.name == node) else { return Program::new(words) };
        let mut program = program_on(&self.machines[place], words);
        let NodeCommand { env, .. } = &*self.next_commands[place].borrow();
        program.env.extend(env.iter().map(|(name, value)| (name.into(), Some(value.into()))));
        program
    }

    fn endpoint(&self) -> Option<Endpoint> {
        let front = self.spec.front(&self.peers);
        let (node, client) = self.server(self.leaders.borrow().get(&front.group).unwrap_or(&front.name));
        let words = self.templates(node).client_command(client).ok()?;
        let address = Address::Etcd { args: words[1..].into(), node: node.name.clone() };
        if runs_in_process(&words) { address.endpoint() } else { Some(Endpoint::Needless) }
    }

    async fn setup(&self) -> Option<reports::Setup> {
        Some(self.describe().await)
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

    fn group_name(&self, group: u32) -> Option<String> {
        self.roles().find(|&(own, _)| own == group && self.spec.roles.len() > 1).map(|(_, role)| role.name.clone())
    }

    fn client_nodes(&self) -> Vec<String> {
        self.spec.with_client(&self.peers).map(|(node, _)| node.name.clone()).collect()
    }

    fn read_nodes(&self) -> Vec<String> {
        self.client_nodes().into_iter().filter(|node| !self.left_out.borrow().contains(node)).collect()
    }

    fn last_look(&self) {
        for name in self.left_out.borrow().iter() {
            let explanation = format!("{name} did not serve after its files were damaged, and was left out");
            self.site.note(Notice::Remark { explanation });
        }
    }

    async fn watch(&self) {
        let mut claimed = Vec::new();
        let mut noted = BTreeMap::new();
        loop {
            let claimants = self.claimants().await;
            for (&group, claims) in &claimants {
                // A leader that has been cut off may go on claiming, so the newest claim wins.
                let newest = claims
                    .iter()
                    .find(|node| !claimed.contains(*node))
                    .or(claims.first().filter(|_| claims.len() == 1));
                if let Some(node) = newest.filter(|node| Some(*node) != noted.get(&group)) {
                    let was = noted.insert(group, node.clone());
                    self.site.note(Observation::Leader { group, node: node.clone(), term: None, was });
                    self.leaders.borrow_mut().insert(group, node.clone());
                }
            }
            claimed = claimants.into_values().flatten().collect();
            if let Some(packets @ 1..) = self.network.as_ref().map(Namespaces::overflows) {
                self.site.note(Observation::Overflow { packets: packets.into() });
            }
            sleep(Duration::from_millis(500)).await;
        }
    }

    async fn settle(&self, deadline: Instant) -> Result<(), String> {
        loop {
            let straggler = self.straggler(&self.nodes_in_service()).await;
            let problem = match (straggler, self.claimants().await.into_values().find(|claims| claims.len() > 1)) {
                (Some((node, _)), _) if self.may_leave_out(node, Instant::now() > deadline) => {
                    self.left_out.borrow_mut().insert(node.name.clone());
                    let serving = self.nodes_in_service().into_iter().filter(|other| other.group == node.group).count();
                    if serving * 2 <= self.nodes_of(node.group).count() {
                        self.site
                            .doubt(DoubtKind::Healing, "too many nodes refuse to serve since their files were damaged");
                    }
                    continue;
                }
                (Some((node, reason)), _) => format!("{} was not ready ({reason:#})", node.name),
                // Until a deposed leader has stood down, what it loses does not show.
                (None, Some(claims)) => format!("{} each claimed to lead", claims.join(" and ")),
                _ => return Ok(()),
            };
            if Instant::now() > deadline {
                return Err(problem);
            }
            sleep(Duration::from_millis(300)).await;
        }
    }
}
