//! A target that is running.

use super::session::{Seat, Session};
use anyhow::{Result, bail};
use async_trait::async_trait;
use nemesis::Program;
use std::ffi::OsString;
use std::net::SocketAddr;
use std::time::Instant;

/// A target that is running. What faults may ask of it is in [`nemesis::System`].
#[async_trait(?Send)]
pub trait Cluster: nemesis::System {
    /// A session for one client. It should connect when it is first used.
    fn open(&self, seat: &Seat) -> Box<dyn Session>;

    /// What reports call a group that has a role of its own, such as "the controller". The others go by their numbers.
    fn group_name(&self, _group: u32) -> Option<String> {
        None
    }

    /// How the system was started, for the run folder and for bug reports. It is asked once, before the load.
    async fn setup(&self) -> Option<reports::Setup> {
        None
    }

    /// The hosts that faults may cut off, among those on which a session has been opened.
    fn client_hosts(&self) -> Vec<String> {
        Vec::new()
    }

    /// The nodes that the clients are spread over.
    fn client_nodes(&self) -> Vec<String> {
        self.nodes().into_iter().map(|node| node.name).collect()
    }

    /// The nodes that are each asked all the final reads. With none, the sessions find their own way.
    fn read_nodes(&self) -> Vec<String> {
        self.client_nodes()
    }

    /// Where only leaders serve reads: hands over to nodes that have not led the final reads yet,
    /// and says whether there were any. The reads are then made again.
    async fn rotate_leaders(&self) -> bool {
        false
    }

    /// Runs beside the load, and notes leaders, owners and any lack of progress in the history.
    async fn watch(&self) {}

    /// After the final reads: notes what [`Cluster::watch`] has not got round to.
    fn last_look(&self) {}

    /// Waits, after the last healing, until the final reads can be made, or says what is stuck.
    async fn settle(&self, _deadline: Instant) -> Result<(), String> {
        Ok(())
    }

    /// A user's command as it is to run on a node's machine, with the environment that the node has.
    fn program_on(&self, _node: &str, words: &[String]) -> Program {
        Program::new(words)
    }

    /// For benchmarks of the built-in targets: how another process can open sessions.
    fn endpoint(&self) -> Option<Endpoint> {
        None
    }

    /// Runs this program again as a process that uses the system and suffers faults with it. Its UDP
    /// socket is its standard input, and others reach it at the address returned.
    fn start_guest(&self, _name: &str, _args: Vec<OsString>) -> Result<SocketAddr> {
        bail!("this target takes no guests")
    }
}

/// How another process reaches a running system.
pub enum Endpoint {
    /// Each session is a process of its own already.
    Needless,
    /// Sessions share a connection to this address, which only their target understands.
    Shared(serde_json::Value),
}

impl Seat {
    /// An ordinary client's seat.
    pub fn new(cluster: &dyn Cluster, number: usize) -> Seat {
        let nodes = cluster.client_nodes();
        let node = nodes.get(number % nodes.len().max(1)).cloned();
        Seat { number, node: node.unwrap_or_default(), is_reader: false, is_final: false }
    }
}
