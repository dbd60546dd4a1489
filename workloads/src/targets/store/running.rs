//! The store's processes, their network, and what each node last reported.

use super::audit::Audit;
use super::knobs;
use super::versions::StoreVersions;
use crate::Site;
use crate::api::Hosts;
use crate::support::own_program;
use anyhow::{Context, Result};
use clap::ValueEnum;
use nemesis::{Ability, Effect, Equipment, Host, Machine, Relay, Rule, files_in};
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::path::PathBuf;
use std::time::Duration;
use system::instruments::{Bug, Knob};
use system::{Client, GroupId, Member, NodeId, NodeStatus, Role, Shape, ShardId, Timing};

const CLIENT_HOSTS: usize = 4;
/// A soak removes thousands of nodes, and only the last few keep their data.
const REMOVED_WITH_DATA: usize = 10;

/// The relay, or plain loopback.
pub(super) struct Network(Option<Relay>);

impl Network {
    /// With nodes on real hosts, all packets still pass through the relay here, so faults need no rights there.
    fn start(site: &Site, machine: &Machine) -> Result<Network> {
        let address = machine.remote().map_or(Some(Ipv4Addr::LOCALHOST), |remote| remote.controller());
        let address = address.context("the store's hosts must be reached over IPv4")?;
        Ok(Network(site.has_faults().then(|| Relay::start(site.links.clone(), address)).transpose()?))
    }

    /// Gives the address at which others reach the machine's node.
    pub fn add_machine(&self, machine: &Machine) -> Result<SocketAddr> {
        let real = machine.bind_udp()?;
        let advertised = self.0.as_ref().map_or(Ok(real), |relay| relay.advertise(machine.name(), real));
        advertised.context("cannot open a port here for the node; real hosts must reach this machine directly")
    }

    fn add_client_host(&self, name: &str) -> Result<UdpSocket> {
        let Some(relay) = &self.0 else { return Ok(UdpSocket::bind("127.0.0.1:0")?) };
        Ok(relay.add_host(name)?.0)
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
    pub hosts: Hosts,
    pub network: Network,
    pub folder: RefCell<system::Cluster>,
    /// The nodes that have not been removed.
    pub nodes: RefCell<BTreeMap<NodeId, Watched>>,
    removed: RefCell<VecDeque<NodeId>>,
    /// The nodes that are no members any more, and still run.
    pub dismissed: RefCell<BTreeSet<NodeId>>,
    /// How often steps have asked for more load.
    pub loads_added: Cell<u64>,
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
    pub versions: StoreVersions,
}

pub(super) fn client_host(number: usize) -> String {
    format!("host{}", number + 1)
}

fn reports(nodes: &BTreeMap<NodeId, Watched>, group: GroupId) -> impl Iterator<Item = &NodeStatus> {
    nodes.values().filter_map(|node| node.status.as_ref()).filter(move |status| status.id.group == group)
}

fn round_trip_ms(site: &Site) -> u64 {
    site.knobs.get(knobs::ROUND_TRIP_MS).copied().unwrap_or(0)
}

/// A machine for each of these nodes. Here they need no namespaces, so the store runs where those are refused.
pub(super) async fn machines(site: &Site, hosts: &Hosts, nodes: &[NodeId]) -> Result<Vec<Machine>> {
    let names: Vec<String> = nodes.iter().map(NodeId::to_string).collect();
    if !hosts.is_empty() {
        return site.connect(hosts, &names, nodes[0].number as usize - 1).await;
    }
    Ok(names.iter().map(|name| Machine::local(name, site.data.join("nodes").join(name), &Host::default())).collect())
}

impl RunningStore {
    pub async fn launch(site: &Site, shape: Shape, hosts: &Hosts, older: Option<PathBuf>) -> Result<RunningStore> {
        let settings = &site.settings;
        let bug =
            settings.plant.as_ref().map(|name| Bug::from_str(name, false)).transpose().map_err(anyhow::Error::msg)?;
        let machines = machines(site, hosts, &shape.nodes().map(|(id, _)| id).collect::<Vec<_>>()).await?;
        let network = Network::start(site, &machines[0])?;
        let member = |((id, voter), machine)| Ok(Member { id, address: network.add_machine(machine)?, voter });
        let members: Vec<Member> = shape.nodes().zip(&machines).map(member).collect::<Result<_>>()?;
        let snapshot_after_bytes =
            site.knobs.get(knobs::SNAPSHOT_AFTER_BYTES).copied().unwrap_or(system::Cluster::SNAPSHOT_AFTER_BYTES);
        let timing = Timing::try_from(round_trip_ms(site).max(Timing::USUAL_MS)).map_err(anyhow::Error::msg)?;
        let shards = shape.shards as usize;
        let folder = system::Cluster::create(&site.data, shards, snapshot_after_bytes, &members, timing)?;
        let client = |host: &str| Client::open_on(&site.data, network.add_client_host(host)?, bug);
        let client_hosts = if site.is_benchmark() { 1 } else { CLIENT_HOSTS };
        let store = RunningStore {
            site: site.clone(),
            shape,
            folder: RefCell::new(folder),
            nodes: RefCell::default(),
            removed: RefCell::default(),
            dismissed: RefCell::default(),
            loads_added: Cell::default(),
            distance: RefCell::default(),
            guests: RefCell::default(),
            clients: (0..client_hosts).map(|host| client(&client_host(host))).collect::<Result<_>>()?,
            hosts_in_use: RefCell::default(),
            readers: client("readers")?,
            admin: client("admin")?,
            have_led: RefCell::default(),
            audit: RefCell::default(),
            versions: StoreVersions::new(site, older),
            hosts: hosts.clone(),
            network,
        };
        for (member, machine) in members.into_iter().zip(&machines) {
            store.start_node(member, machine).await?;
        }
        Ok(store)
    }

