//! One process with all that it starts, over its several lives.

use crate::logs;
use crate::offspring::Offspring;
use crate::stamps::Stamper;
use anyhow::{Context, Result};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};

/// Makes the command afresh for each start.
pub type Program = Box<dyn Fn() -> std::io::Result<Command>>;

/// On Linux, has the kernel kill the child when the thread that spawns it ends, however it ends.
pub fn die_with_us(command: &mut Command) {
    #[cfg(target_os = "linux")]
    // SAFETY: prctl is safe between fork and exec.
    unsafe {
        command.pre_exec(|| Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?));
    }
}

/// What [`Processes`](crate::Processes) needs of a process, here or on another machine.
#[doc(hidden)]
pub trait Body {
    fn start(&mut self, log: &Path) -> Result<()>;
    /// `None` while it is down.
    fn id(&self) -> Option<u32>;
    fn pause(&self);
    fn resume(&self);
    fn end(&mut self);
    /// How it has ended by itself, if it has since the last call.
    fn exit(&mut self, log: &Path) -> Option<String>;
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
    child: Option<Child>,
    stamper: Option<Stamper>,
}

impl OwnChild {
    pub fn new(program: Program, logged: Logged) -> OwnChild {
        OwnChild { program, logged, child: None, stamper: None }
    }

    /// Also gives the descendants that got the signal. Our own nodes have none.
    fn signal(&self, signal: Signal) -> Option<Offspring> {
        let leader = Pid::from_raw(self.id()? as i32);
        let offspring = (self.logged != Logged::Plain).then(|| {
            let _ = killpg(leader, Signal::SIGSTOP);
            Offspring::of(leader)
        });
        offspring.iter().for_each(|offspring| offspring.signal(signal));
        let _ = killpg(leader, signal);
        offspring
    }
}

impl Body for OwnChild {
    fn start(&mut self, log: &Path) -> Result<()> {
        let log = File::options().create(true).append(true).open(log)?;
        let mut command = (self.program)()?;
        if self.logged == Logged::Plain {
            command.stdout(log.try_clone()?).stderr(log);
        } else {
            let (stamper, pipe) = Stamper::start(log)?;
            if self.logged == Logged::Stamped {
                command.stdout(pipe.try_clone()?);
            }
            command.stderr(pipe);
            self.stamper = Some(stamper);
        }
        // A group of its own keeps Ctrl-C from it, and lets a signal reach its children.
        command.process_group(0);
        die_with_us(&mut command);
        self.child = Some(command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))?);
        Ok(())
    }

    fn id(&self) -> Option<u32> {
        self.child.as_ref().map(Child::id)
    }

    fn pause(&self) {
        self.signal(Signal::SIGSTOP);
    }

    fn resume(&self) {
        self.signal(Signal::SIGCONT);
    }

    fn end(&mut self) {
        let offspring = self.signal(Signal::SIGKILL);
        if let Some(mut child) = self.child.take() {
            let _ = child.wait();
        }
        offspring.iter().for_each(Offspring::wait_until_ended);
    }

    fn exit(&mut self, log: &Path) -> Option<String> {
        let status = self.child.as_mut()?.try_wait().ok()??;
        // What it has started must not hold its files, its ports or its log.
        self.end();
        if let Some(stamper) = self.stamper.take() {
            stamper.catch_up();
        }
        Some(format!("{status}; its log ends: {}", logs::tail(log, 3)))
    }
}
