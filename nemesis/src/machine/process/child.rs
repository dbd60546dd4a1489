//! One node's processes, over its several lives.

use crate::machine::process::logs;
use crate::machine::process::stamps::Stamper;
use crate::machine::process::tree::ProcessTree;
use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

/// Makes the command afresh for each start.
pub type Program = Box<dyn Fn() -> std::io::Result<Command>>;

/// Puts a command under a drive or a clock, at each start.
pub type Supervise = Box<dyn Fn(&mut Command)>;

/// This program exits with this code when it stands between the harness and a node, and has itself failed.
/// It is `EX_OSERR` of sysexits.h.
pub const HARNESS_FAILED: i32 = 71;

/// Why a node is down although no fault holds it down.
pub enum Down {
    /// It has exited, in the way that this describes.
    Exited(String),
    /// The harness has failed it.
    Harness(anyhow::Error),
}

/// What [`Processes`](crate::Processes) needs of a node's processes, here or on another machine.
#[doc(hidden)]
pub trait Body {
    fn start(&mut self, log: &Path) -> Result<()>;
    /// `None` while it is down.
    fn id(&self) -> Option<u32>;
    /// Those of its processes that are on this machine.
    fn ids(&self) -> Vec<u32> {
        Vec::new()
    }
    fn pause(&self);
    fn resume(&self);
    /// Silences its machine until the next start, which finds that machine freshly booted.
    fn cut_power(&self) {}
    fn end(&mut self) -> Result<()>;
    /// How it has ended by itself, if it has since the last call.
    fn exit(&mut self, log: &Path) -> Option<Down>;
}

/// What goes to a process's log.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Logged {
    /// All its output, as it is.
    Plain,
    /// All its output, with the time in front of each line.
    Stamped,
    /// Its standard error, likewise.
    StampedErrors,
}

pub(crate) struct OwnChild {
    program: Program,
    logged: Logged,
    supervise: Option<Supervise>,
    #[cfg(target_os = "linux")]
    host: crate::Host,
    tree: Option<ProcessTree>,
    is_own_program: bool,
    stamper: Option<Stamper>,
}

impl OwnChild {
    pub fn new(program: Program, logged: Logged) -> OwnChild {
        OwnChild {
            program,
            logged,
            supervise: None,
            #[cfg(target_os = "linux")]
            host: crate::Host::default(),
            tree: None,
            is_own_program: false,
            stamper: None,
        }
    }

    #[cfg(target_os = "linux")]
    pub fn on_host(program: Program, host: &crate::Host, supervise: Option<Supervise>) -> OwnChild {
        OwnChild { host: host.clone(), supervise, ..OwnChild::new(program, Logged::Stamped) }
    }

    fn signal(&self, signal: Signal) {
        self.tree.iter().for_each(|tree| tree.signal(signal));
    }
}

fn runs_own_program(command: &Command) -> bool {
    let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    let own = crate::own_program().ok().and_then(|path| identity(&path));
    own.is_some() && own == identity(command.get_program().as_ref())
}

impl Body for OwnChild {
    fn start(&mut self, log: &Path) -> Result<()> {
        #[cfg(target_os = "linux")]
        self.host.boot().context("cannot boot its machine")?;
        let opened = File::options().create(true).append(true).open(log);
        let log = opened.with_context(|| format!("cannot open {}", log.display()))?;
        let mut command = (self.program)()?;
        self.is_own_program = runs_own_program(&command);
        if self.logged == Logged::Plain {
            command.stdout(log.try_clone()?).stderr(log);
        } else {
            let (stamper, pipe) = Stamper::start(log).context("cannot start copying its output to its log")?;
            if self.logged == Logged::Stamped {
                command.stdout(pipe.try_clone()?);
            }
            command.stderr(pipe);
            self.stamper = Some(stamper);
        }
        // The built-in store's nodes never fork.
        if self.logged == Logged::Plain && self.is_own_program {
            self.tree = Some(ProcessTree::spawn_group(command)?);
            return Ok(());
        }
        // A group of its own keeps Ctrl-C from it.
        command.process_group(0);
        let supervise = |command: &mut Command| self.supervise.iter().for_each(|supervise| supervise(command));
        self.tree = Some(ProcessTree::spawn(command, supervise)?);
        Ok(())
    }

    fn id(&self) -> Option<u32> {
        self.tree.as_ref().map(ProcessTree::id)
    }

    fn ids(&self) -> Vec<u32> {
        self.tree.iter().flat_map(ProcessTree::ids).collect()
    }

    fn pause(&self) {
        self.signal(Signal::SIGSTOP);
    }

    fn resume(&self) {
        self.signal(Signal::SIGCONT);
    }

    #[cfg(target_os = "linux")]
    fn cut_power(&self) {
        self.host.cut_power();
    }

    fn end(&mut self) -> Result<()> {
        // None of its processes may see another die, and act on that.
        self.pause();
        self.tree.take().map_or(Ok(()), |mut tree| tree.end())
    }

    fn exit(&mut self, log: &Path) -> Option<Down> {
        let status = self.tree.as_mut()?.try_wait().transpose()?;
        // What it has started must not hold its files, its ports or its log.
        let status = match self.end().and(status) {
            Ok(status) => status,
            Err(error) => return Some(Down::Harness(error)),
        };
        if let Some(stamper) = self.stamper.take() {
            stamper.catch_up();
        }
        let last_lines = logs::tail(log, 3);
        Some(match status.code() {
            Some(HARNESS_FAILED) if self.is_own_program => Down::Harness(anyhow::Error::msg(last_lines)),
            _ => Down::Exited(format!("{status}; its log ends: {last_lines}")),
        })
    }
}
