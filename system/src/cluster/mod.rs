//! A cluster's folder: its CA, its settings, and a self-contained folder for each node.

mod files;

pub(crate) use files::{ClusterFile, NodeFile};

use crate::rpc::{Authority, Identity};
use crate::storage::{DataFolder, Owner};
use crate::timing::Timing;
use crate::{GroupId, Member, NodeId, limits, raft};
use anyhow::{Context, Result, ensure};
use std::collections::BTreeSet;
use std::fs;
use std::net::{SocketAddr, UdpSocket};
use std::path::{Path, PathBuf};

/// How many nodes of each kind a new cluster has.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize, clap::Args)]
pub struct Shape {
    /// Replica groups
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=64))]
    pub groups: u32,
    /// Voters in each group, and in the controller
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u64).range(1..=9))]
    pub replicas: u64,
    /// Observers in each group, which replicate but never vote
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u64).range(0..=9))]
    pub observers: u64,
    /// Shards, fixed for the cluster's life
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=limits::SHARDS as i64))]
    pub shards: u32,
}

impl Shape {
    /// Each node's name, and whether it votes.
    pub fn nodes(self) -> impl Iterator<Item = (NodeId, bool)> {
        (0..=self.groups).map(GroupId).flat_map(move |group| {
            let size = self.replicas + if group == GroupId::CONTROLLER { 0 } else { self.observers };
            (1..=size).map(move |number| (NodeId { group, number }, number <= self.replicas))
        })
    }

    pub(crate) fn on_free_ports(self) -> Result<Vec<Member>> {
        // All are held at once, so that no two are the same.
        let sockets: Vec<UdpSocket> = self.nodes().map(|_| UdpSocket::bind("127.0.0.1:0")).collect::<Result<_, _>>()?;
        let member = |((id, voter), socket): (_, &UdpSocket)| Ok(Member { id, address: socket.local_addr()?, voter });
        self.nodes().zip(&sockets).map(member).collect()
    }
}

/// The folder of a cluster whose CA key is at hand, so that nodes can be added.
pub struct Cluster {
    folder: PathBuf,
    file: ClusterFile,
    authority: Authority,
}

impl Cluster {
    /// A node snapshots once its log is longer than this, and longer than its last snapshot.
    pub const SNAPSHOT_AFTER_BYTES: u64 = 8 << 20;

    /// Makes a cluster in a folder that is missing or empty.
    pub fn create(
        folder: &Path,
        shards: usize,
        snapshot_after_bytes: u64,
        nodes: &[Member],
        timing: Timing,
    ) -> Result<Cluster> {
        let has_controller = nodes.iter().any(|node| node.id.group == GroupId::CONTROLLER);
        ensure!(has_controller, "the controller needs a node, such as c1");
        check_new(&[], nodes)?;
        fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
        ensure!(fs::read_dir(folder)?.next().is_none(), "{} is not empty", folder.display());
        let authority = Authority::generate()?;
        authority.save(folder)?;
        authority.issue(&[Identity::Client])?.save(folder, "client")?;
        authority.issue(&[Identity::Coordinator])?.save(folder, "coordinator")?;
        let file = ClusterFile { shards, snapshot_after_bytes, timing, nodes: Vec::new(), removed: Vec::new() };
        let mut cluster = Cluster { folder: folder.into(), file, authority };
        cluster.add(nodes, true)?;
        Ok(cluster)
    }

    /// Opens a folder made by [`Cluster::create`].
    pub fn open(folder: &Path) -> Result<Cluster> {
        Ok(Cluster { file: ClusterFile::load(folder)?, authority: Authority::load(folder)?, folder: folder.into() })
    }

    /// The nodes that have been made and not removed.
    pub fn nodes(&self) -> &[Member] {
        &self.file.nodes
    }

    /// The folder to run a node from.
    pub fn node_folder(&self, id: NodeId) -> PathBuf {
        self.folder.join("nodes").join(id.to_string())
    }

    fn used_ids(&self) -> impl Iterator<Item = NodeId> {
        self.file.nodes.iter().map(|node| node.id).chain(self.file.removed.iter().copied())
    }

    /// Makes the folders of a new group's voters.
    pub fn add_group(&mut self, addresses: &[SocketAddr]) -> Result<Vec<Member>> {
        let group = GroupId(self.used_ids().map(|id| id.group.0).max().unwrap_or(0) + 1);
        let voter = |(number, &address)| Member { id: NodeId { group, number }, address, voter: true };
        let founders: Vec<Member> = (1..).zip(addresses).map(voter).collect();
        self.add(&founders, true)?;
        Ok(founders)
    }

    /// The name that the group's next node will get, which has never been used.
    pub fn next_id(&self, group: GroupId) -> Result<NodeId> {
        let last = self.used_ids().filter(|id| id.group == group).map(|id| id.number).max();
        Ok(NodeId { group, number: last.with_context(|| format!("there is no {}", group.describe()))? + 1 })
    }

    /// Makes the folder of a node for a group's leader to add.
    pub fn add_node(&mut self, group: GroupId, address: SocketAddr) -> Result<Member> {
        let node = Member { id: self.next_id(group)?, address, voter: false };
        self.add(&[node], false)?;
        Ok(node)
    }

    /// Notes that a node is no longer a member. Its folder is left for its owner to delete.
    pub fn forget(&mut self, id: NodeId) -> Result<()> {
        self.file.removed.extend(self.file.nodes.extract_if(.., |node| node.id == id).map(|node| node.id));
        self.file.save(&self.folder)
    }

    fn add(&mut self, nodes: &[Member], founding: bool) -> Result<()> {
        check_new(&self.file.nodes, nodes)?;
        self.file.nodes.extend(nodes);
        for &Member { id, address, .. } in nodes {
            let folder = self.node_folder(id);
            ensure!(!folder.exists(), "{} already exists", folder.display());
            fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
            let credentials =
                self.authority.issue(&[Identity::Node(id), Identity::MemberOf(id.group), Identity::AnyNode])?;
            credentials.save(&folder, "node")?;
            let ClusterFile { shards, snapshot_after_bytes, timing, .. } = self.file;
            NodeFile { id, listen: address, shards, snapshot_after_bytes, timing, peers: self.file.nodes.clone() }
                .save(&folder)?;
            let founders = Vec::from_iter(nodes.iter().filter(|node| founding && node.id.group == id.group).copied());
            let data = DataFolder::create(&folder.join("data"))?;
            Owner { node: id, cluster: credentials.cluster()? }.mark(&data)?;
            raft::provision(&data, &founders)?;
        }
        self.file.save(&self.folder)
    }
}

fn check_new(old: &[Member], new: &[Member]) -> Result<()> {
    let mut ids: BTreeSet<NodeId> = old.iter().map(|node| node.id).collect();
    let mut addresses: BTreeSet<SocketAddr> = old.iter().map(|node| node.address).collect();
    for Member { id, address, .. } in new {
        ensure!(id.number > 0, "{id}: nodes are numbered from 1");
        ensure!(ids.insert(*id), "{id} is named twice");
        ensure!(addresses.insert(*address), "{id}: another node has the address {address}");
        ensure!(address.port() != 0 && !address.ip().is_unspecified(), "{id}: other nodes cannot reach {address}");
        let has_voter = old.iter().chain(new).any(|node| node.id.group == id.group && node.voter);
        ensure!(has_voter, "{} has no voter", id.group.describe());
    }
    Ok(())
}
