//! Starts, signals and ends a tree of processes.

use super::descendants::{descendants, signal_descendants};
use super::report::Report;
use anyhow::{Context, Result, anyhow, bail};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::socket::{self, MsgFlags};
use nix::unistd::Pid;
use std::cell::Cell;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

/// How long killed processes may take to end. One can be held up in the kernel, as by a sync.
const DYING: Duration = Duration::from_secs(20);

/// On Linux, has the kernel kill the child when the thread that spawns it ends, however it ends.
pub fn die_with_us(command: &mut Command) {
    #[cfg(target_os = "linux")]
    // SAFETY: prctl is safe between fork and exec.
    unsafe {
        command.pre_exec(|| Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?));
    }
}

/// The program that a command names is missing, or is no program. Any other failure to start one is the harness's.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct CannotRun(pub String);

fn spawn_error(command: &Command, error: io::Error, has_reached_exec: bool) -> anyhow::Error {
    use Errno::{E2BIG, EACCES, EISDIR, ELOOP, ENAMETOOLONG, ENOENT, ENOEXEC, ENOTDIR};
    let program = command.get_program().display();
    match error.raw_os_error().map(Errno::from_raw) {
        Some(E2BIG | EACCES | EISDIR | ELOOP | ENAMETOOLONG | ENOENT | ENOEXEC | ENOTDIR) if has_reached_exec => {
            CannotRun(format!("cannot run {program}: {error}")).into()
        }
        _ => anyhow!(error).context(format!("cannot set up a process for {program}")),
    }
}

/// A process with all that it starts. They end when this is dropped.
pub struct ProcessTree {
    /// The subreaper, or else the first process. `None` once it has been waited for.
    child: Option<Child>,
    /// To the subreaper. Without one, the tree is the first process's group.
    channel: Option<OwnedFd>,
    main: Cell<Pid>,
    status: Cell<Option<ExitStatus>>,
    first_status: Cell<Option<ExitStatus>>,
    has_hung_up: Cell<bool>,
}

impl ProcessTree {
    /// Starts a command that may fork into the background. `prepare` is called last before it is spawned, for
    /// what must act between fork and exec on the command's processes alone.
    pub fn spawn(mut command: Command, prepare: impl FnOnce(&mut Command)) -> Result<ProcessTree> {
        #[cfg(not(target_os = "linux"))]
        {
            prepare(&mut command);
            ProcessTree::spawn_group(command)
        }
        #[cfg(target_os = "linux")]
        {
            let channel = super::launch::under_subreaper(&mut command, prepare)?;
            let spawned = command.spawn();
            let mut first = [0; size_of::<i32>()];
            let has_reached_exec =
                socket::recv(channel.as_raw_fd(), &mut first, MsgFlags::MSG_DONTWAIT) == Ok(first.len());
            let child = spawned.map_err(|error| spawn_error(&command, error, has_reached_exec))?;
            // It holds the subreaper's end of the channel.
            drop(command);
            let tree = ProcessTree::new(child, Some(channel), i32::from_ne_bytes(first));
            anyhow::ensure!(has_reached_exec, "its process was killed before it could run the command");
            Ok(tree)
        }
    }

    /// Starts a command whose processes all stay in its process group, which is quicker.
    pub(crate) fn spawn_group(mut command: Command) -> Result<ProcessTree> {
        die_with_us(command.process_group(0));
        let child = command.spawn().map_err(|error| spawn_error(&command, error, true))?;
        let first = child.id() as i32;
        Ok(ProcessTree::new(child, None, first))
    }

    fn new(child: Child, channel: Option<OwnedFd>, first: i32) -> ProcessTree {
        let main = Cell::new(Pid::from_raw(first));
        let (status, first_status, has_hung_up) = Default::default();
        ProcessTree { child: Some(child), channel, main, status, first_status, has_hung_up }
    }

    fn root(&self) -> Option<Pid> {
        self.child.as_ref().map(|child| Pid::from_raw(child.id() as i32))
    }

    fn take_reports(&self) {
        let Some(channel) = &self.channel else { return };
        let mut bytes = [0; 64];
        while !self.has_hung_up.get() {
            match socket::recv(channel.as_raw_fd(), &mut bytes, MsgFlags::MSG_DONTWAIT) {
                Err(Errno::EAGAIN | Errno::EINTR) => return,
                Ok(0) | Err(_) => self.has_hung_up.set(true),
                Ok(length) => match serde_json::from_slice(&bytes[..length]) {
                    Ok(Report::FirstEnded(status)) => self.first_status.set(Some(ExitStatus::from_raw(status))),
                    Ok(Report::Daemon(id)) => self.main.set(Pid::from_raw(id)),
                    Ok(Report::Ended(status)) => self.status.set(Some(ExitStatus::from_raw(status))),
                    Err(_) => {}
                },
            }
        }
    }

    /// The id of the first process, or of its daemon once it has exited.
    pub(crate) fn id(&self) -> u32 {
        self.take_reports();
        self.main.get().as_raw() as u32
    }

    /// The ids of all its processes.
    pub(crate) fn ids(&self) -> Vec<u32> {
        let descendants = self.root().into_iter().flat_map(descendants).map(|process| process.id);
        let first = self.root().filter(|_| self.channel.is_none());
        first.into_iter().chain(descendants).map(|id| id.as_raw() as u32).collect()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        match (self.root(), &self.channel) {
            (Some(subreaper), Some(_)) => signal_descendants(subreaper, signal),
            (Some(first), None) => _ = killpg(first, signal),
            (None, _) => {}
        }
    }

    /// How its service has ended by itself, if it has. An error means that the harness has lost track of it.
    pub fn try_wait(&mut self) -> Result<Option<ExitStatus>> {
        self.take_reports();
        match (&mut self.child, &self.channel) {
            (Some(first), None) => first.try_wait().context("cannot wait for its process"),
            _ if self.has_hung_up.get() && self.status.get().is_none() => {
                bail!("the harness's process that watches over it has ended")
            }
            _ => Ok(self.status.get()),
        }
    }

    /// How its first process has ended, if it has, whatever that has left running.
    pub(crate) fn try_wait_for_first(&mut self) -> Result<Option<ExitStatus>> {
        let of_service = self.try_wait()?;
        Ok(self.first_status.get().or(of_service))
    }

    /// Kills all its processes, and waits until they have let go of their files and ports.
    pub(crate) fn end(&mut self) -> Result<()> {
        self.signal(Signal::SIGKILL);
        let have_ended = self.dismiss_subreaper();
        let Some(mut child) = self.child.take() else { return Ok(()) };
        let _ = child.kill();
        let _ = child.wait();
        anyhow::ensure!(have_ended, "some of its processes were still there {} s after SIGKILL", DYING.as_secs());
        Ok(())
    }

    /// Says whether the subreaper has exited in time, which it does when it has no descendants left.
    fn dismiss_subreaper(&self) -> bool {
        let (Some(subreaper), Some(channel)) = (self.root(), &self.channel) else { return true };
        let _ = socket::shutdown(channel.as_raw_fd(), socket::Shutdown::Write);
        let _ = kill(subreaper, Signal::SIGCONT);
        let deadline = Instant::now() + DYING;
        while !self.has_hung_up.get() && Instant::now() < deadline {
            let _ = poll(&mut [PollFd::new(channel.as_fd(), PollFlags::POLLIN)], PollTimeout::from(100u8));
            self.take_reports();
        }
        self.has_hung_up.get()
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        let _ = self.end();
    }
}
