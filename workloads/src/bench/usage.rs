//! The processor time and memory that the nodes use, and what the machine has, from Linux's `/proc`.

use crate::{Cluster, Site};
use nix::unistd::{SysconfVar, sysconf};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The fields of `stat`, as proc(5) numbers them.
const USER_TICKS: usize = 14;
const SYSTEM_TICKS: usize = 15;
const RESIDENT_PAGES: usize = 24;

fn stat<const N: usize>(process: &Path, fields: [usize; N]) -> Option<[u64; N]> {
    let text = std::fs::read_to_string(process.join("stat")).ok()?;
    // The second field is a name in brackets, which may hold anything.
    let from_third: Vec<&str> = text.rsplit_once(')')?.1.split_whitespace().collect();
    fields.iter().map(|field| from_third.get(field - 3)?.parse().ok()).collect::<Option<Vec<u64>>>()?.try_into().ok()
}

fn cpu(process: &Path) -> Option<Duration> {
    let ticks: u64 = stat(process, [USER_TICKS, SYSTEM_TICKS])?.iter().sum();
    Some(Duration::from_secs_f64(ticks as f64 / sysconf(SysconfVar::CLK_TCK).ok()?? as f64))
}

/// The processor, the memory and the operating system, in words.
pub fn machine() -> String {
    let field = |file: &str, name: &str| {
        let text = std::fs::read_to_string(file).ok()?;
        text.lines().find_map(|line| Some(line.strip_prefix(name)?.split_once(':')?.1.trim().to_owned()))
    };
    let kibibytes = field("/proc/meminfo", "MemTotal").and_then(|total| total.strip_suffix(" kB")?.parse::<f64>().ok());
    let memory = kibibytes.map(|total| format!("{:.1} GiB of memory", total / f64::from(1 << 20)));
    let system = format!("{} on {}", std::env::consts::OS, std::env::consts::ARCH);
    [field("/proc/cpuinfo", "model name"), memory, Some(system)].into_iter().flatten().collect::<Vec<_>>().join(", ")
}

pub struct Usage {
    /// The nodes' processes, with their children.
    nodes: Vec<PathBuf>,
    /// This process, and those of its clients.
    harness: Vec<PathBuf>,
}

impl Usage {
    pub fn of(site: &Site, cluster: &dyn Cluster, client_ids: &[u32]) -> Option<Usage> {
        let ids = cluster.nodes().into_iter().flat_map(|node| site.processes.ids(&node.name));
        let nodes: Vec<PathBuf> = ids.map(|id| format!("/proc/{id}").into()).collect();
        let harness = client_ids.iter().map(|id| format!("/proc/{id}").into()).chain(["/proc/self".into()]).collect();
        (!nodes.is_empty()).then_some(Usage { nodes, harness })
    }

    /// The processor time used so far by all the nodes, and by the harness.
    pub fn cpu(&self) -> Option<(Duration, Duration)> {
        let sum = |processes: &[PathBuf]| processes.iter().map(|process| cpu(process)).sum::<Option<Duration>>();
        sum(&self.nodes).zip(sum(&self.harness))
    }

    /// The resident memory of the largest process of a node, in bytes.
    pub fn largest_node(&self) -> Option<u64> {
        let [pages] = self.nodes.iter().filter_map(|process| stat(process, [RESIDENT_PAGES])).max()?;
        Some(pages * sysconf(SysconfVar::PAGE_SIZE).ok()?? as u64)
    }
}
