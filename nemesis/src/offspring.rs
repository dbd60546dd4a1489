//! A process's descendants. A signal to its group would miss those that have left it, as each of Postgres's does.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::fs;
use std::time::{Duration, Instant};

/// A killed process can be held up in the kernel, as by a sync.
const DYING: Duration = Duration::from_secs(2);

struct Status {
    id: Pid,
    parent: Pid,
    group: Pid,
    has_ended: bool,
}

fn status(id: Pid) -> Option<Status> {
    let line = fs::read(format!("/proc/{id}/stat")).ok()?;
    // The program's name is in brackets, and may hold anything.
    let after_name = line.rsplit(|&byte| byte == b')').next()?;
    let mut fields = str::from_utf8(after_name).ok()?.split_whitespace();
    let has_ended = matches!(fields.next()?, "Z" | "X");
    let mut next_id = || fields.next()?.parse().ok().map(Pid::from_raw);
    Some(Status { id, parent: next_id()?, group: next_id()?, has_ended })
}

/// In a container `/proc` can be that of another namespace, whose ids would mean other processes here.
pub(crate) fn proc_is_ours() -> bool {
    fs::read_link("/proc/self").is_ok_and(|own| own.as_os_str() == &*Pid::this().to_string())
}

fn all_processes() -> Vec<Status> {
    let is_ours = proc_is_ours();
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten().filter(|_| is_ours);
    entries.filter_map(|entry| status(Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))).collect()
}

/// The processes in the leader's group, and their descendants.
fn family(leader: Pid) -> Vec<Status> {
    let (mut family, mut others): (Vec<_>, Vec<_>) =
        all_processes().into_iter().partition(|process| process.group == leader);
    let mut done = 0;
    while let Some(parent) = family.get(done).map(|process| process.id) {
        family.extend(others.extract_if(.., |process| process.parent == parent));
        done += 1;
    }
    family
}

pub(crate) struct Offspring(Vec<Pid>);

impl Offspring {
    /// `leader` leads its group, and should be stopped, so that it starts no more and reaps none.
    pub fn of(leader: Pid) -> Offspring {
        Offspring(family(leader).iter().filter(|process| process.id != leader).map(|process| process.id).collect())
    }

    pub fn signal(&self, signal: Signal) {
        self.0.iter().for_each(|&id| _ = kill(id, signal));
    }

    /// So that a restart does not find them still holding its files.
    pub fn wait_until_ended(&self) {
        let deadline = Instant::now() + DYING;
        while self.0.iter().any(|&id| status(id).is_some_and(|status| !status.has_ended)) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}
