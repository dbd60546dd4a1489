//! The store's processes, their network, and what each node last reported.

use super::audit::Audit;
use super::knobs;
use crate::Site;
use crate::support::own_program;
use anyhow::Result;
use clap::ValueEnum;
use nemesis::{Effect, Relay, Rule};
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ffi::OsString;
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::OwnedFd;
use std::time::Duration;
use system::instruments::{Bug, Knob};
use system::{Client, GroupId, Member, NodeId, NodeStatus, Role, Shape, Timing};

const CLIENT_HOSTS: usize = 4;
/// A soak removes thousands of nodes, and only the last few keep their data.
const REMOVED_WITH_DATA: usize = 10;

/// The relay, or plain loopback.
pub(super) struct Network(Option<Relay>);

impl Network {
    pub fn add_host(&self, name: &str) -> Result<(UdpSocket, SocketAddr)> {
        if let Some(relay) = &self.0 {
            return relay.add_host(name);
        }
        let socket = UdpSocket::bind("127.0.0.1:0")?;
        let address = socket.local_addr()?;
        Ok((socket, address))
    }
}

pub(super) struct Watched {
    pub member: Member,
    /// Its latest report.
    pub status: Option<NodeStatus>,
}

/// A node that said that it leads.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Claim {
    pub term: u64,
    pub node: NodeId,
}

pub(super) struct RunningStore {
    pub site: Site,
    pub shape: Shape,
    pub network: Network,
    pub folder: RefCell<system::Cluster>,
    /// The nodes that have not been removed.
    pub nodes: RefCell<BTreeMap<NodeId, Watched>>,
    removed: RefCell<VecDeque<NodeId>>,
    /// The delay between the nodes.
    distance: RefCell<Option<Rule>>,
    pub guests: RefCell<Vec<String>>,
    /// One for each client host.
    pub clients: Vec<Client>,
    pub hosts_in_use: RefCell<BTreeSet<usize>>,
    /// These two are on hosts that no fault touches.
    pub readers: Client,
    pub admin: Client,
    /// The nodes that have led during the final reads.
    pub have_led: RefCell<BTreeSet<NodeId>>,
    pub audit: RefCell<Audit>,
    #[cfg(target_os = "linux")]
    pub drives: RefCell<super::disks::Drives>,
}

pub(super) fn client_host(number: usize) -> String {
    format!("host{}", number + 1)
}

fn round_trip_ms(site: &Site) -> u64 {
    site.knobs.get(knobs::ROUND_TRIP_MS).copied().unwrap_or(0)
}

impl RunningStore {
    pub fn launch(site: &Site, shape: Shape) -> Result<RunningStore> {
        let settings = &site.settings;
        let bug =
            settings.plant.as_ref().map(|name| Bug::from_str(name, false)).transpose().map_err(anyhow::Error::msg)?;
        let network = Network(site.has_faults().then(|| Relay::start(site.links.clone())).transpose()?);
        let place = |(id, voter): (NodeId, bool)| {
            network.add_host(&id.to_string()).map(|(socket, address)| (Member { id, address, voter }, socket))
        };
        let (members, sockets): (Vec<Member>, Vec<UdpSocket>) = shape.nodes().map(place).collect::<Result<_>>()?;
        let snapshot_after_bytes =
            site.knobs.get(knobs::SNAPSHOT_AFTER_BYTES).copied().unwrap_or(system::Cluster::SNAPSHOT_AFTER_BYTES);
        let timing = Timing::try_from(round_trip_ms(site).max(Timing::USUAL_MS)).map_err(anyhow::Error::msg)?;
        let shards = shape.shards as usize;
        let folder = system::Cluster::create(&site.data, shards, snapshot_after_bytes, &members, timing)?;
        let client = |host: &str| Client::open_on(&site.data, network.add_host(host)?.0, bug);
        let client_hosts = if site.is_benchmark() { 1 } else { CLIENT_HOSTS };
        let store = RunningStore {
            site: site.clone(),
            shape,
            folder: RefCell::new(folder),
            nodes: RefCell::default(),
            removed: RefCell::default(),
            distance: RefCell::default(),
            guests: RefCell::default(),
            clients: (0..client_hosts).map(|host| client(&client_host(host))).collect::<Result<_>>()?,
            hosts_in_use: RefCell::default(),
            readers: client("readers")?,
            admin: client("admin")?,
            have_led: RefCell::default(),
            audit: RefCell::default(),
            #[cfg(target_os = "linux")]
            drives: RefCell::default(),
            network,
        };
        members.into_iter().zip(sockets).try_for_each(|(member, socket)| store.start_node(member, socket))?;
        Ok(store)
    }

