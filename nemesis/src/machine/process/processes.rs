//! Starts, kills and pauses named processes, and notices when one exits unasked.

use crate::machine::process::child::{Body, Down, Logged, OwnChild, Program};
use crate::machine::process::logs;
use crate::machine::process::tree::CannotRun;
use anyhow::{Context, Result};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

/// Between the attempts of a node that has a good reason not to start.
const REST: Duration = Duration::from_millis(500);
/// A node that has crashed, or that the harness has failed, more often than this stays down.
const MOST_RESTARTS: usize = 3;

struct Process {
    body: Box<dyn Body>,
    /// How many faults are keeping it down, and how many paused.
    kills: usize,
    pauses: usize,
    /// How often it has gone down with no good reason.
    unasked_ends: usize,
    /// How many faults give it a good reason to stop itself, and how often it has with one.
    excuses: usize,
    excused_exits: usize,
    /// It is not started again sooner.
    resting_until: Option<Instant>,
}

/// A process that exited without being asked.
#[derive(Debug)]
pub struct Crash {
    /// Its name.
    pub node: String,
    /// How it ended, and the last line of its log.
    pub cause: String,
}

/// The harness could not start, follow or end a node's processes. That says nothing about the system under test.
#[derive(Debug)]
pub struct HarnessFailure {
    /// The node's name.
    pub node: String,
    /// What went wrong.
    pub cause: String,
}

struct Table {
    logs: PathBuf,
    processes: RefCell<BTreeMap<String, Process>>,
    crashes: RefCell<Vec<Crash>>,
    failures: RefCell<Vec<HarnessFailure>>,
    has_failed: Cell<bool>,
}

/// The processes of one run. None outlives this, nor on Linux this program.
#[derive(Clone)]
pub struct Processes(Rc<Table>);

impl Process {
    fn start(&mut self, log: &Path) -> Result<()> {
        self.body.start(log)?;
        if self.pauses > 0 {
            self.body.pause();
        }
        Ok(())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.body.end();
    }
}

impl Processes {
    /// Each process's output is appended to `<name>.log` in `logs`.
    pub fn new(logs: &Path) -> Result<Processes> {
        fs::create_dir_all(logs).with_context(|| format!("cannot create {}", logs.display()))?;
        Ok(Processes(Rc::new(Table {
            logs: logs.into(),
            processes: RefCell::default(),
            crashes: RefCell::default(),
            failures: RefCell::default(),
            has_failed: Cell::new(false),
        })))
    }

    fn log(&self, name: &str) -> PathBuf {
        self.0.logs.join(format!("{name}.log"))
    }

    /// The last lines that a process wrote.
    pub fn log_tail(&self, name: &str, lines: usize) -> String {
        logs::tail(&self.log(name), lines)
    }

    /// Rotates the folder's logs that have grown past 8 MiB, the clients' too. Call it often, and say whether the run has shown an anomaly.
    #[doc(hidden)]
    pub fn bound_logs(&self, has_anomaly: bool) {
        let files = fs::read_dir(&self.0.logs).into_iter().flatten().flatten().map(|entry| entry.path());
        for log in files.filter(|file| file.extension().is_some_and(|extension| extension == "log")) {
            // A log is no reason to end a run.
            let _ = logs::rotate_if_full(&log, has_anomaly);
        }
    }

    /// Starts a process and keeps it. Faults reach all that it starts, including daemons.
    pub fn start(&self, name: &str, program: Program) -> Result<()> {
        self.keep(name, Box::new(OwnChild::new(program, Logged::Plain)))
    }

    /// As [`Processes::start`], and puts the UTC time in front of each line of its log.
    pub fn start_stamped(&self, name: &str, program: Program) -> Result<()> {
        self.keep(name, Box::new(OwnChild::new(program, Logged::Stamped)))
    }

