//! A simulation as its caller sees it, on any platform.

use super::requirement::Unmet;
use anyhow::Result;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::{Duration, SystemTime};

/// Runs this program again, with all that it starts, one thread at a time on a virtual clock. What they do is then a
/// function of the seed, their files and their environment.
#[non_exhaustive]
pub struct Simulation {
    /// It decides the order of the threads, and every random byte.
    pub seed: u64,
    /// The simulated programs see this as [`Simulation::FOLDER`].
    pub folder: PathBuf,
    /// The arguments of the first process, which must call [`join_simulation`](crate::join_simulation).
    pub args: Vec<OsString>,
    /// At this virtual time the programs are stopped for good, until a signal ends the simulation.
    pub freeze_at: Option<Duration>,
}

impl Simulation {
    /// Where the simulated programs see the caller's folder. Its true path would differ from run to run.
    pub const FOLDER: &str = "/shardquake/run";
    /// A place in memory for their files, whose inode numbers and order are the same in every run. What is there at
    /// the end is copied to `data` in the caller's folder.
    pub const DATA: &str = "/shardquake/data";
    /// The file in the caller's folder that gets the running hash.
    pub const TRACE: &str = "simulation.log";
    /// The file in the caller's folder that lists each [`FrozenProcess`](crate::FrozenProcess), once they are frozen.
    pub const FROZEN: &str = "frozen.json";
    /// The time of day at which every simulation starts, in seconds since 1970. It is 2030-01-01T00:00:00Z.
    pub(crate) const START_SECONDS: u64 = 1_893_456_000;

    /// One with nothing else set.
    pub fn new(seed: u64, folder: PathBuf, args: Vec<OsString>) -> Simulation {
        Simulation { seed, folder, args, freeze_at: None }
    }

    /// The time of day at which every simulation starts.
    pub fn start_time() -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(Simulation::START_SECONDS)
    }

    /// Whether this kernel and this processor allow one.
    pub fn check_support() -> Result<(), Unmet> {
        use std::env::consts::{ARCH, OS};
        if (OS, ARCH) == ("linux", "x86_64") {
            return Ok(());
        }
        let reason = anyhow::anyhow!("--simulate needs Linux on x86-64, and this is {OS} on {ARCH}");
        Err(super::requirement::Requirement::Ptrace.unmet(reason))
    }

    /// Gives how the first process has ended. The calling process must have one thread, and is good for nothing
    /// afterwards but to exit. SIGINT and SIGTERM are passed on to the first process.
    pub fn run(self) -> Result<ExitStatus> {
        Simulation::check_support()?;
        #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
        return super::simulator::run(super::simulator::Orders {
            seed: self.seed,
            folder: &self.folder,
            args: &self.args,
            seen_folder: Simulation::FOLDER.as_ref(),
            data: Simulation::DATA.as_ref(),
            trace: Simulation::TRACE,
            start_seconds: Simulation::START_SECONDS,
            freeze_at: self.freeze_at,
            frozen: Simulation::FROZEN,
        });
        #[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
        unreachable!("no other platform is supported")
    }
}
