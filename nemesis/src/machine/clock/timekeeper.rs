//! What a node's clocks show now, and whether all of the node can be trusted to see that.

use super::line::{self, CLOCKS, Kind, Line};
use super::page::Page;
use super::process;
use super::vdso::Vdso;
use crate::machine::procfs;
use crate::machine::requirement::{Requirement, Unmet};
use anyhow::{Context, Result, anyhow};
use nix::errno::Errno;
use nix::libc::clockid_t;
use nix::unistd::Pid;
use std::io;
use std::sync::{Mutex, MutexGuard, OnceLock};

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no holder panics")
}

/// Each clock's line, by its id.
pub(super) type Lines = [Line; CLOCKS];

struct Miss {
    what: String,
    /// Set if the kernel refused to let the process be traced.
    refusal: Option<Unmet>,
}

pub(super) struct Timekeeper {
    pub page: Page,
    pub vdso: Vdso,
    /// How far the rate of the monotonic clocks may be from 1.
    pub drift_bound: f64,
    lines: Mutex<Lines>,
    /// The first thing that a process of the node did that could not be given the node's time.
    miss: OnceLock<Miss>,
}

impl Timekeeper {
    pub fn new(drift_bound: f64) -> Result<Timekeeper> {
        let vdso = Vdso::new().context("clock faults cannot use this kernel's vDSO")?;
        Ok(Timekeeper { page: Page::new()?, vdso, drift_bound, lines: Mutex::default(), miss: OnceLock::new() })
    }

    /// Whether this clock can ever differ from the machine's.
    pub fn moves(&self, clock: clockid_t) -> bool {
        line::kind(clock).is_some_and(|kind| kind == Kind::Wall || self.drift_bound > 0.0)
    }

    pub fn moving_clocks(&self) -> impl Iterator<Item = clockid_t> {
        (0..CLOCKS as clockid_t).filter(|&clock| self.moves(clock))
    }

    /// The clock must be one that [moves](Timekeeper::moves), here and in `read`.
    pub fn line(&self, clock: clockid_t) -> Line {
        lock(&self.lines)[clock as usize]
    }

    /// The node's time, for one of its processes.
    pub fn read(&self, clock: clockid_t) -> i64 {
        let lines = lock(&self.lines);
        self.page.note_reading(clock, lines[clock as usize]);
        lines[clock as usize].at(line::true_time(clock))
    }

    /// Replaces each line of one kind by what `change` makes of it and of the true time. `meanwhile` gets the old
    /// lines and the new, and to the node's processes it happens at the same instant as the change.
    pub fn change(&self, kind: Kind, change: impl Fn(Line, i64) -> Line, meanwhile: impl FnOnce(&Lines, &Lines)) {
        let mut lines = lock(&self.lines);
        self.page.publish(|| {
            let old = *lines;
            // A clock's base has a lower id, so its line has been changed already.
            for clock in self.moving_clocks().filter(|&clock| line::kind(clock) == Some(kind)) {
                let (id, base) = (clock as usize, line::base(clock) as usize);
                lines[id] = if id == base { change(old[id], line::true_time(clock)) } else { lines[base] };
            }
            meanwhile(&old, &lines);
            *lines
        });
    }

    /// Whether the thread is one of the node's.
    pub fn is_clock_of(&self, thread: Pid) -> bool {
        procfs::read(thread, "maps").is_ok_and(|maps| self.page.is_in(&maps))
    }

    /// Records that a thread was left with the machine's time in what it was `doing`, unless it has merely ended.
    pub fn note_miss(&self, thread: Pid, doing: &str, error: &io::Error) {
        if !process::has_ended(error) {
            let name = procfs::read(thread, "comm").unwrap_or("a process".into());
            let what = format!("{} could not be followed as it {doing}", name.trim());
            self.miss.get_or_init(|| match error.raw_os_error().map(Errno::from_raw) {
                Some(errno @ (Errno::EPERM | Errno::ENOSYS)) => {
                    Miss { what, refusal: Some(Requirement::Ptrace.unmet(errno)) }
                }
                _ => Miss { what: format!("{what}: {error}"), refusal: None },
            });
        }
    }

    pub fn check_misses(&self) -> Result<()> {
        let Some(Miss { what, refusal }) = self.miss.get() else { return Ok(()) };
        Err(refusal.clone().map_or_else(|| anyhow!("{what}"), |refusal| anyhow!(refusal).context(what.clone())))
    }
}
