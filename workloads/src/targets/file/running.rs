//! A target file's nodes, running.

use super::client::ClientProcess;
use super::hosts;
use super::spec::{Peer, Role, Spec};
use super::templates::Templates;
use crate::Site;
use crate::api::Hosts;
use crate::support::own_program;
#[cfg(feature = "etcd")]
use crate::targets::clients::InProcess;
use anyhow::{Result, ensure};
use futures_util::future::join_all;
use nemesis::{Container, Filesystem, Host, Machine, Namespaces};
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use tokio::sync::Mutex;

pub const CLIENT_HOSTS: usize = 4;
pub const READY: &str = "ready";
pub const LEADER: &str = "leader";

pub struct Running {
    pub spec: Arc<Spec>,
    pub site: Site,
    /// `None` on loopback and on real hosts.
    pub network: Option<Namespaces>,
    /// In a benchmark, a client of each node, if the target's client can run inside the harness.
    #[cfg(feature = "etcd")]
    pub in_process: BTreeMap<String, InProcess>,
    pub peers: Rc<[Peer]>,
    /// These two have an entry for each of `peers`.
    pub machines: Vec<Machine>,
    pub next_commands: Vec<Rc<RefCell<NodeCommand>>>,
    /// The text that each file was last given, by its node's number and its path.
    pub written: RefCell<BTreeMap<(usize, PathBuf), String>>,
    pub client_hosts: Vec<Host>,
    pub hosts_in_use: RefCell<BTreeSet<usize>>,
    /// One for each node's final reads, so that the network shows which node answers them. Without a network there are none.
    pub final_hosts: Vec<Host>,
    /// The damaged nodes that did not serve at the end.
    pub left_out: RefCell<BTreeSet<String>>,
    /// No fault touches it. The readers, and the commands that ask about nodes, run here.
    pub outside: Host,
    /// The processes that answer `ready` and `leader`, by node number and question.
    pub answerers: BTreeMap<(usize, &'static str), Mutex<Option<ClientProcess>>>,
    /// Held while a `reconfigure` command runs, since two at once may undo each other's steps.
    pub reconfiguring: Mutex<()>,
    /// By group.
    pub leaders: RefCell<BTreeMap<u32, String>>,
}

#[derive(Default)]
pub struct NodeCommand {
    pub words: Vec<String>,
    pub env: Vec<(String, String)>,
    pub container: Option<Container>,
}

pub fn client_host(number: usize) -> String {
    format!("clients.{}", number + 1)
}

pub fn final_host(node: &Peer) -> String {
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
}
