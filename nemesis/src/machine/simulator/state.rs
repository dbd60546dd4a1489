//! All that the simulator knows: the threads with what each waits for, their processes, and their machines.

use super::page::Page;
use super::time::{Clocks, Deadline};
use super::trace::Trace;
use super::tracee::Call;
use super::wires::Wires;
use crate::machine::clock::line::Kind;
use crate::machine::clock::vdso::Vdso;
use crate::machine::procfs;
use nix::errno::Errno;
use nix::libc;
use nix::unistd::Pid;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rustix::process::{PidfdGetfdFlags, pidfd_getfd};
use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::rc::{Rc, Weak};

/// The machine of the harness, and of the clients and commands that it starts. No fault moves its clocks.
pub(super) const CONTROL_MACHINE: usize = 0;

/// What becomes of a call.
pub(super) enum Action {
    /// The kernel carries it out, which is known not to block.
    Pass,
    /// It returns this, and does nothing more.
    Answer(i64),
    /// It has been carried out.
    Done,
    /// It is looked at again at the thread's next turn.
    Later,
    /// It is looked at again when the wait is over.
    Wait(Wait),
}

pub(super) enum Failure {
    /// The call fails, as it would in the kernel.
    Errno(Errno),
    /// The call cannot be simulated. The words follow its name.
    Unpinned(&'static str),
    /// The simulation cannot go on.
    Fatal(anyhow::Error),
}

impl From<Errno> for Failure {
    fn from(errno: Errno) -> Failure {
        Failure::Errno(errno)
    }
}

impl From<rustix::io::Errno> for Failure {
    fn from(errno: rustix::io::Errno) -> Failure {
        Failure::Errno(Errno::from_raw(errno.raw_os_error()))
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Failure {
        Failure::Fatal(error)
    }
}

pub(super) type Outcome<T = Action> = Result<T, Failure>;

#[derive(Default)]
pub(super) enum Cause {
    #[default]
    Nothing,
    /// Our copies of the thread's descriptors, each with the events that it waits for.
    Descriptors(Vec<(OwnedFd, i16)>),
    Futex {
        address: u64,
        expected: u32,
        bits: u32,
        is_shared: bool,
        turn: u64,
    },
    /// The end of any process.
    Exit,
    /// The exec or the end of this child.
    Vfork(Pid),
    /// The harness's answer to the question with this number.
    Question(u64),
}

/// It ends with its cause, at its deadline, or with a signal.
#[derive(Default)]
pub(super) struct Wait {
    pub cause: Cause,
    pub until: Option<Deadline>,
    /// The signals that are blocked meanwhile, if not the thread's usual ones.
    pub mask: Option<u64>,
    /// Signals that end it though they are blocked.
    pub awaited: u64,
    /// After a signal we answer with `EINTR`. Otherwise the kernel gets the call, and interrupts or restarts it.
    pub is_ours_to_interrupt: bool,
}

pub(super) enum State {
    /// It is stopped at its call, which is yet to be looked at.
    AtCall,
    /// Its call is to return this.
    Answered(i64),
    /// It has only to be let go.
    Runnable,
    Waiting(Wait),
    /// It has done what cannot be simulated.
    Frozen,
    /// It is the first thread of its process, and has exited before the others.
    Ended,
}

/// What is remembered of a call from one look at it to the next.
#[derive(Clone, Copy, Default)]
pub(super) struct Progress {
    pub deadline: Option<Deadline>,
    pub has_begun: bool,
    pub has_asked: bool,
    pub is_connecting: bool,
    /// It only looks at a file.
    pub is_quiet: bool,
    pub bytes: usize,
}

pub(super) struct Thread {
    pub process: Pid,
    pub machine: usize,
    /// The harness's threads go first, take no time and draw no lots. So how many calls they make does not matter.
    pub is_harness: bool,
    pub is_paused: bool,
    pub state: State,
    pub call: Call,
    pub progress: Progress,
    /// It is held up until this time.
    pub not_before: i64,
    /// How many of its waits and polls in a row have come to nothing.
    pub fruitless: u32,
    /// How many of its calls in a row have been quiet ones.
    pub quiet_calls: u32,
    pub may_have_signals: bool,
    /// The futex that the kernel clears when it exits, or 0.
    pub exit_futex: u64,
    pub random: ChaCha8Rng,
}

pub(super) struct Process {
    pub handle: OwnedFd,
    /// The virtual time that its threads have taken.
    pub processor_time: i64,
    /// A parent, and the signal that its end brings.
    pub dies_with: Option<(Pid, i32)>,
    /// Whether such a descriptor is ready depends on who asks, so we cannot ask in the process's place.
    pub has_signal_descriptors: bool,
    pub has_second_filter: bool,
    pub has_children: bool,
    pub listener: Option<Rc<Listener>>,
}

/// Stands in for a seccomp listener of the harness's. The pipe closes when its last process has ended.
pub(super) struct Listener {
    pub pipe: File,
    pub questions: RefCell<VecDeque<u64>>,
}

pub(super) struct Machine {
    pub name: Option<String>,
    pub clocks: Clocks,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum TimerId {
    /// By the kernel's number for the eventfd that stands in for it.
    Descriptor(u64),
    Alarm(Pid),
    Posix(Pid, i32),
}

#[derive(Clone, Copy)]
pub(super) enum Expiry {
    /// Counts up this descriptor of the process.
    Count(i32),
    Signal {
        signal: i32,
        thread: Option<Pid>,
        value: u64,
    },
    Nothing,
}

pub(super) struct Timer {
    pub process: Pid,
    pub machine: usize,
    /// `None` for processor time, of which too little passes to matter.
    pub clock: Option<Kind>,
    pub next: Option<Deadline>,
    pub interval: i64,
    pub expiry: Expiry,
    /// Timers that are due at once fire in this order.
    pub turn: u64,
}

/// Where the simulation is to stop for a debugger.
pub(super) struct Breakpoint {
    /// Nanoseconds since the start.
    pub time: i64,
    /// The machine's own `/proc`, which has the ids that a debugger outside the simulation needs.
    pub outer_proc: File,
    /// The file that gets the list of processes.
    pub list: PathBuf,
}

/// A file's device and inode.
pub(super) type FileId = (u64, u64);

pub(super) struct Simulator {
    pub seed: u64,
    /// Nanoseconds since the start.
    pub now: i64,
    pub threads: BTreeMap<Pid, Thread>,
    pub processes: BTreeMap<Pid, Process>,
    pub machines: BTreeMap<usize, Machine>,
    pub timers: BTreeMap<TimerId, Timer>,
    /// By the inodes of their pipes.
    pub listeners: BTreeMap<u64, Weak<Listener>>,
    /// The virtual time of day at which each file was last written.
    pub written: BTreeMap<FileId, i64>,
    /// The machine's own time of day at the start. Files with later times have been changed by the simulation.
    pub real_start: i64,
    /// The harness's standard output and error, which lead out of the simulation.
    pub outlets: Vec<FileId>,
    /// New threads that have stopped before their parents have told us of them.
    pub early_stops: Vec<Pid>,
    pub harness: Pid,
    pub harness_status: Option<i32>,
    /// Why the run cannot go on exactly.
    pub obstacle: Option<String>,
    /// Decides the order of the nodes' threads, and how long things take.
    pub lots: ChaCha8Rng,
    pub turns: u64,
    pub last_port: u16,
    pub wires: Wires,
    pub page: Page,
    pub vdso: Vdso,
    pub trace: Trace,
    pub breakpoint: Option<Breakpoint>,
}

impl Thread {
    /// Each has random bytes of its own, so that what one draws does not change what another gets.
    pub fn new(seed: u64, id: Pid, process: Pid, machine: usize, is_harness: bool) -> Thread {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        random.set_stream(id.as_raw() as u64);
        Thread {
            process,
            machine,
            is_harness,
            is_paused: false,
            state: State::Runnable,
            call: Call::default(),
            progress: Progress::default(),
            not_before: 0,
            fruitless: 0,
            quiet_calls: 0,
            may_have_signals: false,
            exit_futex: 0,
            random,
        }
    }
}

impl Process {
    pub fn new(id: Pid) -> anyhow::Result<Process> {
        let id = rustix::process::Pid::from_raw(id.as_raw()).ok_or(Errno::ESRCH)?;
        let handle = rustix::process::pidfd_open(id, rustix::process::PidfdFlags::empty())?;
        Ok(Process {
            handle,
            processor_time: 0,
            dies_with: None,
            has_signal_descriptors: false,
            has_second_filter: false,
            has_children: false,
            listener: None,
        })
    }
}

impl Simulator {
    pub fn thread(&mut self, id: Pid) -> &mut Thread {
        self.threads.get_mut(&id).expect("only a live thread is acted for")
    }

