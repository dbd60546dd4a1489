//! The harness's side of a simulation, in which it runs under the `simulator` together with the nodes.
//!
//! It needs to know that only where it would otherwise do something that the simulator must do in its place.

use super::calls::ClockCall;
use serde::{Deserialize, Serialize};
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

/// The system call that carries a [`Request`]. No kernel has it.
pub(crate) const REQUEST_CALL: i64 = 0x5155;
pub(crate) const LONGEST_REQUEST: usize = 4096;

static IS_SIMULATED: AtomicBool = AtomicBool::new(false);

/// Whether this process is the harness of a simulated run.
pub fn is_simulated() -> bool {
    IS_SIMULATED.load(Ordering::Relaxed)
}

/// A process that a simulation has left stopped for a debugger.
#[derive(Serialize, Deserialize)]
#[non_exhaustive]
pub struct FrozenProcess {
    /// `None` for a client or a command.
    pub node: Option<String>,
    /// Its id outside the simulation.
    pub id: u32,
    /// What `ps` calls it.
    pub name: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// Only shows that there is a simulator.
    Greet,
    /// The caller, and all that it starts, runs on this machine.
    Enter {
        machine: usize,
        name: String,
    },
    /// The caller's filter asks about calls, and this descriptor is to write a byte for each question.
    Listen {
        pipe: i32,
    },
    Clock {
        machine: usize,
        drift_bound: f64,
        call: ClockCall,
    },
    /// The switch is to be sent each [`Crossing`] on this socket, and answers with its [`Fate`].
    Switch {
        socket: i32,
    },
    /// The host with this number forgets its TCP connections.
    CutPower {
        host: u8,
    },
    /// Gives the reason why the run cannot go on exactly, if there is one.
    Obstacle,
}

impl Request {
    /// It allocates nothing, so it may run between fork and exec.
    pub fn send(&self) -> io::Result<usize> {
        self.exchange(&mut [0; LONGEST_REQUEST])
    }

    /// The buffer holds the request, and then any text that answers it.
    fn exchange(&self, buffer: &mut [u8; LONGEST_REQUEST]) -> io::Result<usize> {
        let mut unwritten = &mut buffer[..];
        serde_json::to_writer(&mut unwritten, self)?;
        let length = LONGEST_REQUEST - unwritten.len();
        if !cfg!(all(target_os = "linux", target_arch = "x86_64")) {
            return Err(io::ErrorKind::Unsupported.into());
        }
        // SAFETY: the simulator stays within the buffer, and without one the call fails.
        let answer = unsafe { nix::libc::syscall(REQUEST_CALL as _, buffer.as_mut_ptr(), length) };
        usize::try_from(answer).map_err(|_| io::Error::last_os_error())
    }
}

/// A TCP packet between two hosts, which are given by their numbers.
#[cfg(target_os = "linux")]
pub(crate) struct Crossing {
    pub from: u8,
    pub to: u8,
    pub has_payload: bool,
}

/// How long a packet is held up, or `None` if it is lost.
#[cfg(target_os = "linux")]
pub(crate) struct Fate(pub Option<std::time::Duration>);

#[cfg(target_os = "linux")]
impl Crossing {
    pub const BYTES: usize = 3;

    #[cfg(target_arch = "x86_64")]
    pub fn to_bytes(&self) -> [u8; Crossing::BYTES] {
        [self.from, self.to, self.has_payload.into()]
    }

    pub fn from_bytes([from, to, has_payload]: [u8; Crossing::BYTES]) -> Crossing {
        Crossing { from, to, has_payload: has_payload != 0 }
    }
}

#[cfg(target_os = "linux")]
impl Fate {
    pub const BYTES: usize = size_of::<i64>();

    pub fn to_bytes(&self) -> [u8; Fate::BYTES] {
        self.0.map_or(-1, |delay| delay.as_nanos() as i64).to_ne_bytes()
    }

    #[cfg(target_arch = "x86_64")]
    pub fn from_bytes(bytes: [u8; Fate::BYTES]) -> Fate {
        Fate(i64::from_ne_bytes(bytes).try_into().ok().map(std::time::Duration::from_nanos))
    }
}

/// Call it first in the program that [`Simulation::run`](crate::Simulation::run) starts.
pub fn join_simulation() -> anyhow::Result<()> {
    anyhow::ensure!(Request::Greet.send().is_ok(), "this process was not started by a simulator");
    IS_SIMULATED.store(true, Ordering::Relaxed);
    // We were handed the right to make namespaces, which the nodes must not inherit.
    #[cfg(target_os = "linux")]
    // SAFETY: it takes only numbers.
    unsafe {
        nix::libc::prctl(nix::libc::PR_CAP_AMBIENT, nix::libc::PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0);
    }
    Ok(())
}

/// In a simulated run, the first thing that a program has done which cannot be simulated. Its thread runs no further.
pub fn simulation_obstacle() -> Option<String> {
    let mut buffer = [0; LONGEST_REQUEST];
    let length = is_simulated().then(|| Request::Obstacle.exchange(&mut buffer).ok())??;
    (length > 0).then(|| String::from_utf8_lossy(&buffer[..length]).into_owned())
}
