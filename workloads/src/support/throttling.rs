//! How much CPU time a cgroup's quota has withheld. Threads that wait for their quota do not count towards the load.

use std::fs;
use std::path::{Path, PathBuf};

/// Seconds of CPU time since a cgroup was made.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CpuTime {
    used: f64,
    withheld: f64,
}

impl CpuTime {
    /// Of the cgroup that has been held back most, among this process's own and those above it.
    pub fn of_this_process() -> CpuTime {
        CpuTime::among(&fs::read_to_string("/proc/self/cgroup").unwrap_or_default(), Path::new("/sys/fs/cgroup"))
    }

    fn among(memberships: &str, root: &Path) -> CpuTime {
        let folder = |line: &str| {
            let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
            let limits_cpu = controllers.is_empty() || controllers.split(',').any(|name| name == "cpu");
            limits_cpu.then(|| root.join(controllers).join(path))
        };
        let own: Vec<PathBuf> = memberships.lines().filter_map(folder).collect();
        let groups = own.iter().flat_map(|folder| folder.ancestors()).filter(|folder| folder.starts_with(root));
        groups
            .filter_map(CpuTime::of_group)
            .max_by(|one, other| one.withheld.total_cmp(&other.withheld))
            .unwrap_or_default()
    }

    fn of_group(folder: &Path) -> Option<CpuTime> {
        let statistics = fs::read_to_string(folder.join("cpu.stat")).ok()?;
        let field = |name| statistics.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<f64>().ok());
        if let Some(withheld) = field("throttled_usec") {
            return Some(CpuTime { used: field("usage_usec")? / 1e6, withheld: withheld / 1e6 });
        }
        // Version 1 counts in nanoseconds, and keeps the usage in a file of its own.
        let used = fs::read_to_string(folder.join("cpuacct.usage")).ok().and_then(|text| text.trim().parse().ok());
        Some(CpuTime { used: used.unwrap_or(0.0) / 1e9, withheld: field("throttled_time")? / 1e9 })
    }

    /// The share of the `seconds` since `earlier` for which the group was held back.
    pub fn throttled_share(self, earlier: CpuTime, seconds: f64) -> f64 {
        let withheld = (self.withheld - earlier.withheld).max(0.0);
        // The withheld time is a sum over cores, so it is set against all the time that was wanted.
        let wanted = withheld + (self.used - earlier.used).max(0.0);
        withheld / wanted.max(seconds)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quota_on_any_group_above_counts_in_either_version() {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in [
            ("pod/cpu.stat", "usage_usec 2000000\nnr_throttled 9\nthrottled_usec 8000000\n"),
            ("pod/job/cpu.stat", "usage_usec 2000000\nthrottled_usec 0\n"),
            ("cpu,cpuacct/job/cpu.stat", "nr_throttled 9\nthrottled_time 8000000000\n"),
            ("cpu,cpuacct/job/cpuacct.usage", "2000000000\n"),
        ] {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let share = |memberships| CpuTime::among(memberships, root.path()).throttled_share(CpuTime::default(), 10.0);
        assert_eq!(share("0::/pod/job\n"), 0.8);
        assert_eq!(share("4:cpu,cpuacct:/job\n3:memory:/pod\n"), 0.8);
        assert_eq!(share("0::/elsewhere\n"), 0.0);
    }
}
