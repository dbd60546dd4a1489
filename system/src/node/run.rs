//! Starts a node from its folder, and runs its tasks.

use super::instruments::UnderTest;
use super::peers;
use super::state::Node;
use super::throttle::Throttle;
use crate::cluster::NodeFile;
use crate::instruments::buggify::Replays;
use crate::instruments::{failpoints, knobs, marks, promises, syncs, trace};
use crate::raft::{self, Replica, Settings};
use crate::router::Router;
use crate::rpc::{Credentials, Endpoint};
use crate::storage::{DataFolder, Owner};
use crate::{limits, process};
use anyhow::{Context, Result};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Semaphore;

const PEERS: &str = "data/peers.json";
/// How long a slowed shard's writers wait for a new owner that has stopped asking for changes.
const THROTTLE_PATIENCE: Duration = Duration::from_millis(250);

/// How to run a node.
#[derive(clap::Args)]
pub struct NodeArgs {
    /// The node's folder, such as cluster/nodes/g1n1
    pub(super) folder: PathBuf,
    /// Listen here, and not on the address in node.toml; for example 0.0.0.0:7400 behind NAT
    #[arg(long, value_name = "ADDRESS")]
    pub(super) listen: Option<SocketAddr>,
    /// Standard input is the UDP socket, so that a supervisor can keep the port across restarts
    #[arg(long, hide = true)]
    pub(super) inherit_socket: bool,
}

/// Runs a node until SIGTERM or SIGINT, or until it cannot go on.
pub fn run_node(args: NodeArgs, under_test: UnderTest) -> Result<()> {
    process::start_logging();
    process::block_on(run(args, under_test))
}

impl Node {
    pub(super) async fn start(args: &NodeArgs, under_test: UnderTest) -> Result<Arc<Node>> {
        let UnderTest { plant: bug, instrumented, knob } = under_test;
        let NodeFile { id, listen, shards, snapshot_after_bytes, timing, peers } = NodeFile::load(&args.folder)?;
        let data = DataFolder::open(&args.folder.join("data"))?;
        knobs::set(knob);
        if instrumented {
            trace::start(&args.folder)?;
            promises::start(&args.folder)?;
            syncs::start(&args.folder)?;
        }
        let credentials = Credentials::load(&args.folder, "node")?;
        credentials.check_holder(id).with_context(|| format!("cannot use node.pem in {}", args.folder.display()))?;
        let owner = Owner { node: id, cluster: credentials.cluster()? };
        if !owner.check(&data)? {
            raft::check_group(&data, id.group, &peers).await?;
            owner.mark(&data)?;
        }
        let listen = args.listen.unwrap_or(listen);
        let endpoint = Endpoint::server(process::socket(listen, args.inherit_socket)?, &credentials, timing)?;
        let router = Router::new(endpoint.clone(), peers::recall(&args.folder.join(PEERS), &peers));
        let replica = Replica::start(Settings { id, shards, snapshot_after_bytes, bug }, data, endpoint).await?;
        tracing::info!(node = %id, address = %listen, applied = replica.applied_index(), "started");
        let in_flight = Semaphore::new(limits::REQUESTS_IN_FLIGHT);
        let watches = Semaphore::new(limits::WATCHES_IN_FLIGHT);
        let throttle = Throttle::new(timing.allow(THROTTLE_PATIENCE, 6));
        Ok(Arc::new(Node { id, replica, router, in_flight, watches, throttle, replays: Replays::new(), bug }))
    }
}

async fn run(args: NodeArgs, under_test: UnderTest) -> Result<()> {
    let stop = process::stop_signal()?;
    let node = Node::start(&args, under_test).await?;
    let endpoint = node.router.endpoint();
    tokio::select! {
        () = stop => {}
        () = endpoint.serve(node.clone()) => {}
        failure = node.replica.run() => return Err(failure),
        failure = node.remember_peers(args.folder.join(PEERS)) => return Err(failure),
        never = node.migrate_while_leading() => match never {},
        never = marks::keep_reporting(), if trace::is_on() => match never {},
        never = async { failpoints::listen(&args.folder).await }, if trace::is_on() => match never {},
    }
    node.replica.stop().await;
    endpoint.close().await;
    tracing::info!("stopped");
    Ok(())
}
