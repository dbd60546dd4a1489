//! What this workspace's binaries and tests need beyond the client. It is not part of the public
//! API, and changes without notice.

pub use crate::bug::Bug;
pub use crate::cli::{duration, shardkv};
pub use crate::client::{Pinned, SentWrite};
pub use crate::cluster::{Cluster, Shape};
pub use crate::instruments::failpoints::{Order, arm};
pub use crate::instruments::trace::{Ballot, EntryId, MoveStep, Origin, Promises, TraceEvent, trace_path};
pub use crate::instruments::{Knob, Mark, Point};
pub use crate::local::join_when_ready;
pub use crate::mapreduce::{Coordinator, Job, JobArgs, Journal, JournalEntry, Worker};
pub use crate::node::{NodeArgs, UnderTest, run_node};
pub use crate::process::{socket, start_logging};
pub use crate::router::Trace;
pub use crate::storage::{PowerLoss, cut_power};
pub use crate::timing::Timing;

use crate::protocol::{Answer, Request};
use crate::{Client, Config, Error, Member, NodeId, NodeStatus};
use std::net::{SocketAddr, UdpSocket};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub fn member(id: NodeId, address: SocketAddr, voter: bool) -> Member {
    Member { id, address, voter }
}

/// A client that sends from `socket`.
pub fn open_client(folder: &Path, socket: UdpSocket, bug: Option<Bug>) -> anyhow::Result<Client> {
    let mut client = Client::open_on(folder, Some(socket))?;
    client.bug = bug;
    Ok(client)
}

/// How the client's last operation went.
pub fn trace(client: &Client) -> &Trace {
    &client.trace
}

/// Sets how long the session's operations keep trying, and gives what that was.
pub fn replace_timeout(client: &mut Client, timeout: Duration) -> Duration {
    std::mem::replace(&mut client.timeout, timeout)
}

/// The client's last write, as it was last sent.
pub fn last_write(client: &Client) -> Option<SentWrite> {
    client.last_write.clone()
}

/// Sends a write again under its old ticket, as a network that had held a copy back would.
pub async fn resend(mut client: Client, write: SentWrite) {
    client.resend(write).await;
}

/// The configuration by which the client now routes.
pub fn routing_config(client: &Client) -> Option<Arc<Config>> {
    client.routing_config()
}

pub async fn status(client: &Client, node: Member, timeout: Duration) -> Option<NodeStatus> {
    match client.ask(node, Request::Status, timeout).await {
        Ok(Answer::Status(status)) => Some(status),
        _ => None,
    }
}

/// Has one node snapshot its state and drop its log.
pub async fn compact(client: &Client, node: Member, timeout: Duration) -> Result<(), Error> {
    client.ask(node, Request::Compact, timeout).await.map(drop)
}

/// Reads at one node, whoever owns the key.
pub async fn get_at(client: &Client, node: Member, key: &str) -> Result<(), Error> {
    client.ask(node, Request::Get(key.into()), Duration::from_secs(2)).await.map(drop)
}
