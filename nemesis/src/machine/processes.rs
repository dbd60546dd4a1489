//! Starts, kills and pauses the nodes of a run on their machines, and notices when one exits unasked.

use super::calls::{Backend, Control, Down};
use super::handle::Machine;
use super::process::follower::{Follower, LogReader};
use super::process::logs;
use super::process::program::Program;
use super::process::tree::CannotRun;
use super::ssh::Remote;
use anyhow::{Context, Result};
use nix::libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io};

/// The time between the starts of a node that has a good reason to stop itself.
const REST: Duration = Duration::from_millis(500);
/// A node that has crashed, or that the harness has failed, more often than this stays down.
const MOST_RESTARTS: usize = 3;
/// A host that shuts down ends its node at most this long before its agent.
const SHUTDOWN: Duration = Duration::from_secs(2);
/// How long a node gets to shut down before it is killed.
const STOP_TIMEOUT: Duration = Duration::from_secs(10);
/// A supervised node that has run for this long is not in a crash loop.
const STEADY: Duration = Duration::from_secs(5);
/// The wait before a supervised node is started again doubles from the first of these to the second.
const BACKOFF: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(2)];

/// Which exits of a node are on purpose, so that a supervisor starts it again.
#[derive(Clone, Debug, Default)]
pub struct RestartPolicy {
    /// The exit codes. An end by a signal is always a crash.
    pub codes: Vec<i32>,
    /// It has crashed if it exits more often than this without once staying up for 5 s.
    pub most_in_a_row: u32,
}

struct Process {
    machine: Machine,
    program: Box<dyn Fn() -> io::Result<Program>>,
    holds: Holds,
    follower: Option<Follower>,
    policy: RestartPolicy,
    started: Cell<Instant>,
}

/// What faults and failures have done to a node.
#[derive(Default)]
struct Holds {
    /// How many faults are keeping it down, and how many paused.
    kills: usize,
    pauses: usize,
    /// How often it has gone down with no good reason.
    unasked_ends: usize,
    /// How many faults give it a good reason to stop itself, and how often it has with one.
    allowances: usize,
    allowed_exits: usize,
    /// What `allowed_exits` was when its files were last damaged. It may stop itself at any time after that.
    exits_before_damage: Option<usize>,
    /// It is not started again sooner.
    resting_until: Option<Instant>,
    /// Whether it has been asked to shut down.
    is_stopping: bool,
    /// How often it has exited on purpose since it last ran steadily.
    exits_in_a_row: u32,
}

/// A process that exited without being asked.
#[derive(Debug)]
pub struct Crash {
    /// Its name.
    pub node: String,
    /// How it ended, and the last line of its log.
    pub cause: String,
}

struct Table {
    logs: PathBuf,
    processes: RefCell<BTreeMap<String, Process>>,
    /// The readers of the nodes that have yet to start.
    followers: RefCell<BTreeMap<String, Follower>>,
    crashes: RefCell<Vec<Crash>>,
    intended_exits: RefCell<Vec<Crash>>,
    /// Where the harness could not start, follow or end a node. That says nothing about the system under test.
    failures: RefCell<Vec<String>>,
    has_failed: Cell<bool>,
}

/// The nodes of one run, by name. None outlives this, nor on Linux this program.
#[derive(Clone)]
pub struct Processes(Rc<Table>);

/// Whether an end is one that no request to shut down explains. A shell adds 128 to its command's signal.
fn shows_bug(code: Option<i32>, signal: Option<i32>) -> bool {
    matches!(signal.or(code.map(|code| code - 128)), Some(SIGABRT | SIGBUS | SIGFPE | SIGILL | SIGSEGV))
}

impl Process {
    fn backend(&self) -> &dyn Backend {
        self.machine.backend()
    }

    fn start(&self, log: &Path) -> Result<()> {
        self.backend().start(Program { follower: self.follower.clone(), ..(self.program)()? }, log)?;
        self.started.set(Instant::now());
        if self.holds.pauses > 0 {
            self.backend().control(Control::Pause);
        }
        Ok(())
    }

    fn may_exit(&self) -> bool {
        self.holds.allowances > 0 || self.holds.exits_before_damage.is_some()
    }

    /// Counts an exit on purpose, and says whether the node may be started again.
    fn back_off(&mut self) -> bool {
        let before = if self.started.get().elapsed() < STEADY { self.holds.exits_in_a_row } else { 0 };
        self.holds.exits_in_a_row = before + 1;
        self.holds.resting_until = Some(Instant::now() + (BACKOFF[0] * (1 << before.min(8))).min(BACKOFF[1]));
        before < self.policy.most_in_a_row
    }

