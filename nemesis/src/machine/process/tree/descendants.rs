//! Lists a process's descendants from `/proc`. Without a `/proc`, as on macOS, there seem to be none.

use crate::machine::procfs::{self, numbers_in};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

/// Bounds the work of signalling a tree that keeps forking.
const MOST_PASSES: usize = 100;

/// A process's number in `/proc`. In a container that refuses the sandbox a `/proc` of its own, the numbers there
/// are those of the outer pid namespace, and so differ from our ids.
type Entry = i32;

pub(super) struct Process {
    pub id: Pid,
    pub entry: Entry,
    /// The child of the root that it descends from, which may be itself.
    pub branch: Pid,
    pub is_stopped: bool,
    /// The processor time that it has used, in clock ticks.
    pub ticks: u64,
}

/// The fields of `stat` from the third on. The second is the program's name, which may hold anything.
fn stat(entry: Entry) -> Option<Vec<String>> {
    let line = procfs::read(entry, "stat").ok()?;
    Some(line.rsplit(')').next()?.split_whitespace().map(String::from).collect())
}

/// A field by its number in proc_pid_stat(5).
fn field(stat: &[String], number: usize) -> Option<u64> {
    stat.get(number - 3)?.parse().ok()
}

/// A process's id in each pid namespace, from that of `/proc` inwards.
fn nested_ids(entry: Entry) -> Option<Vec<i32>> {
    procfs::field(&procfs::read(entry, "status").ok()?, "NSpid:")?
        .split_whitespace()
        .map(|id| id.parse().ok())
        .collect()
}

struct Table {
    own_entry: Entry,
    /// How many pid namespaces ours is below that of `/proc`.
    depth: usize,
    /// Each process's children, on a kernel that does not list them itself.
    children: Option<HashMap<Entry, Vec<Entry>>>,
}

impl Table {
    fn read() -> Option<Table> {
        static LISTS_CHILDREN: LazyLock<bool> = LazyLock::new(|| Path::new("/proc/thread-self/children").exists());
        let own_entry = fs::read_link("/proc/self").ok()?.to_str()?.parse().ok()?;
        let children = (!*LISTS_CHILDREN).then(|| {
            let mut children = HashMap::<Entry, Vec<Entry>>::new();
            for entry in numbers_in("/proc").unwrap_or_default() {
                if let Some(parent) = stat(entry).and_then(|stat| field(&stat, 4)) {
                    children.entry(parent as Entry).or_default().push(entry);
                }
            }
            children
        });
        Some(Table { own_entry, depth: nested_ids(own_entry).map_or(0, |ids| ids.len().saturating_sub(1)), children })
    }

    fn id(&self, entry: Entry) -> Option<Pid> {
        Some(Pid::from_raw(if self.depth == 0 { entry } else { *nested_ids(entry)?.get(self.depth)? }))
    }

    /// `id` is this process or one of its children.
    fn entry(&self, id: Pid) -> Option<Entry> {
        if self.depth == 0 {
            return Some(id.as_raw());
        }
        [self.own_entry].into_iter().chain(self.children(self.own_entry)).find(|&entry| self.id(entry) == Some(id))
    }

    fn children(&self, parent: Entry) -> Vec<Entry> {
        if let Some(children) = &self.children {
            return children.get(&parent).cloned().unwrap_or_default();
        }
        let threads = numbers_in(&format!("/proc/{parent}/task")).unwrap_or_default();
        let lists = threads.iter().flat_map(|thread| procfs::read(parent, &format!("task/{thread}/children")));
        lists.collect::<Vec<_>>().join(" ").split_whitespace().filter_map(|entry| entry.parse().ok()).collect()
    }

    /// `None` if it has ended. A process whose first thread has ended shows as a zombie while its others run.
    fn process(&self, entry: Entry, branch: Option<Pid>) -> Option<Process> {
        let (stat, id) = (stat(entry)?, self.id(entry)?);
        let state = stat.first()?.as_str();
        let has_ended = matches!(state, "Z" | "X") && field(&stat, 20)? <= 1;
        let ticks = field(&stat, 14)? + field(&stat, 15)?;
        let is_stopped = matches!(state, "T" | "t");
        (!has_ended).then_some(Process { id, entry, branch: branch.unwrap_or(id), is_stopped, ticks })
    }
}

/// The children of this process, oldest first.
pub(super) fn own_children() -> Vec<Pid> {
    let Some(table) = Table::read() else { return Vec::new() };
    table.children(table.own_entry).into_iter().filter_map(|entry| table.id(entry)).collect()
}

/// The live descendants of this process or of one of its children. Parents come before their children.
pub(super) fn descendants(root: Pid) -> Vec<Process> {
    let Some(table) = Table::read() else { return Vec::new() };
    let children = |parent, branch| -> Vec<Process> {
        table.children(parent).into_iter().filter_map(|entry| table.process(entry, branch)).collect()
    };
    let mut found = table.entry(root).map(|root| children(root, None)).unwrap_or_default();
    let mut done = 0;
    while let Some(&Process { entry, branch, .. }) = found.get(done) {
        found.extend(children(entry, Some(branch)));
        done += 1;
    }
    found
}

/// Signals each descendant once. Some may fork or be adopted meanwhile, so it looks again until it finds no new one.
pub(super) fn signal_descendants(root: Pid, signal: Signal) {
    let mut signalled = HashSet::new();
    for _ in 0..MOST_PASSES {
        let before = signalled.len();
        for process in descendants(root).into_iter().filter(|process| signalled.insert(process.id)) {
            let _ = kill(process.id, signal);
        }
        if signalled.len() == before {
            return;
        }
    }
}
