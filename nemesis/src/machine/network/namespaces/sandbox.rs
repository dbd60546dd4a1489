//! Moves the process into namespaces of its own, which the kernel empties when it ends, however it ends.

use crate::machine::requirement::Requirement;
use crate::machine::simulated::is_simulated;
use anyhow::Result;
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, fork, getegid, geteuid, setsid};
use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

static INSIDE: AtomicBool = AtomicBool::new(false);

/// Whether [`enter_sandbox`] has been called, here or by the simulator that runs this process.
pub fn is_in_sandbox() -> bool {
    INSIDE.load(Ordering::Relaxed) || is_simulated()
}

/// Enters a new user namespace, an empty network and `others`. The process must have one thread.
pub(super) fn isolate(others: CloneFlags) -> Result<()> {
    let uid = geteuid();
    let gid = getegid();
    let enter = || {
        unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNET | others)?;
        // The ids stay as they are, since some servers refuse to run as root.
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{uid} {uid} 1"))?;
        fs::write("/proc/self/gid_map", format!("{gid} {gid} 1"))?;
        // AppArmor can allow the namespaces and then deny every use of them.
        super::netlink::bring_up("lo")
    };
    enter().map(drop).map_err(|error| Requirement::UserNamespaces.unmet(error).into())
}

/// Call it before the process has a second thread. It returns in a grandchild, and the caller's
/// process and the one between only pass on signals and the exit code.
pub fn enter_sandbox() -> Result<()> {
    if is_in_sandbox() {
        return Ok(());
    }
    isolate(CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWPID)?;
    let signals = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM, Signal::SIGCHLD]);
    signals.thread_block()?;
    become_child(&signals)?;

    // This is now process 1. It reaps orphans, and when it dies, so does everything in here.
    nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
    // Ctrl-C must come once, through our parent, and not from the terminal as well.
    setsid()?;
    // Where a container hides parts of /proc this is refused, and the outer one does for most programs.
    let _ = mount(
        Some("proc"),
        "/proc",
        Some("proc"),
        MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC,
        None::<&str>,
    );
    become_child(&signals)?;
    INSIDE.store(true, Ordering::Relaxed);
    Ok(signals.thread_unblock()?)
}

/// Returns only in the child.
fn become_child(signals: &SigSet) -> Result<()> {
    // SAFETY: there is one thread. With more, the kernel would have refused the user namespace.
    let ForkResult::Parent { child } = (unsafe { fork() })? else { return Ok(()) };
    loop {
        let signal = signals.wait()?;
        if signal != Signal::SIGCHLD {
            kill(child, signal)?;
        }
        loop {
            match waitpid(Pid::from_raw(-1), Some(WaitPidFlag::WNOHANG)) {
                Ok(WaitStatus::Exited(pid, code)) if pid == child => std::process::exit(code),
                Ok(WaitStatus::Signaled(pid, ..)) if pid == child => std::process::exit(255),
                Ok(WaitStatus::StillAlive) | Err(_) => break,
                Ok(_) => {}
            }
        }
    }
}