    fn tell_follower(&self) {
        self.follower.iter().for_each(|follower| follower.set_may_exit(self.may_exit()));
    }

    fn is_due_to_restart(&self) -> bool {
        let Holds { kills, unasked_ends, resting_until, .. } = self.holds;
        let has_rested = resting_until.is_none_or(|until| until < Instant::now());
        self.backend().id().is_none() && kills == 0 && unasked_ends <= MOST_RESTARTS && has_rested
    }

    fn retire(&self) -> Result<()> {
        let killed = self.backend().kill();
        self.machine.remote().into_iter().for_each(|remote| remote.connection.hang_up());
        killed
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.retire();
    }
}

impl Processes {
    /// Each node's output is appended to `<name>.log` in `logs`.
    pub fn new(logs: &Path) -> Result<Processes> {
        fs::create_dir_all(logs).with_context(|| format!("cannot create {}", logs.display()))?;
        let (processes, followers, crashes, intended_exits, failures, has_failed) = Default::default();
        let logs = logs.into();
        Ok(Processes(Rc::new(Table { logs, processes, followers, crashes, intended_exits, failures, has_failed })))
    }

    fn log(&self, name: &str) -> PathBuf {
        self.0.logs.join(format!("{name}.log"))
    }

    /// The last lines that a node wrote.
    pub fn log_tail(&self, name: &str, lines: usize) -> String {
        logs::tail(&self.log(name), lines)
    }

    /// Has the reader get every line that a node writes. Call it before the node is started.
    pub fn follow_log(&self, name: &str, reader: Arc<dyn LogReader>) {
        self.0.followers.borrow_mut().insert(name.into(), Follower::new(reader));
    }

    /// Rotates the folder's logs that have grown past 8 MiB, including the clients'. Call it often, and say whether
    /// the run has shown an anomaly.
    pub fn bound_logs(&self, has_anomaly: bool) {
        let files = fs::read_dir(&self.0.logs).into_iter().flatten().flatten().map(|entry| entry.path());
        for log in files.filter(|file| file.extension().is_some_and(|extension| extension == "log")) {
            // A log is no reason to end a run.
            let _ = logs::rotate_if_full(&log, has_anomaly);
        }
    }

    /// Starts a machine's node, and keeps it. `program` is called for each start. Faults reach all that the node
    /// starts, including daemons.
    pub fn start(&self, machine: &Machine, program: impl Fn() -> io::Result<Program> + 'static) -> Result<()> {
        let name = machine.name();
        let process = Process {
            machine: machine.clone(),
            program: Box::new(program),
            holds: Holds::default(),
            follower: self.0.followers.borrow_mut().remove(name),
            policy: RestartPolicy::default(),
            started: Cell::new(Instant::now()),
        };
        process.start(&self.log(name)).inspect_err(|error| {
            if !error.is::<CannotRun>() {
                self.note_failure(name, format!("could not be started: {error:#}"));
            }
        })?;
        self.0.processes.borrow_mut().insert(name.into(), process);
        Ok(())
    }

    /// Has a node that has been started be started again whenever it exits on purpose.
    pub fn supervise(&self, name: &str, policy: RestartPolicy) {
        self.with(name, |process| process.policy = policy);
    }

    /// Ends a node for good.
    pub fn retire(&self, name: &str) {
        self.notice_exits();
        if let Some(process) = self.0.processes.borrow_mut().remove(name) {
            self.note_if_not_killed(name, process.retire());
        }
    }

    /// Ends every node for good.
    pub fn retire_all(&self) {
        self.notice_exits();
        let processes = self.0.processes.take();
        processes.values().for_each(|process| process.backend().control(Control::Pause));
        let followed = processes.values().filter(|process| process.follower.is_some());
        let followed_hosts: Vec<&Remote> = followed.filter_map(|process| process.machine.remote()).collect();
        // No node may see another die, and log that as an anomaly.
        followed_hosts.iter().for_each(|host| host.wait_for_orders());
        // Every host is told before any is waited for, so that they clean up at the same time.
        processes.values().for_each(|process| _ = process.retire());
        followed_hosts.iter().for_each(|host| host.wait_for_log());
        for (name, process) in processes.iter().filter(|(_, process)| process.follower.is_some()) {
            if process.machine.remote().is_some_and(|remote| remote.connection.inbox().has_log_gap) {
                self.note_failure(name, "logged more than its link could carry, so not all was searched".into());
            }
        }
    }

    fn note_if_not_killed(&self, name: &str, outcome: Result<()>) {
        outcome.unwrap_or_else(|error| self.note_failure(name, format!("could not be killed: {error:#}")));
    }

