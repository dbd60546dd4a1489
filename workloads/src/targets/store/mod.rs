//! The built-in store, on the relay network.

mod abilities;
mod liveness;
mod monitor;
mod session;

use super::{Abilities, Cluster, Purpose, Session, Site, Target};
use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use futures_util::future::LocalBoxFuture;
use nemesis::Relay;
use reports::Settings;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::OwnedFd;
use std::process::Command;
use std::time::Duration;
use system::harness::{self, Bug, Shape};
use system::{Client, GroupId, Member, NodeId, NodeStatus};
use tokio::time::Instant;

const CLIENT_HOSTS: usize = 4;
/// Far below the default, so that a short run compacts its logs many times.
const SNAPSHOT_AFTER_BYTES: u64 = 256 << 10;

pub struct Store {
    pub shape: Shape,
    pub bug: Option<Bug>,
}

/// The relay, or plain loopback.
struct Network(Option<Relay>);

impl Network {
    fn add_host(&self, name: &str) -> Result<(UdpSocket, SocketAddr)> {
        if let Some(relay) = &self.0 {
            return relay.add_host(name);
        }
        let socket = UdpSocket::bind("127.0.0.1:0")?;
        let address = socket.local_addr()?;
        Ok((socket, address))
    }
}

struct RunningStore {
    site: Site,
    shape: Shape,
    bug: Option<Bug>,
    network: Network,
    folder: RefCell<harness::Cluster>,
    /// The nodes that have not been removed, each with its latest report.
    nodes: RefCell<BTreeMap<NodeId, (Member, Option<NodeStatus>)>>,
    guests: RefCell<Vec<String>>,
    clients: Vec<Client>,
    /// These two are on hosts that no fault touches.
    readers: Client,
    admin: Client,
}

impl Target for Store {
    fn abilities(&self) -> Abilities {
        Abilities {
            faults: nemesis::fault_names().map(String::from).collect(),
            workloads: crate::workload::ALL.iter().map(|kind| kind.name.into()).collect(),
            reconfiguration: nemesis::RECONFIGURATION.into_iter().filter(|_| self.shape.groups > 1).collect(),
            stretch: 1.0,
            names_leader: true,
        }
    }

    fn start<'a>(&'a self, site: &'a Site, settings: &'a Settings) -> LocalBoxFuture<'a, Result<Box<dyn Cluster>>> {
        Box::pin(async move {
            let network =
                Network((site.purpose != Purpose::Speed).then(|| Relay::start(site.links.clone())).transpose()?);
            let (snapshot_after_bytes, client_hosts) = match site.purpose {
                Purpose::Test => (SNAPSHOT_AFTER_BYTES, CLIENT_HOSTS),
                _ => (harness::Cluster::SNAPSHOT_AFTER_BYTES, 1),
            };
            let place = |(id, voter): (NodeId, bool)| {
                network.add_host(&id.to_string()).map(|(socket, address)| (harness::member(id, address, voter), socket))
            };
            let (members, sockets): (Vec<Member>, Vec<UdpSocket>) =
                self.shape.nodes().map(place).collect::<Result<_>>()?;
            let folder =
                harness::Cluster::create(&site.data, self.shape.shards as usize, snapshot_after_bytes, &members)?;
            let client = |host: &str| harness::open_client(&site.data, network.add_host(host)?.0, self.bug);
            let clients = (0..client_hosts).map(|host| client(&client_host(host))).collect::<Result<_>>()?;
            let (readers, admin) = (client("readers")?, client("admin")?);
            let (folder, nodes, guests) = (RefCell::new(folder), RefCell::default(), RefCell::default());
            let store = RunningStore {
                site: site.clone(),
                shape: self.shape,
                bug: self.bug,
                network,
                folder,
                nodes,
                guests,
                clients,
                readers,
                admin,
            };
            members.into_iter().zip(sockets).try_for_each(|(member, socket)| store.launch(member, socket))?;

            let joining =
                if crate::workload::named(&settings.workload)?.reconfigures { Vec::new() } else { store.groups() };
            let crash = async {
                loop {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    if let Some(crash) = site.processes.crashes().pop() {
                        return crash;
                    }
                }
            };
            tokio::select! {
                ready = harness::join_when_ready(&store.admin, &joining) => ready?,
                crash = crash => bail!("{} did not start: {}", crash.node, crash.cause),
            }
            store.poll().await;
            Ok(Box::new(store) as Box<dyn Cluster>)
        })
    }
}

fn client_host(number: usize) -> String {
    format!("host{}", number + 1)
}

impl RunningStore {
    fn groups(&self) -> Vec<GroupId> {
        (1..=self.shape.groups).map(GroupId).collect()
    }

    fn launch(&self, member: Member, socket: UdpSocket) -> Result<()> {
        let folder = self.folder.borrow().node_folder(member.id);
        self.nodes.borrow_mut().insert(member.id, (member, None));
        let mut args = vec!["node".into(), folder.into(), "--inherit-socket".into()];
        args.extend((self.site.purpose == Purpose::Test).then(|| "--note-syncs".into()));
        self.spawn(&member.id.to_string(), args, socket)
    }

    /// We keep the socket, so the process's port stays its own across restarts.
    fn spawn(&self, name: &str, args: Vec<OsString>, socket: UdpSocket) -> Result<()> {
        // On Linux this name holds even if a rebuild replaces the binary during the run.
        let binary = if cfg!(target_os = "linux") {
            format!("/proc/{}/exe", std::process::id()).into()
        } else {
            std::env::current_exe().context("cannot find our own binary")?
        };
        let bug = self.bug.and_then(|bug| bug.to_possible_value());
        let program = move || {
            let mut command = Command::new(&binary);
            std::os::unix::process::CommandExt::arg0(&mut command, "shardquake");
            command.args(&args).stdin(OwnedFd::from(socket.try_clone()?));
            command.args(bug.iter().flat_map(|bug| ["--plant", bug.get_name()]));
            Ok(command)
        };
        self.site.processes.start(name, Box::new(program))
    }
}

impl Cluster for RunningStore {
    fn client_hosts(&self) -> Vec<String> {
        (0..self.clients.len()).map(client_host).collect()
    }

    fn open(&self, client: usize, is_reader: bool) -> Box<dyn Session> {
        let shards = self.shape.shards as usize;
        match is_reader {
            // A reader that waited long on a group that is down would miss what the others are doing.
            true => Box::new(session::Reader {
                pinned: harness::Pinned::new(self.readers.fork().with_timeout(Duration::from_millis(300)), client),
                shards,
            }),
            false => Box::new(session::Ordinary { client: self.clients[client % self.clients.len()].fork(), shards }),
        }
    }

    fn start_guest(&self, name: &str, args: Vec<OsString>) -> Result<SocketAddr> {
        let (socket, address) = self.network.add_host(name)?;
        self.guests.borrow_mut().push(name.into());
        self.spawn(name, args, socket).map(|()| address)
    }

    fn watch(&self) -> LocalBoxFuture<'_, ()> {
        Box::pin(async move {
            tokio::join!(self.keep_polling(), self.demand_progress());
        })
    }

    fn settle(&self, deadline: Instant) -> LocalBoxFuture<'_, Result<(), String>> {
        Box::pin(self.until_everything_serves(deadline))
    }
}