    /// As [`Processes::start_stamped`], for a program that is placed on `host`, which then loses power with it.
    /// What `supervise` adds to the command applies to the program's own processes, and to none of the harness's.
    #[cfg(target_os = "linux")]
    pub fn start_on(
        &self,
        name: &str,
        host: &crate::Host,
        program: Program,
        supervise: Option<crate::Supervise>,
    ) -> Result<()> {
        self.keep(name, Box::new(OwnChild::on_host(program, host, supervise)))
    }

    /// As [`Processes::start_stamped`], and leaves standard output as the program has set it.
    #[doc(hidden)]
    pub fn start_with_own_output(&self, name: &str, program: Program) -> Result<()> {
        self.keep(name, Box::new(OwnChild::new(program, Logged::StampedErrors)))
    }

    /// Starts a process on another machine, and keeps it likewise.
    #[doc(hidden)]
    pub fn start_elsewhere(&self, name: &str, body: Box<dyn Body>) -> Result<()> {
        self.keep(name, body)
    }

    fn keep(&self, name: &str, body: Box<dyn Body>) -> Result<()> {
        let mut process =
            Process { body, kills: 0, pauses: 0, unasked_ends: 0, excuses: 0, excused_exits: 0, resting_until: None };
        process.start(&self.log(name)).inspect_err(|error| {
            if !error.is::<CannotRun>() {
                self.note_failure(name, format!("could not be started: {error:#}"));
            }
        })?;
        self.0.processes.borrow_mut().insert(name.into(), process);
        Ok(())
    }

    /// Ends a process for good.
    pub fn retire(&self, name: &str) {
        self.notice_exits();
        if let Some(mut process) = self.0.processes.borrow_mut().remove(name) {
            self.end(name, &mut process);
        }
    }

    fn end(&self, name: &str, process: &mut Process) {
        if let Err(error) = process.body.end() {
            self.note_failure(name, format!("could not be killed: {error:#}"));
        }
    }

    /// Ends every process for good.
    pub fn retire_all(&self) {
        self.notice_exits();
        self.0.processes.borrow().values().for_each(|process| process.body.pause());
        self.0.processes.borrow_mut().clear();
    }

    /// The ids of all the node's processes on this machine.
    pub fn ids(&self, name: &str) -> Vec<u32> {
        self.0.processes.borrow().get(name).map(|process| process.body.ids()).unwrap_or_default()
    }

    /// The id of the node's first process, or of its daemon once that has exited. `None` while it is down.
    pub fn id(&self, name: &str) -> Option<u32> {
        self.0.processes.borrow().get(name)?.body.id()
    }

    /// Whether it is neither down nor paused.
    pub fn is_running(&self, name: &str) -> bool {
        self.0.processes.borrow().get(name).is_some_and(|process| process.body.id().is_some() && process.pauses == 0)
    }

    fn each(&self, names: &[String], mut act: impl FnMut(&str, &mut Process)) {
        for (name, process) in self.0.processes.borrow_mut().iter_mut().filter(|(name, _)| names.contains(name)) {
            act(name, process);
        }
    }

    /// SIGKILL. All are stopped first, so that none sees another die. Dropping the hold restarts them.
    pub fn kill(&self, names: &[String]) -> Hold {
        self.take_down(names, |_| {})
    }

    /// As [`Processes::kill`], but their hosts send nothing more until they restart, and lose what they held in memory.
    pub fn cut_power(&self, names: &[String]) -> Hold {
        self.take_down(names, |body| body.cut_power())
    }

    fn take_down(&self, names: &[String], once_stopped: impl Fn(&dyn Body)) -> Hold {
        // A crash just before must not pass for our doing.
        self.notice_exits();
        self.each(names, |_, process| process.body.pause());
        self.each(names, |_, process| once_stopped(&*process.body));
        self.each(names, |name, process| {
            process.kills += 1;
            self.end(name, process);
        });
        Hold { processes: self.clone(), names: names.into(), killed: true }
    }

    /// SIGSTOP. Dropping the hold resumes them.
    pub fn pause(&self, names: &[String]) -> Hold {
        self.each(names, |_, process| {
            process.pauses += 1;
            process.body.pause();
        });
        Hold { processes: self.clone(), names: names.into(), killed: false }
    }