    fn with<T>(&self, name: &str, look: impl FnOnce(&mut Process) -> T) -> Option<T> {
        self.0.processes.borrow_mut().get_mut(name).map(look)
    }

    fn each(&self, names: &[String], mut act: impl FnMut(&str, &mut Process)) {
        for (name, process) in self.0.processes.borrow_mut().iter_mut().filter(|(name, _)| names.contains(name)) {
            act(name, process);
        }
    }

    /// The machine of a node that has been started and not retired.
    pub fn machine(&self, name: &str) -> Option<Machine> {
        self.with(name, |process| process.machine.clone())
    }

    /// The machines of all such nodes.
    pub fn machines(&self) -> Vec<Machine> {
        self.0.processes.borrow().values().map(|process| process.machine.clone()).collect()
    }

    /// A host that can no longer be reached, if there is one. Nobody should wait for its node.
    pub fn lost_host(&self) -> Option<String> {
        let machines = self.machines();
        Some(machines.iter().filter_map(Machine::remote).find(|remote| remote.connection.is_lost())?.host().into())
    }

    /// The ids of all the node's processes, if they are on this machine.
    pub fn ids(&self, name: &str) -> Vec<u32> {
        self.with(name, |process| process.backend().ids()).unwrap_or_default()
    }

    /// The id of the node's first process, or of its daemon once that has exited. `None` while it is down.
    pub fn id(&self, name: &str) -> Option<u32> {
        self.with(name, |process| process.backend().id())?
    }

    /// Whether it is neither down nor paused.
    pub fn is_running(&self, name: &str) -> bool {
        self.with(name, |process| process.backend().id().is_some() && process.holds.pauses == 0) == Some(true)
    }

    /// SIGKILL. All are stopped first, so that none sees another die. Dropping the hold restarts them.
    pub fn kill(&self, names: &[String]) -> Hold {
        self.take_down(names, &[Control::Pause])
    }

    /// SIGTERM, and SIGKILL if the node has not ended 10 s later. Dropping the hold restarts it.
    pub async fn stop(&self, name: &str) -> Hold {
        self.notice_exits();
        self.with(name, |process| {
            process.holds.kills += 1;
            process.holds.is_stopping = true;
            process.backend().control(Control::Terminate);
        });
        let _stopping = Hold { processes: self.clone(), names: vec![name.into()], killed: true };
        let deadline = Instant::now() + STOP_TIMEOUT;
        while self.id(name).is_some() && Instant::now() < deadline {
            tokio::time::sleep(Duration::from_millis(20)).await;
            self.notice_exits();
        }
        self.kill(&[name.into()])
    }

    /// Whether the node has crashed so often that it is no longer started again.
    pub(crate) fn has_given_up(&self, name: &str) -> bool {
        self.with(name, |process| process.holds.unasked_ends > MOST_RESTARTS) == Some(true)
    }

    /// As [`Processes::kill`], but their hosts send nothing more until they restart, and lose what they held in memory.
    pub fn cut_power(&self, names: &[String]) -> Hold {
        self.take_down(names, &[Control::Pause, Control::Disconnect])
    }

    fn take_down(&self, names: &[String], first: &[Control]) -> Hold {
        // A crash just before must not pass for our doing.
        self.notice_exits();
        for &control in first {
            self.each(names, |_, process| process.backend().control(control));
        }
        self.each(names, |name, process| {
            process.holds.kills += 1;
            self.note_if_not_killed(name, process.backend().kill());
        });
        Hold { processes: self.clone(), names: names.into(), killed: true }
    }

    /// SIGSTOP. Dropping the hold resumes them.
    pub fn pause(&self, names: &[String]) -> Hold {
        self.each(names, |_, process| {
            process.holds.pauses += 1;
            process.backend().control(Control::Pause);
        });
        Hold { processes: self.clone(), names: names.into(), killed: false }
    }

    /// Until the result is dropped, an exit of the node is no crash. It is started again all the same.
    pub fn allow_exits(&self, name: &str) -> AllowedExits {
        self.notice_exits();
        let before = self.with(name, |process| {
            process.holds.allowances += 1;
            process.tell_follower();
            process.holds.allowed_exits
        });
        AllowedExits { processes: self.clone(), name: name.into(), before: before.unwrap_or(0) }
    }

    /// Says whether a node's files have been changed behind its back. No exit of a damaged node is a crash.
    pub fn mark_damaged(&self, name: &str, is_damaged: bool) {
        self.notice_exits();
        self.with(name, |process| {
            process.holds.exits_before_damage = is_damaged.then_some(process.holds.allowed_exits);
            process.tell_follower();
        });
    }