    /// The groups that can hold shards.
    pub fn groups(&self) -> Vec<GroupId> {
        (1..=self.shape.groups).map(GroupId).collect()
    }

    pub fn groups_and_controller(&self) -> impl Iterator<Item = GroupId> + use<> {
        (0..=self.shape.groups).map(GroupId)
    }

    pub fn admin(&self, seconds: u64) -> Client {
        self.admin.fork().with_timeout(Duration::from_secs(seconds).mul_f64(knobs::stretch(&self.site.knobs)))
    }

    pub fn start_node(&self, member: Member, socket: UdpSocket) -> Result<()> {
        let folder = self.folder.borrow().node_folder(member.id);
        self.nodes.borrow_mut().insert(member.id, Watched { member, status: None });
        self.keep_distance();
        let mut args = vec!["node".into(), folder.clone().into(), "--inherit-socket".into()];
        if !self.site.is_benchmark() {
            self.audit.borrow_mut().follow(member.id, &folder);
            let turned = Knob::ALL.iter().filter_map(|knob| self.site.knobs.get_key_value(knob.name()));
            args.extend(turned.map(|(name, value)| format!("--knob={name}={value}").into()));
            args.push("--instrumented".into());
        }
        #[cfg(target_os = "linux")]
        self.add_drive(&member.id.to_string())?;
        self.spawn(&member.id.to_string(), args, socket)
    }

    fn keep_distance(&self) {
        let delay = Duration::from_millis(round_trip_ms(&self.site)) / 2;
        let names: Vec<String> = self.nodes.borrow().keys().map(NodeId::to_string).collect();
        let links: Vec<_> = names.iter().flat_map(|from| names.iter().map(|to| (from.clone(), to.clone()))).collect();
        self.distance
            .replace((!delay.is_zero()).then(|| self.site.links.impose(&links, Effect { delay, ..Effect::default() })));
    }

    /// Ends a node that is no member any more, and frees what it held.
    pub fn retire_node(&self, node: NodeId) -> Result<()> {
        let name = node.to_string();
        self.site.processes.retire(&name);
        self.nodes.borrow_mut().remove(&node);
        #[cfg(target_os = "linux")]
        self.drives.borrow_mut().all.remove(&name);
        self.audit.borrow_mut().finish(node, &self.site);
        self.network.0.iter().for_each(|relay| relay.remove_host(&name));
        let mut removed = self.removed.borrow_mut();
        removed.push_back(node);
        if removed.len() > REMOVED_WITH_DATA
            && let Some(oldest) = removed.pop_front()
        {
            // A folder that stays only takes room.
            let _ = std::fs::remove_dir_all(self.folder.borrow().node_folder(oldest));
        }
        self.folder.borrow_mut().forget(node)
    }

    /// We keep the socket, so the process's port stays its own across restarts.
    pub fn spawn(&self, name: &str, args: Vec<OsString>, socket: UdpSocket) -> Result<()> {
        let bug = self.site.settings.plant.clone();
        #[cfg(target_os = "linux")]
        let drive = self.drives.borrow().all.get(name).cloned();
        let program = move || {
            let mut command = own_program::command()?;
            command.args(&args).stdin(OwnedFd::from(socket.try_clone()?));
            command.args(bug.iter().flat_map(|bug| ["--plant", bug]));
            #[cfg(target_os = "linux")]
            drive.iter().for_each(|drive| drive.attach(&mut command));
            Ok(command)
        };
        self.site.processes.start(name, Box::new(program))
    }

    /// The report of the group's node that has applied the most.
    pub fn furthest(&self, group: GroupId) -> Option<NodeStatus> {
        let nodes = self.nodes.borrow();
        let reports = nodes.values().filter_map(|node| node.status.as_ref()).filter(|status| status.id.group == group);
        reports.max_by_key(|status| status.applied).cloned()
    }

    /// Of the nodes that last claimed to lead, the one with the latest term.
    pub fn last_leader(&self, group: GroupId) -> Option<Claim> {
        let nodes = self.nodes.borrow();
        let reports = nodes.values().filter_map(|node| node.status.as_ref()).filter(|status| status.id.group == group);
        reports
            .filter(|status| status.role == Role::Leader)
            .map(|status| Claim { term: status.term, node: status.id })
            .max()
    }

    pub fn voters(&self, group: GroupId) -> Vec<NodeId> {
        let members = self.furthest(group).map(|status| status.members).unwrap_or_default();
        members.iter().filter(|member| member.voter).map(|member| member.id).collect()
    }
}