    /// Until the excuse is dropped, an exit is no crash. The process is started again all the same.
    pub fn excuse(&self, name: &str) -> Excuse {
        self.notice_exits();
        let mut exits_before = 0;
        self.each(&[name.into()], |_, process| {
            process.excuses += 1;
            exits_before = process.excused_exits;
        });
        Excuse { processes: self.clone(), name: name.into(), exits_before }
    }

    fn note_failure(&self, name: &str, cause: String) {
        self.0.has_failed.set(true);
        self.0.failures.borrow_mut().push(HarnessFailure { node: name.into(), cause });
    }

    /// A program that has gone missing since the first start has not crashed either.
    fn restart(&self, name: &str, process: &mut Process) {
        if let Err(error) = process.start(&self.log(name)) {
            process.unasked_ends += 1;
            process.resting_until = Some(Instant::now() + REST);
            self.note_failure(name, format!("could not be restarted: {error:#}"));
        }
    }

    fn notice_exits(&self) {
        for (name, process) in self.0.processes.borrow_mut().iter_mut() {
            let Some(down) = process.body.exit(&self.log(name)) else { continue };
            match process.body.end().map_or_else(Down::Harness, |()| down) {
                Down::Exited(_) if process.excuses > 0 => {
                    process.excused_exits += 1;
                    process.resting_until = Some(Instant::now() + REST);
                    continue;
                }
                Down::Exited(cause) => self.0.crashes.borrow_mut().push(Crash { node: name.clone(), cause }),
                Down::Harness(error) => self.note_failure(name, format!("could not be kept running: {error:#}")),
            }
            process.unasked_ends += 1;
        }
    }

    /// The harness's own failures since the last call. Each cause is a clause that can follow the node's name.
    pub fn failures(&self) -> Vec<HarnessFailure> {
        self.0.failures.take()
    }

    /// Whether the harness has ever failed a node, after which a standstill cannot be blamed on the system.
    pub fn has_failed(&self) -> bool {
        self.0.has_failed.get()
    }

    /// The crashes since the last call, with nothing restarted.
    #[doc(hidden)]
    pub fn exits(&self) -> Vec<Crash> {
        self.notice_exits();
        self.0.crashes.take()
    }

    /// The crashes since the last call. A crashed process is restarted, a few times, so that the
    /// run can go on to show what came of it.
    pub fn crashes(&self) -> Vec<Crash> {
        self.notice_exits();
        for (name, process) in self.0.processes.borrow_mut().iter_mut() {
            let has_rested = process.resting_until.is_none_or(|until| until < Instant::now());
            if process.body.id().is_none() && process.kills == 0 && process.unasked_ends <= MOST_RESTARTS && has_rested
            {
                self.restart(name, process);
            }
        }
        self.0.crashes.take()
    }
}

/// Keeps processes down or paused until it is dropped.
#[must_use]
pub struct Hold {
    processes: Processes,
    names: Vec<String>,
    killed: bool,
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.processes.each(&self.names, |name, process| {
            let holds = if self.killed { &mut process.kills } else { &mut process.pauses };
            *holds = holds.saturating_sub(1);
            match (*holds, self.killed) {
                (0, true) => self.processes.restart(name, process),
                (0, false) => process.body.resume(),
                _ => {}
            }
        });
    }
}

/// Lets a process stop itself until it is dropped.
#[must_use]
pub struct Excuse {
    processes: Processes,
    name: String,
    exits_before: usize,
}

impl Excuse {
    /// How often it has done so.
    pub fn exits(&self) -> usize {
        self.processes.notice_exits();
        self.processes
            .0
            .processes
            .borrow()
            .get(&self.name)
            .map_or(0, |process| process.excused_exits - self.exits_before)
    }
}

impl Drop for Excuse {
    fn drop(&mut self) {
        self.processes.notice_exits();
        self.processes.each(std::slice::from_ref(&self.name), |_, process| process.excuses -= 1);
    }
}
