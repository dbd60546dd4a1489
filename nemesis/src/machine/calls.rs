//! What can be asked of a machine, in a form that can cross a connection.

use super::disk::{Damage, DiskError, Filesystem, Keeps};
use super::process::program::Program;
use super::root::files::ImageFiles;
use super::site::Trigger;
use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// What a machine is set up with. A drive and a clock cost speed, so by default it has neither.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Equipment {
    /// Whether its disk can be made to fail.
    pub has_drive: bool,
    /// Whether its sites are counted, and it can be held at them. A kernel that cannot do that is no error.
    pub has_sites: bool,
    /// With this the drive follows the node's whole folder, and loses power by these rules. Without, it covers only `data`.
    pub filesystem: Option<Filesystem>,
    /// With this the node has a clock of its own. It is the fraction by which a monotonic clock's rate may be off.
    pub max_clock_drift: Option<f64>,
    /// The part of the node's folder that holds its data, as a relative path. By default that is all of it.
    pub data: PathBuf,
    /// The files in the node's folder that are no data, as relative paths. They are never damaged.
    pub configuration: Vec<PathBuf>,
}

/// Each is made by the method of [`Machine`](crate::Machine) that has its name. Bytes are in base 64.
#[derive(Serialize, Deserialize)]
pub(crate) enum Call {
    Provision(Equipment),
    InstallImage(ImageFiles),
    BindUdp,
    IsInstalled(String),
    Read(PathBuf),
    Write { path: PathBuf, bytes: String, appends: bool, mode: u32 },
    Wipe,
    RecentFiles,
    OutdatedCopies,
    Damage(PathBuf, Damage),
    Mend,
    Drive(DriveCall),
    Sites(SiteCall),
    Clock(ClockCall),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum DriveCall {
    Sync,
    SetError(Option<DiskError>),
    AwaitsRetry,
    StopSyncing,
    LoseUnsynced { seed: u64, keeps: Option<Keeps> },
    Report,
    KeepAsItIs(PathBuf),
}

/// The numbers are those of traps.
#[derive(Serialize, Deserialize)]
pub(crate) enum SiteCall {
    TakeVisits,
    Arm(u64, Vec<Trigger>),
    Catch(u64),
    FailHeldCall(u64),
    Disarm(u64),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum ClockCall {
    Shift { milliseconds: i64 },
    SetRate(f64),
    SetMonotonicRate(f64),
    TakeWasRead,
    CheckReach,
}

/// What is done to a running node without waiting for an answer.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Control {
    Pause,
    Resume,
    /// Asks the node to shut down.
    Terminate,
    /// Silences the machine until the node's next start, which finds it freshly booted.
    Disconnect,
}

/// Why a node is down although no fault holds it down.
#[derive(Serialize, Deserialize)]
pub(crate) enum Down {
    /// It has exited with this code, or else this signal has ended it. `cause` says that in words.
    Exited { code: Option<i32>, signal: Option<i32>, cause: String },
    /// The harness has failed it, for this reason.
    Harness(String),
}

/// The two kinds of machine. What a guard's `drop` needs, such as starting a node again, is not asynchronous.
#[async_trait(?Send)]
pub(crate) trait Backend {
    fn call_and_wait(&self, call: Call) -> Result<Value>;

    async fn call(&self, call: Call) -> Result<Value> {
        self.call_and_wait(call)
    }

    async fn run(&self, program: Program, timeout: Duration) -> Result<()>;

    /// The node's output is appended to `log`, which is on the caller's side.
    fn start(&self, program: Program, log: &Path) -> Result<()>;

    fn control(&self, control: Control);

    fn kill(&self) -> Result<()>;

    /// `None` while the node is down.
    fn id(&self) -> Option<u32>;

    /// The ids of the node's processes, if they are on the caller's side.
    fn ids(&self) -> Vec<u32> {
        Vec::new()
    }

    /// How the node has ended by itself, if it has since the last call.
    fn exit(&self) -> Option<Down>;
}
