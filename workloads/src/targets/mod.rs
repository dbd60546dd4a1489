//! The systems that can be tested. The runner knows them only through these traits.

pub mod clients;
#[cfg(target_os = "linux")]
mod external;
mod store;
mod together;

pub use together::together;

use crate::recorder::{Outcome, Recorder, Request, Source};
use anyhow::{Result, bail};
use futures_util::future::LocalBoxFuture;
use nemesis::{Links, Processes};
use reports::Settings;
use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;
use system::harness::{Bug, Shape};
use tokio::time::Instant;

pub fn named(name: &str, shape: Shape, bug: Option<Bug>) -> Result<Box<dyn Target>> {
    match name {
        "shardkv" => Ok(Box::new(store::Store { shape, bug })),
        _ if bug.is_some() => bail!("bugs can be planted only in shardkv"),
        #[cfg(target_os = "linux")]
        _ => Ok(Box::new(external::External::load(name)?)),
        #[cfg(not(target_os = "linux"))]
        _ => bail!("targets other than shardkv need Linux"),
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Finding bugs, which may cost speed.
    Test,
    /// A benchmark with faults.
    Recovery,
    /// A benchmark without faults, so nothing need stand between the nodes.
    Speed,
}

/// What a run gives a target to run on.
#[derive(Clone)]
pub struct Site {
    pub purpose: Purpose,
    /// For the nodes' files. It does not exist yet.
    pub data: PathBuf,

    pub logs: PathBuf,
    pub processes: Processes,
    pub links: Links,
    pub recorder: Recorder,
}

impl Site {
    pub fn note_crashes(&self) {
        for crash in self.processes.crashes() {
            self.recorder.finding("crash", format!("{} ended unasked, with {}", crash.node, crash.cause));
        }
    }
}

pub struct Abilities {
    pub faults: Vec<String>,
    /// The first is the default.
    pub workloads: Vec<String>,
    /// What runs beside the faults. All but the first are aimed, and need some fault to be asked for.
    pub reconfiguration: Vec<&'static str>,
    /// How many times longer than usual faults must last for the system to notice them.
    pub stretch: f64,
    pub names_leader: bool,
}

pub trait Target {
    fn abilities(&self) -> Abilities;

    /// Called before anything is written, and before the process has a second thread.
    fn prepare(&self) -> Result<()> {
        Ok(())
    }

    /// What a reader of its benchmark figures must know.
    fn bench_note(&self) -> Option<String> {
        None
    }

    /// Returns once the system serves.
    fn start<'a>(&'a self, site: &'a Site, settings: &'a Settings) -> LocalBoxFuture<'a, Result<Box<dyn Cluster>>>;
}

/// A target that is running.
pub trait Cluster: nemesis::System {
    /// The clients' hosts that faults may cut off.
    fn client_hosts(&self) -> Vec<String>;

    fn open(&self, client: usize, is_reader: bool) -> Box<dyn Session>;

    /// Runs our own binary as a process that uses the system and suffers faults with it. Its socket
    /// is its standard input, and others reach it at the address returned.
    fn start_guest(&self, _name: &str, _args: Vec<OsString>) -> Result<SocketAddr> {
        bail!("this target takes no guests")
    }

    /// Runs beside the load, and notes leaders, owners and any lack of progress in the history.
    fn watch(&self) -> LocalBoxFuture<'_, ()>;

    /// Waits, after the last healing, until the final reads can be made, or says what is stuck.
    fn settle(&self, deadline: Instant) -> LocalBoxFuture<'_, Result<(), String>>;
}

/// One client's connection.
pub trait Session {
    /// Always returns, after a timeout of its own at the latest.
    fn call<'a>(&'a mut self, request: &'a Request) -> LocalBoxFuture<'a, (Outcome, Source)>;
}
