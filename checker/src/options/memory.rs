//! How much memory the process holds, and how much more the system would let it have. It is read from
//! Linux's `/proc` and `/sys`, and is unknown where those are missing.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// Allowed for code, stacks and the allocator's own tables, none of which need be resident.
const OTHER_MAPPINGS: usize = 256 << 20;
/// The first version of cgroups writes a number near 2^63 for no limit.
const NO_LIMIT: usize = 1 << (usize::BITS - 2);

/// The limits of `ulimit -v` and `-d` that are set, each with the line of the process's status that it bounds.
static ULIMITS: LazyLock<Vec<(usize, &str)>> = LazyLock::new(|| {
    let limits = read("/proc/self/limits");
    let all = [("Max address space", "VmSize:"), ("Max data size", "VmData:")];
    all.into_iter().filter_map(|(name, bounded)| Some((field(&limits, name)?, bounded))).collect()
});

static CGROUPS: LazyLock<Vec<Cgroup>> =
    LazyLock::new(|| Cgroup::all(&read("/proc/self/cgroup"), Path::new("/sys/fs/cgroup")));

/// The memory of this process at one moment, in bytes.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct MemoryUse {
    /// The memory that the process holds.
    pub resident: usize,
    /// How much more fits in its cgroups before the kernel kills a process. `None` if they set no limit.
    pub spare_in_cgroup: Option<usize>,
    /// How much more it may map under `ulimit`. `None` if that sets no limit.
    pub unmapped: Option<usize>,
}

impl MemoryUse {
    /// Measures the process. Returns `None` where the system does not say.
    pub fn now() -> Option<MemoryUse> {
        let status = read("/proc/self/status");
        let bytes = |name| Some(field(&status, name)?.saturating_mul(1024));
        Some(MemoryUse {
            resident: bytes("VmRSS:")?,
            unmapped: ULIMITS.iter().filter_map(|&(limit, bounded)| Some(limit.saturating_sub(bytes(bounded)?))).min(),
            spare_in_cgroup: CGROUPS.iter().map(Cgroup::spare).min(),
        })
    }

    /// How much more it can take, under its cgroups and its limit on address space, and on this machine.
    pub(crate) fn spare(&self) -> usize {
        // An allocator maps up to gigabytes ahead of need, so what is mapped can far overstate what is in use.
        let in_use = (self.resident / 2).saturating_mul(3).saturating_add(OTHER_MAPPINGS);
        let address_space = ULIMITS.iter().map(|(limit, _)| limit.saturating_sub(in_use)).min().max(self.unmapped);
        let machine = field(&read("/proc/meminfo"), "MemAvailable:").map(|kibibytes| kibibytes.saturating_mul(1024));
        [self.spare_in_cgroup, address_space, machine].into_iter().flatten().min().unwrap_or(usize::MAX)
    }
}

/// A cgroup that limits memory.
struct Cgroup {
    limit: usize,
    statistics: PathBuf,
    /// The statistics of what the kernel cannot reclaim. The page cache, which a long history fills, is not among them.
    held: [&'static str; 2],
}

impl Cgroup {
    /// The process's own and their ancestors. In a container, only the root of the mount may exist of those.
    fn all(memberships: &str, mount: &Path) -> Vec<Cgroup> {
        let mut all = Vec::new();
        for membership in memberships.lines() {
            let (root, limit_file, held, path) = match membership.splitn(3, ':').collect::<Vec<_>>()[..] {
                [_, "", path] => (mount.to_owned(), "memory.max", ["anon ", "shmem "], path),
                [_, controllers, path] if controllers.split(',').any(|name| name == "memory") => {
                    (mount.join("memory"), "memory.limit_in_bytes", ["total_rss ", "total_shmem "], path)
                }
                _ => continue,
            };
            for folder in Path::new(path.trim_start_matches('/')).ancestors().map(|ancestor| root.join(ancestor)) {
                let limit = field(&read(folder.join(limit_file)), "").filter(|&limit| limit < NO_LIMIT);
                all.extend(limit.map(|limit| Cgroup { limit, statistics: folder.join("memory.stat"), held }));
            }
        }
        all
    }

    fn spare(&self) -> usize {
        let statistics = read(&self.statistics);
        self.limit.saturating_sub(self.held.iter().filter_map(|name| field(&statistics, name)).sum())
    }
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

/// The number after `name` at the start of a line. Words such as `max` and `unlimited` give `None`.
fn field(text: &str, name: &str) -> Option<usize> {
    text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spare(memberships: &str, files: &[(&str, &str)]) -> Option<usize> {
        let mount = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = mount.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        Cgroup::all(memberships, mount.path()).iter().map(Cgroup::spare).min()
    }

    #[test]
    fn a_parents_limit_counts_and_the_page_cache_does_not() {
        let files = [
            ("jobs/one/memory.max", "max\n"),
            ("jobs/memory.max", "1000\n"),
            ("jobs/memory.stat", "anon 300\nfile 650\nshmem 50\nanon_thp 200\n"),
        ];
        assert_eq!(spare("0::/jobs/one\n", &files), Some(650));
        assert_eq!(spare("0::/other\n", &files), None);
    }

    #[test]
    fn a_container_finds_a_version_1_limit_at_the_root_of_its_mount() {
        let memberships = "5:cpu,cpuacct:/docker/abc\n4:memory:/docker/abc\n0::/\n";
        let statistics = ("memory/memory.stat", "rss 1\ntotal_cache 500\ntotal_rss 400\ntotal_rss_huge 200\n");
        assert_eq!(spare(memberships, &[("memory/memory.limit_in_bytes", "1000\n"), statistics]), Some(600));
        assert_eq!(spare(memberships, &[("memory/memory.limit_in_bytes", "9223372036854771712\n"), statistics]), None);
    }
}