    pub fn process(&mut self, thread: Pid) -> &mut Process {
        self.processes.get_mut(&self.threads[&thread].process).expect("a live thread has a process")
    }

    pub fn threads_of(&mut self, process: Pid) -> impl Iterator<Item = (&Pid, &mut Thread)> {
        self.threads.iter_mut().filter(move |(_, thread)| thread.process == process)
    }

    pub fn machine(&mut self, number: usize) -> &mut Machine {
        let clocks = self.machines[&CONTROL_MACHINE].clocks;
        self.machines.entry(number).or_insert(Machine { name: None, clocks })
    }

    pub fn clocks(&self, thread: Pid) -> &Clocks {
        &self.machines[&self.threads[&thread].machine].clocks
    }

    pub fn next_turn(&mut self) -> u64 {
        self.turns += 1;
        self.turns
    }

    /// Lets time pass for something that a node's thread does.
    pub fn charge(&mut self, id: Pid, duration: i64) {
        if !self.threads[&id].is_harness {
            self.now += duration;
            self.process(id).processor_time += duration;
        }
    }

    /// A copy of one of the thread's descriptors.
    pub fn descriptor(&mut self, id: Pid, number: u64) -> Outcome<OwnedFd> {
        if (number as i32) < 0 {
            return Err(Errno::EBADF.into());
        }
        let first_has_ended = matches!(self.threads[&self.threads[&id].process].state, State::Ended);
        match pidfd_getfd(&self.process(id).handle, number as i32, PidfdGetfdFlags::empty()) {
            Ok(copy) => Ok(copy),
            Err(_) if first_has_ended => Err(Failure::Unpinned("after the first thread of its process had exited")),
            Err(rustix::io::Errno::BADF) => Err(Errno::EBADF.into()),
            Err(error) => Err(anyhow::anyhow!("cannot copy a descriptor of {}: {error}", self.describe(id)).into()),
        }
    }

    pub fn owner(&self, machine: usize) -> &str {
        self.machines[&machine].name.as_deref().unwrap_or("a client or a command")
    }

    /// As in `thread 12 (worker) of n1`.
    pub fn describe(&self, id: Pid) -> String {
        let name = procfs::read(id, "comm").unwrap_or_default();
        let thread = &self.threads[&id];
        let owner = if thread.is_harness { "the harness" } else { self.owner(thread.machine) };
        format!("thread {id} ({}) of {owner}", name.trim().escape_debug())
    }
}

/// Which of these events, or of those that always count, the descriptor has now.
pub(super) fn readiness(descriptor: &impl std::os::fd::AsRawFd, events: i16) -> i16 {
    let mut polled = libc::pollfd { fd: descriptor.as_raw_fd(), events, revents: 0 };
    // SAFETY: the kernel fills in just this structure.
    while unsafe { libc::poll(&raw mut polled, 1, 0) } < 0 && Errno::last() == Errno::EINTR {}
    polled.revents
}
