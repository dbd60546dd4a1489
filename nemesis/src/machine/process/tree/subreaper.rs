//! The parent of a tree's first process, and of all its orphans.
//!
//! It reports to the harness through its standard input, which is a socket. When the service has ended, or the
//! harness has closed the socket, however that came about, it kills what is left and exits.

use super::daemons::{Daemons, SAMPLE_PERIOD};
use super::descendants::signal_descendants;
use super::report::Report;
use anyhow::{Context, Result};
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::socket::{MsgFlags, send};
use nix::unistd::Pid;
use std::ffi::CStr;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

/// As `ps` shows it.
pub(super) const NAME: &CStr = c"node-init";
/// It makes this program a subreaper, and holds the first process's id and then the name of its standard input.
pub(super) const ROLE: &str = "SHARDQUAKE_SUBREAPER";

ctor::declarative::ctor! {
    #[ctor(unsafe)]
    fn become_subreaper() {
        if let Ok(role) = std::env::var(ROLE) {
            let outcome = watch(&role);
            kill_all();
            std::process::exit(i32::from(outcome.is_err()));
        }
    }
}

enum Reaped {
    One(Pid, ExitStatus),
    NoneHasEnded,
    NoneIsLeft,
}

/// nix's `waitpid` fails on a child that a real-time signal has killed.
fn reap() -> Reaped {
    let mut status = 0;
    // SAFETY: the kernel only writes the status.
    match unsafe { libc::waitpid(-1, &raw mut status, libc::WNOHANG | libc::__WALL) } {
        0 => Reaped::NoneHasEnded,
        ..0 => Reaped::NoneIsLeft,
        id => Reaped::One(Pid::from_raw(id), ExitStatus::from_raw(status)),
    }
}

fn tell(report: Report) -> Result<()> {
    send(libc::STDIN_FILENO, &serde_json::to_vec(&report)?, MsgFlags::MSG_NOSIGNAL)?;
    Ok(())
}

/// Returns when the tree is to end.
fn watch(role: &str) -> Result<()> {
    nix::sys::prctl::set_name(NAME)?;
    let (first, input) = role.split_once(' ').context("the role has two parts")?;
    let first = Pid::from_raw(first.parse()?);
    let mut daemons = Daemons::new(first, input.starts_with("pipe:").then(|| input.into()));
    // Every signal has been blocked since the fork.
    let exits = SignalFd::with_flags(&SigSet::from(Signal::SIGCHLD), SfdFlags::SFD_NONBLOCK)?;
    let harness = std::io::stdin();
    let mut main = None;
    let mut last_status = ExitStatus::default();
    let mut sampled = Instant::now();
    loop {
        while exits.read_signal()?.is_some() {}
        loop {
            let reaped = reap();
            if let Reaped::One(id, status) = reaped
                && id == first
            {
                tell(Report::FirstEnded(status.into_raw()))?;
            }
            match reaped {
                Reaped::One(id, status) if daemons.is_fatal(id, status) => {
                    return tell(Report::Ended(status.into_raw()));
                }
                Reaped::One(_, status) => last_status = status,
                Reaped::NoneIsLeft => return tell(Report::Ended(last_status.into_raw())),
                Reaped::NoneHasEnded => break,
            }
        }
        if sampled.elapsed() >= SAMPLE_PERIOD {
            sampled = Instant::now();
            if let Some(status) = daemons.sample() {
                return tell(Report::Ended(status.into_raw()));
            }
        }
        if let Some(daemon) = daemons.main().filter(|&daemon| main.replace(daemon) != Some(daemon)) {
            tell(Report::Daemon(daemon.as_raw()))?;
        }
        let mut awaited = [harness.as_fd(), exits.as_fd()].map(|source| PollFd::new(source, PollFlags::POLLIN));
        // An interrupted wait marks nothing as ready.
        let _ = poll(&mut awaited, PollTimeout::try_from(SAMPLE_PERIOD)?);
        if awaited[0].any() == Some(true) {
            return Ok(());
        }
    }
}

fn kill_all() {
    let mut pause = Duration::from_micros(200);
    loop {
        match reap() {
            Reaped::One(..) => {}
            Reaped::NoneIsLeft => return,
            Reaped::NoneHasEnded => {
                signal_descendants(Pid::this(), Signal::SIGKILL);
                std::thread::sleep(pause);
                pause = (pause + pause / 2).min(SAMPLE_PERIOD);
            }
        }
    }
}
