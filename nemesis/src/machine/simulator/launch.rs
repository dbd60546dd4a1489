//! Makes this process the simulator, and starts the harness under it.

use super::page::Page;
use super::scheduler::SIGNAL_FOR_HARNESS;
use super::state::{Breakpoint, CONTROL_MACHINE, Machine, Process, Simulator, Thread};
use super::time::Clocks;
use super::trace::Trace;
use super::wires::Wires;
use super::{processor, table, tracee, world};
use crate::machine::clock::line::BILLION;
use crate::machine::clock::vdso::Vdso;
use crate::machine::network::namespaces::enter_sandbox;
use crate::machine::network::namespaces::low_ports::keep_capabilities;
use crate::machine::procfs;
use crate::machine::requirement::Requirement;
use crate::machine::seccomp::{self, install_plain};
use anyhow::{Context, Result};
use nix::libc;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use nix::unistd::{ForkResult, Pid, fork, setpgid};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::atomic::Ordering;

/// Programs lay out their memory and their tables by these.
const LIMITS: [(Resource, u64); 2] = [(Resource::RLIMIT_STACK, 8 << 20), (Resource::RLIMIT_NOFILE, 65_536)];

/// A [`Simulation`](crate::Simulation), with its constants.
pub(crate) struct Orders<'a> {
    pub seed: u64,
    pub folder: &'a Path,
    pub args: &'a [OsString],
    pub seen_folder: &'a Path,
    pub data: &'a Path,
    pub trace: &'a str,
    pub start_seconds: u64,
    pub freeze_at: Option<std::time::Duration>,
    pub frozen: &'a str,
}

pub(crate) fn run(orders: Orders) -> Result<ExitStatus> {
    seccomp::check_support()?;
    let folder = orders.folder.canonicalize()?;
    let trace = Trace::create(&folder.join(orders.trace))?;
    let _core = world::take_core().context("cannot keep to one core")?;
    let stage = folder.join("data");
    fs::create_dir(&stage)?;
    // The filesystem's clock lags, so it is asked.
    let real_start = stage.metadata().map(|made| made.mtime() * BILLION + made.mtime_nsec())?;
    let (outer_proc, list) = (fs::File::open("/proc")?, orders.seen_folder.join(orders.frozen));
    let breakpoint = orders.freeze_at.map(|time| Breakpoint { time: time.as_nanos() as i64, outer_proc, list });
    enter_sandbox()?;
    procfs::check_is_ours()?;
    world::enter(&folder, orders.seen_folder, &stage).map_err(|error| Requirement::Hosts.unmet(error))?;
    for (resource, wanted) in LIMITS {
        let limit = getrlimit(resource)?.1.min(wanted);
        setrlimit(resource, limit, getrlimit(resource)?.1)?;
    }
    // The sandbox's first process would reap orphans whenever it got round to them.
    nix::sys::prctl::set_child_subreaper(true)?;
    let (page, vdso) = (Page::create()?, Vdso::new()?.without(&["getrandom", "getcpu"]));
    let harness = start(orders.args)?;
    listen_for_signals()?;
    processor::forbid_them_here_too()?;

    let identity = |stream| rustix::fs::fstat(stream).ok().map(|about| (about.st_dev, about.st_ino));
    let clocks = Clocks::new(orders.start_seconds as i64 * BILLION);
    let mut simulator = Simulator {
        seed: orders.seed,
        breakpoint,
        now: 0,
        threads: BTreeMap::from([(harness, Thread::new(orders.seed, harness, harness, CONTROL_MACHINE, true))]),
        processes: BTreeMap::from([(harness, Process::new(harness)?)]),
        machines: BTreeMap::from([(CONTROL_MACHINE, Machine { name: None, clocks })]),
        timers: BTreeMap::new(),
        listeners: BTreeMap::new(),
        written: BTreeMap::new(),
        real_start,
        outlets: [io::stdout().as_fd(), io::stderr().as_fd()].into_iter().filter_map(identity).collect(),
        early_stops: Vec::new(),
        harness,
        harness_status: None,
        obstacle: None,
        lots: ChaCha8Rng::seed_from_u64(orders.seed),
        turns: 0,
        last_port: 0,
        wires: Wires::new(ChaCha8Rng::seed_from_u64(!orders.seed))?,
        page,
        vdso,
        trace,
    };
    let outcome = simulator.run_to_end();
    simulator.write_line()?;
    simulator.trace.finish(simulator.now)?;
    world::copy_out(orders.data, &orders.seen_folder.join("data"));
    outcome.map(ExitStatus::from_raw)
}

/// Gives a process that is traced and stopped, and that is about to run this program again.
fn start(args: &[OsString]) -> Result<Pid> {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("shardquake").args(args).env_clear().envs(world::environment());
    let filter = table::first_filter();
    let (mut may_go_on, mut go_on) = io::pipe()?;
    // SAFETY: this process has one thread.
    let ForkResult::Parent { child } = (unsafe { fork() })? else {
        drop(go_on);
        let mut prepare = || {
            may_go_on.read_exact(&mut [0])?;
            setpgid(Pid::this(), Pid::this())?;
            keep_capabilities(0..u64::BITS);
            // SAFETY: they take only numbers.
            unsafe {
                // What a shell or `make` has left open would change the number of every new descriptor.
                libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC);
                libc::personality((libc::ADDR_NO_RANDOMIZE | libc::STICKY_TIMEOUTS) as _);
                libc::prctl(libc::PR_SET_TSC, libc::PR_TSC_SIGSEGV);
            }
            install_plain(&filter)
        };
        let error = prepare().map_or_else(|error| error, |()| command.exec());
        eprintln!("error: cannot start the simulated harness: {error}");
        // SAFETY: it ends the process, without what the parent is still to do at its own exit.
        unsafe { libc::_exit(255) }
    };
    tracee::seize(child).map_err(|error| Requirement::Ptrace.unmet(error))?;
    tracee::interrupt(child)?;
    tracee::wait(Some(child), 0)?;
    go_on.write_all(&[0])?;
    Ok(child)
}

/// Each of these signals interrupts our wait for a thread. The alarm does so every second.
fn listen_for_signals() -> Result<()> {
    extern "C" fn note(signal: i32) {
        if signal != libc::SIGALRM {
            SIGNAL_FOR_HARNESS.store(signal, Ordering::Relaxed);
        }
    }
    let action = SigAction::new(SigHandler::Handler(note), SaFlags::empty(), SigSet::empty());
    let second = libc::timeval { tv_sec: 1, tv_usec: 0 };
    // SAFETY: the handler only stores a number, and the kernel only reads the timer's setting.
    unsafe {
        for signal in [Signal::SIGALRM, Signal::SIGINT, Signal::SIGTERM] {
            sigaction(signal, &action)?;
        }
        let setting = libc::itimerval { it_interval: second, it_value: second };
        libc::syscall(libc::SYS_setitimer, libc::ITIMER_REAL, &setting, 0);
    }
    Ok(())
}