    /// How often a node has stopped itself since its files were damaged. `None` if they are not.
    pub fn exits_since_damage(&self, name: &str) -> Option<usize> {
        self.notice_exits();
        self.with(name, |Process { holds, .. }| Some(holds.allowed_exits - holds.exits_before_damage?))?
    }

    pub(crate) fn note_failure(&self, name: &str, cause: String) {
        self.0.has_failed.set(true);
        self.0.failures.borrow_mut().push(format!("{name} {cause}"));
    }

    /// A program that has gone missing since the first start has not crashed either.
    fn restart(&self, name: &str, process: &mut Process) {
        process.holds.is_stopping = false;
        if let Err(error) = process.start(&self.log(name)) {
            process.holds.unasked_ends += 1;
            process.holds.resting_until = Some(Instant::now() + REST);
            self.note_failure(name, format!("could not be restarted: {error:#}"));
        }
    }

    fn notice_exits(&self) {
        for (name, process) in self.0.processes.borrow_mut().iter_mut() {
            let remote = process.machine.remote();
            for failure in remote.into_iter().flat_map(Remote::take_failures) {
                self.note_failure(name, format!("was failed by its host: {failure}"));
            }
            match process.backend().exit() {
                None => continue,
                Some(Down::Exited { code, signal, .. }) if process.holds.is_stopping && !shows_bug(code, signal) => {
                    continue;
                }
                Some(Down::Exited { .. }) if process.may_exit() => {
                    process.holds.allowed_exits += 1;
                    process.holds.resting_until = Some(Instant::now() + REST);
                    continue;
                }
                // The loss of the host is reported next.
                Some(Down::Exited { .. })
                    if remote.is_some_and(|remote| remote.connection.is_lost_within(SHUTDOWN)) => {}
                Some(Down::Exited { code: Some(code), cause, .. }) if process.policy.codes.contains(&code) => {
                    if process.back_off() {
                        self.0.intended_exits.borrow_mut().push(Crash { node: name.clone(), cause });
                        continue;
                    }
                    let cause = format!("{cause}; it had exited {} times in a row", process.holds.exits_in_a_row);
                    self.0.crashes.borrow_mut().push(Crash { node: name.clone(), cause });
                }
                Some(Down::Exited { cause, .. }) => {
                    self.0.crashes.borrow_mut().push(Crash { node: name.clone(), cause })
                }
                Some(Down::Harness(cause)) => self.note_failure(name, format!("could not be kept running: {cause}")),
            }
            process.holds.unasked_ends += 1;
        }
    }

    /// The exits since the last call that a [`RestartPolicy`] allowed.
    pub fn intended_exits(&self) -> Vec<Crash> {
        self.0.intended_exits.take()
    }

    /// The harness's own failures since the last call. Each is a sentence that begins with the node's name.
    pub fn failures(&self) -> Vec<String> {
        self.0.failures.take()
    }

    /// Whether the harness has ever failed a node, after which a standstill cannot be blamed on the system.
    pub fn has_failed(&self) -> bool {
        self.0.has_failed.get() || self.lost_host().is_some()
    }

    /// The crashes since the last call. A crashed node is restarted, a few times, so that the
    /// run can go on to show what came of it.
    pub fn crashes(&self) -> Vec<Crash> {
        self.notice_exits();
        for (name, process) in self.0.processes.borrow_mut().iter_mut() {
            if process.is_due_to_restart() {
                self.restart(name, process);
            }
        }
        self.0.crashes.take()
    }
}

/// Keeps nodes down or paused until it is dropped.
#[must_use]
pub struct Hold {
    processes: Processes,
    names: Vec<String>,
    killed: bool,
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.processes.each(&self.names, |name, process| {
            let holds = if self.killed { &mut process.holds.kills } else { &mut process.holds.pauses };
            *holds = holds.saturating_sub(1);
            match (*holds, self.killed) {
                (0, true) => self.processes.restart(name, process),
                (0, false) => process.backend().control(Control::Resume),
                _ => {}
            }
        });
    }
}

/// Lets a node stop itself until it is dropped.
#[must_use]
pub struct AllowedExits {
    processes: Processes,
    name: String,
    before: usize,
}

impl AllowedExits {
    /// How often the node has stopped itself so far.
    pub fn count(&self) -> usize {
        self.processes.notice_exits();
        self.processes.with(&self.name, |process| process.holds.allowed_exits - self.before).unwrap_or(0)
    }
}

impl Drop for AllowedExits {
    fn drop(&mut self) {
        self.processes.notice_exits();
        self.processes.with(&self.name, |process| {
            process.holds.allowances -= 1;
            process.tell_follower();
        });
    }
}
