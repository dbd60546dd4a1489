//! What the controller and an agent tell each other, one JSON value a line. Both are the same program.

use serde::{Deserialize, Serialize};
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

/// Each side says something this often, and gives the other up after a silence of `PATIENCE`.
pub const HEARTBEAT: Duration = Duration::from_millis(500);
pub const PATIENCE: Duration = Duration::from_secs(6);
const LONGEST_TASK: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
pub enum Order {
    Alive,
    /// It is answered with an [`Event::Done`] of the same number.
    Do(u64, Task),
    Pause,
    Resume,
    Kill,
    /// Lets nothing but SSH pass between the node and the others, or the controller, until the node next starts.
    Silence,
    StopSyncing,
    MakeDurable,
    /// Drops what comes from just these nodes.
    Cut(Vec<Ipv4Addr>),
    /// The command that heals one of the file's own faults if the controller cannot, or `None` once it has.
    Owe {
        fault: String,
        healing: Option<Healing>,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Healing {
    pub words: Vec<String>,
    /// Then it must not run after the node's next kill, when that number may be another's.
    pub names_pid: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Task {
    /// Makes sure that the host has all that the run needs.
    Prepare(Needs),
    /// Adds these bytes, in base 64, to a file.
    Write {
        path: PathBuf,
        bytes: String,
        is_executable: bool,
    },
    /// The answer is the process's id.
    Start(Vec<String>),
    /// One of the file's own faults, its healing, or another command that names the node's process, with its time limit.
    Run(Vec<String>, Duration),
    /// Makes sure that what has begun to serve is among the node's processes.
    FindServer,
    CutPower {
        seed: u64,
    },
}

impl Task {
    /// How long its answer may take. An agent's heartbeat comes from a thread that goes on even if the rest is stuck.
    pub fn patience(&self) -> Duration {
        match self {
            // Many are on their way at once, perhaps over a slow link.
            Task::Write { .. } => 4 * LONGEST_TASK,
            Task::Run(_, patience) => *patience + LONGEST_TASK,
            Task::Prepare(_) | Task::Start(_) | Task::FindServer | Task::CutPower { .. } => LONGEST_TASK,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Needs {
    pub node: String,
    pub folder: PathBuf,
    pub address: Ipv4Addr,
    /// The addresses of all the nodes.
    pub peers: Vec<Ipv4Addr>,
    /// Programs or files, each with what to do if it is missing.
    pub programs: Vec<(String, String)>,
    pub firewall: bool,
    /// The file system whose rules a power cut follows, if there will be any.
    pub power: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    Nothing,
    Started(u32),
    Lost { bytes: u64, names: u64 },
}

#[derive(Serialize, Deserialize)]
pub enum Event {
    Hello(Hello),
    Alive,
    Done(u64, Result<Answer, String>),
    /// More of the node's log.
    Log(String),
    /// The node has ended unasked.
    Exited(String),
    /// The node is down because the agent has failed it.
    Failed(String),
    /// The node's first process has exited, and this daemon now stands for it.
    Daemon(u32),
    /// A packet from each of these has been dropped.
    Dropped(Vec<Ipv4Addr>),
    /// An order could not be followed.
    Trouble(String),
    Remark(String),
    /// A power cut may have missed a loss.
    Doubt(String),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Hello {
    /// The agent's own temporary folder.
    pub folder: PathBuf,
    /// Where `ssh` reached it, if that is an IPv4 address.
    pub address: Option<Ipv4Addr>,
}
