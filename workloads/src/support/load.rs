//! The machine that a run shares with everything else: how busy it is, and how many files may be open.

use super::throttling::CpuTime;
use anyhow::{Result, ensure};
use checker::events::MachineLoad;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::{SysconfVar, sysconf};
use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(100);
/// Some programs close every possible descriptor when they start, so the limit is not raised further.
const AMPLE_FILES: u64 = 65_536;

/// Sums since the start of the run.
#[derive(Clone, Copy, Default)]
pub struct Reading {
    seconds: f64,
    thread_seconds: f64,
    stalled_seconds: f64,
    cpu: CpuTime,
}

#[derive(Clone, Default)]
pub struct Gauge(Rc<Cell<Reading>>);

/// On Linux, the other threads that are running or waiting to. The load average lags by a minute.
fn runnable_threads() -> Option<f64> {
    let loadavg = std::fs::read_to_string("/proc/loadavg").ok()?;
    let (runnable, _) = loadavg.split(' ').nth(3)?.split_once('/')?;
    Some(runnable.parse::<f64>().ok()? - 1.0)
}

impl Gauge {
    /// Waits a moment, and takes a sample.
    pub async fn tick(&self) {
        let began = Instant::now();
        tokio::time::sleep(TICK).await;
        let waited = began.elapsed();
        let mut reading = self.0.get();
        reading.seconds += waited.as_secs_f64();
        reading.thread_seconds += runnable_threads().unwrap_or(0.0) * waited.as_secs_f64();
        reading.stalled_seconds += waited.saturating_sub(TICK).as_secs_f64();
        self.0.set(reading);
    }

    pub fn reading(&self) -> Reading {
        Reading { cpu: CpuTime::of_this_process(), ..self.0.get() }
    }

    pub fn since(&self, earlier: Reading) -> MachineLoad {
        let now = self.reading();
        let seconds = (now.seconds - earlier.seconds).max(TICK.as_secs_f64());
        MachineLoad {
            load: (now.thread_seconds - earlier.thread_seconds) / seconds,
            // The count of threads is the whole machine's, also inside a container, so this must be too.
            cores: sysconf(SysconfVar::_NPROCESSORS_ONLN).ok().flatten().unwrap_or(1) as usize,
            stalled: (now.stalled_seconds - earlier.stalled_seconds) / seconds,
            throttled: now.cpu.throttled_share(earlier.cpu, seconds),
        }
    }
}

/// Raises the limit on open files, for the nodes too, or refuses if it cannot go high enough.
pub fn make_room_for(clients: usize, files_per_client: usize) -> Result<()> {
    let needed = (128 + clients * files_per_client) as u64;
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    ensure!(
        hard >= needed,
        "{clients} clients need {needed} open files, and the hard limit is {hard}; raise it with `ulimit -n`, or lower --concurrency"
    );
    // macOS refuses more than a limit of its own, whatever the hard one says.
    let raise = |to: u64| setrlimit(Resource::RLIMIT_NOFILE, soft.max(to), hard);
    Ok(raise(hard.min(AMPLE_FILES)).or_else(|_| raise(needed))?)
}
