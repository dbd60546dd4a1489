//! Making clusters and groups, and running a whole cluster on this machine.

use super::globals::Globals;
use super::local::LocalCluster;
use crate::cluster::{Cluster, Shape};
use crate::timing::Timing;
use crate::{Member, NodeId, process};
use anyhow::{Context, Result};
use itertools::Itertools;
use std::net::{Ipv4Addr, SocketAddr};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Start a whole cluster on this machine, making it first if need be
    Local(Layout),
    /// Make a cluster's CA, settings and node folders
    #[command(
        after_help = "Example:\n  shardkv init --node c1=10.0.0.1:7400 --node g1n1=10.0.0.1:7401 --node g1n2=10.0.0.2:7401 ..."
    )]
    Init {
        #[command(flatten)]
        layout: Layout,
        /// A voter and its address, such as c1=10.0.0.1:7400 or g1n2=10.0.0.2:7401; name them all
        #[arg(long, value_name = "NAME=ADDRESS", value_parser = named_address, conflicts_with_all = ["groups", "replicas", "observers", "port"])]
        node: Vec<(NodeId, SocketAddr)>,
        /// An observer and its address
        #[arg(long, value_name = "NAME=ADDRESS", value_parser = named_address, requires = "node")]
        observer: Vec<(NodeId, SocketAddr)>,
    },
    /// Make the node folders of a new group
    AddGroup {
        /// Where each of its voters will listen
        #[arg(required = true)]
        addresses: Vec<SocketAddr>,
    },
}

#[derive(clap::Args)]
pub(super) struct Layout {
    #[command(flatten)]
    shape: Shape,
    /// The first of the nodes' ports on 127.0.0.1, or 0 for any that are free
    #[arg(long, default_value_t = 7400)]
    port: u16,
    /// The longest usual round trip between the machines, such as 300ms. Timeouts and failover grow with it
    #[arg(long, value_name = "TIME", default_value = "40ms", value_parser = round_trip)]
    round_trip: Timing,
}

fn round_trip(text: &str) -> Result<Timing, String> {
    Timing::try_from(crate::timing::parse_duration(text)?.as_millis() as u64)
}

fn named_address(text: &str) -> Result<(NodeId, SocketAddr), String> {
    let (name, address) = text.split_once('=').ok_or("expected NAME=ADDRESS")?;
    Ok((name.parse()?, address.parse().map_err(|_| format!("{address:?} is not an IP address and a port"))?))
}

impl Layout {
    fn members(&self) -> Result<Vec<Member>> {
        if self.port == 0 {
            return self.shape.on_free_ports();
        }
        let member = |(offset, (id, voter))| {
            let port = self.port.checked_add(offset).context("--port leaves too few ports for the nodes")?;
            Ok(Member { id, address: (Ipv4Addr::LOCALHOST, port).into(), voter })
        };
        (0..).zip(self.shape.nodes()).map(member).collect()
    }

    fn create(&self, globals: &Globals, nodes: &[Member]) -> Result<Cluster> {
        let shards = self.shape.shards as usize;
        Cluster::create(&globals.cluster, shards, Cluster::SNAPSHOT_AFTER_BYTES, nodes, self.round_trip)
    }
}

fn print_next_steps(cluster: &Cluster, nodes: &[Member]) {
    println!("Start each node on the machine that has its address, from a copy of its folder:");
    for node in nodes {
        println!("  shardkv node {}    # {}", cluster.node_folder(node.id).display(), node.address);
    }
    let groups = super::local::groups(nodes);
    if !groups.is_empty() {
        println!("Then: shardkv join {}", groups.iter().join(" "));
    }
}

impl Command {
    pub async fn run(self, globals: &Globals) -> Result<()> {
        match self {
            Self::Init { layout, node, observer } => {
                let member = |voter| move |(id, address)| Member { id, address, voter };
                let observers = observer.into_iter().map(member(false));
                let named = node.into_iter().map(member(true)).chain(observers).collect_vec();
                let nodes = if named.is_empty() { layout.members()? } else { named };
                print_next_steps(&layout.create(globals, &nodes)?, &nodes);
            }
            Self::AddGroup { addresses } => {
                let mut cluster = Cluster::open(&globals.cluster)?;
                let nodes = cluster.add_group(&addresses)?;
                print_next_steps(&cluster, &nodes);
            }
            Self::Local(layout) => {
                let stop = process::stop_signal()?;
                if globals.cluster.join("cluster.toml").exists() {
                    eprintln!("{} holds a cluster, which keeps its own shape and ports", globals.cluster.display());
                } else {
                    layout.create(globals, &layout.members()?)?;
                }
                let mut local = LocalCluster::start(&globals.cluster).await?;
                let (nodes, folder) = (local.nodes.len(), globals.cluster.display());
                println!(
                    "ready: {nodes} nodes in {folder}, each logging to node.log in its own folder. Ctrl-C stops them."
                );
                tokio::select! {
                    biased;
                    () = stop => {}
                    () = local.report_exits() => anyhow::bail!("every node has exited"),
                }
                local.stop().await;
            }
        }
        Ok(())
    }
}