    /// The groups that can hold shards.
    pub fn groups(&self) -> Vec<GroupId> {
        (1..=self.shape.groups).map(GroupId).collect()
    }

    pub fn groups_and_controller(&self) -> impl Iterator<Item = GroupId> + use<> {
        (0..=self.shape.groups).map(GroupId)
    }

    /// The first key in the shard that is this prefix and a number.
    pub fn key_in(&self, shard: ShardId, prefix: &str) -> String {
        let mut keys = (0..).map(|number| format!("{prefix}{number}"));
        keys.find(|key| ShardId::of(key, self.shape.shards as usize) == shard).expect("some key has every hash")
    }

    pub fn admin(&self, seconds: u64) -> Client {
        self.admin.fork().with_timeout(Duration::from_secs(seconds).mul_f64(knobs::stretch(&self.site.knobs)))
    }

    pub async fn start_node(&self, member: Member, machine: &Machine) -> Result<()> {
        let (site, folder) = (&self.site, self.folder.borrow().node_folder(member.id));
        let mut args = vec!["node".into(), machine.folder().into(), "--inherit-socket".into()];
        // An older version may not know a knob that is left as it is.
        let turned = |knob: &Knob| site.knobs.get_key_value(&knob.to_string()).filter(|(_, to)| **to != knob.usual());
        let turned = Knob::value_variants().iter().filter_map(turned);
        args.extend(turned.map(|(name, value)| format!("--knob={name}={value}").into()));
        let equipment = Equipment { data: "data".into(), ..site.equipment() };
        if machine.remote().is_some() {
            machine.provision(equipment)?;
            for file in files_in(&folder) {
                // A node refuses a key that others can read.
                machine.upload(&file, file.strip_prefix(&folder)?, 0o600).await?;
            }
            machine.sync().await?;
        } else {
            // An instrumented node keeps its own record for power cuts, so its drive only has to fail.
            let has_drive = site.needs(Ability::DiskErrors);
            machine.provision(Equipment { has_drive, filesystem: None, ..equipment })?;
            if !site.is_benchmark() {
                self.audit.borrow_mut().follow(member.id, &folder);
                args.push("--instrumented".into());
            }
        }
        self.versions.add(machine).await?;
        self.nodes.borrow_mut().insert(member.id, Watched { member, status: None });
        self.keep_distance();
        self.spawn(machine, args)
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

    /// Starts this program on a machine, as a node or a guest.
    pub fn spawn(&self, machine: &Machine, mut args: Vec<OsString>) -> Result<()> {
        args.extend(self.site.settings.plant.iter().flat_map(|bug| ["--plant".into(), bug.into()]));
        let (own, older_program) = (machine.clone(), self.versions.older_program(machine.name()));
        self.site.processes.start(machine, move || {
            let mut program = own_program::program(&args, own.remote())?;
            if let Some(older) = older_program() {
                program.words[0] = older.into();
            }
            program.may_fork = false;
            // On a real host its log goes through the pipe that stamps it. The drive would take a file outside the
            // node's folder, which the agent reads, for data that a power cut has missed.
            program.needs_timestamps = own.remote().is_some();
            Ok(program)
        })
    }

    /// The report of the group's node that has applied the most.
    pub fn furthest(&self, group: GroupId) -> Option<NodeStatus> {
        reports(&self.nodes.borrow(), group).max_by_key(|status| status.applied).cloned()
    }

    /// Of the nodes that last claimed to lead, the one with the latest term.
    pub fn last_leader(&self, group: GroupId) -> Option<Claim> {
        let nodes = self.nodes.borrow();
        let leaders = reports(&nodes, group).filter(|status| status.role == Role::Leader);
        leaders.map(|status| Claim { term: status.term, node: status.id }).max()
    }

    pub fn voters(&self, group: GroupId) -> Vec<NodeId> {
        let members = self.furthest(group).map(|status| status.members).unwrap_or_default();
        members.iter().filter(|member| member.voter).map(|member| member.id).collect()
    }
}
