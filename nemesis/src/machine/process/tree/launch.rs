//! Puts a subreaper between the harness and a command.
//!
//! The child that `Command::spawn` makes forks once more. The new process goes on to run the command, and the old
//! one runs this program again, so that it does not keep a copy of the harness's memory. All of that happens
//! between fork and exec, where nothing may be allocated.

use super::subreaper::{NAME, ROLE};
use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::libc::{self, c_char};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::socket::{self, AddressFamily, MsgFlags, SockFlag, SockType};
use nix::sys::stat::Mode;
use nix::unistd::{ForkResult, Pid, dup2_stderr, dup2_stdin, dup2_stdout, fork, getpgrp, setpgid};
use std::convert::Infallible;
use std::ffi::CString;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;

/// The harness's own, which the dynamic linker may need in order to start this program.
struct Environment {
    _variables: Vec<CString>,
    /// A place for the role, a pointer to each variable, and a null pointer.
    pointers: Vec<usize>,
}

impl Environment {
    fn current() -> Environment {
        let variables: Vec<CString> = std::env::vars_os()
            .filter_map(|(name, value)| CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()).ok())
            .collect();
        let pointers = variables.iter().map(|variable| variable.as_ptr().expose_provenance());
        Environment { pointers: [0].into_iter().chain(pointers).chain([0]).collect(), _variables: variables }
    }
}

/// Gives the harness's end of the channel. Its first datagram is the first process's id, which is sent when only
/// the exec is left to do. What `prepare` adds to the command applies to that process, and not to the subreaper.
pub(super) fn under_subreaper(command: &mut Command, prepare: impl FnOnce(&mut Command)) -> anyhow::Result<OwnedFd> {
    let (ours, theirs) = socket::socketpair(AddressFamily::Unix, SockType::SeqPacket, None, SockFlag::SOCK_CLOEXEC)?;
    let theirs = Arc::new(theirs);
    let (channel, mut environment) = (theirs.clone(), Environment::current());
    let announce = move || {
        socket::send(theirs.as_raw_fd(), &Pid::this().as_raw().to_ne_bytes(), MsgFlags::MSG_NOSIGNAL)?;
        Ok(())
    };
    // SAFETY: both make only system calls.
    unsafe {
        command.pre_exec(move || split(&channel, &mut environment));
        prepare(command);
        command.pre_exec(announce);
    }
    Ok(ours)
}

/// Returns in the new process, or else with an error.
fn split(channel: &OwnedFd, environment: &mut Environment) -> io::Result<()> {
    prctl::set_child_subreaper(true)?;
    let leads_group = getpgrp() == Pid::this();
    // SAFETY: a process that has just been forked has one thread.
    match unsafe { fork() }? {
        ForkResult::Child => {
            // A script that signals its own process group must not hit the subreaper.
            if leads_group {
                setpgid(Pid::this(), Pid::this())?;
            }
            Ok(prctl::set_pdeathsig(Signal::SIGKILL)?)
        }
        ForkResult::Parent { child } => {
            let Err(error) = become_subreaper(child, channel, environment);
            let _ = kill(child, Signal::SIGKILL);
            // The cause must not pass for one that the command's own exec gives.
            let is_about_the_file = matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied);
            Err(if is_about_the_file { Errno::ECHILD.into() } else { error })
        }
    }
}

fn become_subreaper(first: Pid, channel: &OwnedFd, environment: &mut Environment) -> io::Result<Infallible> {
    SigSet::all().thread_block()?;
    let mut role = [0; 128];
    let mut unwritten = &mut role[..127];
    write!(unwritten, "{ROLE}={first} ")?;
    // SAFETY: the kernel writes at most that many bytes, which leaves the last one zero.
    unsafe { libc::readlink(c"/proc/self/fd/0".as_ptr(), unwritten.as_mut_ptr().cast(), unwritten.len()) };
    environment.pointers[0] = role.as_ptr().expose_provenance();

    // The command's pipes must close when its own processes have closed them.
    let nothing = open(c"/dev/null", OFlag::O_WRONLY | OFlag::O_CLOEXEC, Mode::empty())?;
    dup2_stdin(channel)?;
    dup2_stdout(&nothing)?;
    dup2_stderr(&nothing)?;
    let arguments: [*const c_char; 2] = [NAME.as_ptr(), std::ptr::null()];
    // SAFETY: both lists end with a null pointer, and hold strings that end with a zero.
    unsafe { libc::execve(c"/proc/self/exe".as_ptr(), arguments.as_ptr(), environment.pointers.as_ptr().cast()) };
    Err(io::Error::last_os_error())
}
