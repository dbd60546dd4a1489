//! Decides whether the end of one process is the end of its tree's service.
//!
//! That is plain if the first process fails, or if the last one ends. In between, the subreaper adopts daemons and
//! mere background jobs alike. A daemon is told from a job by its endpoints: the sockets on which it waits for
//! clients, or the pipe of its standard input, which is how a Maelstrom program is reached.

use super::descendants::{Process, descendants, own_children};
use super::sockets::{Endpoint, listening_sockets};
use crate::machine::procfs;
use nix::libc;
use nix::unistd::Pid;
use std::collections::HashMap;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

pub(super) const SAMPLE_PERIOD: Duration = Duration::from_millis(100);
/// For how many samples nothing may happen after a daemon has stopped, before nothing is taken to replace it.
const QUIET_SAMPLES: u32 = 30;
/// Listing the kernel's sockets is slow. A job that is older than this many samples is looked at less often.
const YOUNG_SAMPLES: u64 = 50;
const SAMPLES_BETWEEN_LOOKS: u64 = 10;

/// A count of samples.
type Time = u64;

struct Adopted {
    since: Time,
    /// When the newest of its endpoints was first seen, if it has any.
    serves_since: Option<Time>,
}

/// An end that is the service's, unless another process has an endpoint or opens one. Start-up scripts often run a daemon
/// for a while, stop it, and then start the real server.
struct Vacancy {
    status: ExitStatus,
    quiet_samples: u32,
    /// The processes that serve nothing, with their processor time, at the last sample.
    activity: HashMap<Pid, u64>,
}

#[derive(Default)]
pub(super) struct Daemons {
    /// `None` once it has exited.
    first: Option<Pid>,
    /// When the first process was seen to have an endpoint of its own.
    first_serves_since: Option<Time>,
    input: Option<Endpoint>,
    now: Time,
    adopted: HashMap<Pid, Adopted>,
    /// The tree's endpoints, with when each was first seen.
    endpoints: HashMap<Endpoint, Time>,
    vacancy: Option<Vacancy>,
}

impl Daemons {
    /// `input` is the tree's standard input, if that is a pipe.
    pub fn new(first: Pid, input: Option<Endpoint>) -> Daemons {
        Daemons { first: Some(first), input, ..Daemons::default() }
    }

    /// Takes the end of a child of the subreaper, and says whether that ends the service at once.
    pub fn is_fatal(&mut self, id: Pid, status: ExitStatus) -> bool {
        if self.first.take_if(|first| *first == id).is_some() {
            if self.first_serves_since.take().is_some() {
                self.note_vacancy(status);
            }
            return !status.success();
        }
        let Some(Adopted { since, serves_since: Some(serves_since) }) = self.adopted.remove(&id) else {
            // This may have been a daemon that failed before it could serve.
            if self.first.is_none() && !status.success() {
                self.note_vacancy(status);
            }
            return false;
        };
        self.note_vacancy(status);
        // A server's background job inherits its endpoints, and may fail without harm.
        let is_elder = |other: &Adopted| other.since < since && other.serves_since == Some(serves_since);
        let is_job = self.first_serves_since == Some(serves_since) || self.adopted.values().any(is_elder);
        !is_job && !was_shut_down(status)
    }

    fn note_vacancy(&mut self, status: ExitStatus) {
        self.vacancy.get_or_insert(Vacancy { status, quiet_samples: 0, activity: HashMap::new() });
    }

    /// The process that stands for the tree once the first has exited: the newest to serve, or else the oldest.
    pub fn main(&self) -> Option<Pid> {
        if self.first.is_some() {
            return None;
        }
        let serves_since = |id: &Pid| self.adopted.get(id).and_then(|adopted| adopted.serves_since);
        own_children().into_iter().rev().max_by_key(serves_since)
    }

    /// Call it once in each [`SAMPLE_PERIOD`]. It gives the status with which the service has ended, if it has.
    pub fn sample(&mut self) -> Option<ExitStatus> {
        self.now += 1;
        let now = self.now;
        for id in own_children().into_iter().filter(|&id| Some(id) != self.first) {
            self.adopted.entry(id).or_insert(Adopted { since: now, serves_since: None });
        }
        let is_due = |since: Time, serves_since: Option<Time>| {
            serves_since.is_none() && (now - since < YOUNG_SAMPLES || now.is_multiple_of(SAMPLES_BETWEEN_LOOKS))
        };
        // The first process is looked at only while it is young or has company, so that a lone one costs nothing.
        let is_first_due = self.first.is_some() && (now < YOUNG_SAMPLES || !self.adopted.is_empty());
        let is_any_due = (is_first_due && is_due(0, self.first_serves_since))
            || self.adopted.values().any(|adopted| is_due(adopted.since, adopted.serves_since));
        if self.vacancy.is_none() && !is_any_due {
            return None;
        }
        let others = self.find_endpoints();
        self.vacancy.take_if(|_| !self.endpoints.is_empty());
        let vacancy = self.vacancy.as_mut()?;
        let activity: HashMap<Pid, u64> = others.iter().map(|process| (process.id, process.ticks)).collect();
        let is_quiet = activity == vacancy.activity && !others.iter().any(|process| process.is_stopped);
        vacancy.quiet_samples = if is_quiet { vacancy.quiet_samples + 1 } else { 0 };
        vacancy.activity = activity;
        (vacancy.quiet_samples >= QUIET_SAMPLES).then_some(vacancy.status)
    }

    /// Brings the endpoints up to date, and gives the processes that have none.
    fn find_endpoints(&mut self) -> Vec<Process> {
        let mut listening = listening_sockets();
        listening.extend(self.input.clone());
        let known = std::mem::take(&mut self.endpoints);
        let mut processes = descendants(Pid::this());
        processes.retain(|process| {
            let open = procfs::open_files(process.entry).into_iter().flatten().map(|(_, file)| file);
            let mut newest = None;
            for endpoint in open.filter(|file| listening.contains(file)) {
                let since = known.get(&endpoint).copied().unwrap_or(self.now);
                newest = newest.max(Some(since));
                self.endpoints.insert(endpoint, since);
            }
            if self.first == Some(process.id) {
                self.first_serves_since = self.first_serves_since.max(newest);
            } else if let Some(adopted) = self.adopted.get_mut(&process.branch) {
                adopted.serves_since = adopted.serves_since.max(newest);
            }
            newest.is_none()
        });
        processes
    }
}

/// Whether it exited as a server does that is told to. The JVM and shells exit with 128 plus the signal.
fn was_shut_down(status: ExitStatus) -> bool {
    let signal = status.signal().or(status.code().map(|code| code - 128));
    status.success() || matches!(signal, Some(libc::SIGTERM | libc::SIGINT))
}
