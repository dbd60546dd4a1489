//! What the controller and an agent tell each other, one JSON value a line. Both are the same program.

use crate::machine::calls::{Call, Control, Down};
use crate::machine::network::links::Effect;
use crate::machine::process::program::Program;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

/// Each side says something this often, and gives the other up after a silence of `LONGEST_SILENCE`.
pub const HEARTBEAT: Duration = Duration::from_millis(500);
pub const LONGEST_SILENCE: Duration = Duration::from_secs(6);
const LONGEST_REQUEST: Duration = Duration::from_secs(30);

/// Numbers a node's starts, since news of one may arrive after the next.
pub type Incarnation = u64;

#[derive(Serialize, Deserialize)]
pub enum Order {
    Alive,
    /// It is not sent, but closes the connection.
    HangUp,
    /// It is answered with an [`Event::Reply`] of the same number.
    Request(u64, Request),
    Control(Control),
    Kill,
    /// More for the node's standard input, in base 64.
    Input(Incarnation, String),
    /// What now happens to the packets that come from each of these nodes. Those from the others pass.
    Links(Vec<(Ipv4Addr, Effect)>),
    /// Sets or withdraws the command of this name that the agent runs as it winds up.
    Defer(String, Option<Deferred>),
}

#[derive(Serialize, Deserialize)]
pub struct Deferred {
    pub program: Program,
    /// Then it must not run after the node's next kill, when that number may be another's.
    pub names_pid: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// It comes first, and says where the node is to live.
    Open {
        folder: PathBuf,
        address: Ipv4Addr,
    },
    /// `peers` are the addresses of all the nodes. The reply says whether the host has a firewall.
    JoinNetwork {
        peers: Vec<Ipv4Addr>,
        faults: NetworkFaults,
    },
    Call(Call),
    /// The reply is the process's id.
    Start {
        incarnation: Incarnation,
        program: Program,
        has_pipes: bool,
    },
    Run(Program, Duration),
    /// Makes sure that what has begun to serve is among the node's processes.
    CheckServer,
    /// Its reply shows that all earlier orders have been followed.
    Ping,
}

impl Request {
    /// How long its reply may take. An agent's heartbeat comes from a thread that goes on even if the rest is stuck.
    pub fn timeout(&self) -> Duration {
        match self {
            // Many are on their way at once, perhaps over a slow link.
            Request::Call(Call::Write { .. } | Call::Read(_)) => 4 * LONGEST_REQUEST,
            Request::Run(_, timeout) => timeout.saturating_add(LONGEST_REQUEST),
            _ => LONGEST_REQUEST,
        }
    }
}

/// What a run's faults will do to a host's network.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct NetworkFaults {
    /// They cut links, which takes the right to run `nft`.
    pub cuts: bool,
    /// They lose, delay, duplicate or reorder packets, which takes root.
    pub shapes: bool,
    /// They cut the power, after which the host falls silent if it has the right to run `nft`.
    pub silences: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Event {
    Alive,
    /// The first event is a [`Hello`] with the number 0.
    Reply(u64, Result<Value, String>),
    /// More of the node's log.
    Log(String),
    /// The node has logged more than the link could carry, and some has been left out.
    LogGap,
    /// More of the node's standard output, in base 64. It is empty at the end.
    Output(Incarnation, String),
    Down(Incarnation, Down),
    /// The node's first process has exited, and this daemon now stands for it.
    Daemon(Incarnation, u32),
    /// A packet from each of these has met an effect.
    Met(Vec<Ipv4Addr>),
    /// An order could not be followed.
    Failure(String),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Hello {
    /// The agent's own temporary folder.
    pub folder: PathBuf,
    /// The agent's program.
    pub program: PathBuf,
    /// The two ends of the SSH connection as the host sees them, if they are IPv4 addresses.
    pub address: Option<Ipv4Addr>,
    pub controller: Option<Ipv4Addr>,
}
