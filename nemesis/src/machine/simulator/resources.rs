//! What programs are told of the machine and of their use of it, by calls and by files. It has one idle core.

use super::sleeps::to_timeval;
use super::state::{Action, Outcome};
use super::tracee::Call;
use crate::machine::clock::line::BILLION;
use crate::machine::clock::process::{write, write_if_wanted};
use nix::errno::Errno;
use nix::libc;
use nix::unistd::Pid;

const MEMORY_KIB: i64 = 8 << 20;
const FREE_KIB: i64 = 6 << 20;
const RESIDENT_KIB: i64 = 64 << 10;
const PAGE_KIB: i64 = 4;
/// In nanoseconds.
const TICK: i64 = BILLION / 100;

pub(super) fn tell(id: Pid, Call { number, args, .. }: Call, processor_time: i64, now: i64) -> Outcome {
    match number {
        libc::SYS_getrusage => {
            let (mut usage, time) = ([0; size_of::<libc::rusage>() / 8], to_timeval(processor_time));
            (usage[0], usage[1], usage[4]) = (time.tv_sec, time.tv_usec, RESIDENT_KIB);
            write(id, args[1], &usage)?;
        }
        libc::SYS_times => {
            write_if_wanted(id, args[0], &[processor_time / TICK, 0, 0, 0])?;
            return Ok(Action::Answer(now / TICK));
        }
        // These are the uptime, three loads, six sizes, the processes, two more sizes, and their unit.
        libc::SYS_sysinfo => {
            write(id, args[0], &[now / BILLION, 0, 0, 0, MEMORY_KIB << 10, FREE_KIB << 10, 0, 0, 0, 0, 1, 0, 0, 1])?;
        }
        libc::SYS_getcpu => args[..2].iter().try_for_each(|&address| write_if_wanted(id, address, &0u32))?,
        _ if (args[1] as u32) < 8 => return Err(Errno::EINVAL.into()),
        _ => return Ok(write(id, args[2], &1i64).map(|()| Action::Answer(8))?),
    }
    Ok(Action::Answer(0))
}

/// A process's `stat`, without its state, faults, times, sizes, registers and core. Fields count as in proc_pid_stat(5).
fn steady_stat(real: &str) -> Option<String> {
    let (name, fields) = real.rsplit_once(')')?;
    let resident = (RESIDENT_KIB / PAGE_KIB).to_string();
    let steady = (3..).zip(fields.split_whitespace()).map(|(number, field)| match number {
        3 if field != "Z" => "S",
        10..=19 | 22 | 29 | 30 | 35 | 39 | 42..=44 => "0",
        24 => &resident,
        _ => field,
    });
    Some(format!("{name}) {}\n", steady.collect::<Vec<_>>().join(" ")))
}

/// Sets every figure in a file of `Name: value` lines that is a size, and leaves out the lines that are `omitted`.
fn steady_lines(real: &str, size: impl Fn(&str) -> i64, omitted: &[&str]) -> String {
    let steady = |line: &str| match line.split_once(':') {
        Some((name, value)) if value.ends_with(" kB") => format!("{name}:\t{} kB\n", size(name)),
        _ => format!("{line}\n"),
    };
    real.lines().filter(|line| !omitted.iter().any(|word| line.contains(word))).map(steady).collect()
}

/// What a file holds for a simulated program, if it would otherwise differ from run to run. `real` reads it.
pub(super) fn file(path: &str, real: impl Fn() -> Option<String>, mut random: impl FnMut() -> u128) -> Option<String> {
    let uuid = |bits: u128| {
        let digits = format!("{bits:032x}");
        format!("{}-{}-4{}-8{}-{}\n", &digits[..8], &digits[8..12], &digits[13..16], &digits[17..20], &digits[20..])
    };
    Some(match path {
        "/proc/loadavg" => "0.00 0.00 0.00 1/1 1\n".into(),
        "/proc/uptime" => "86400.00 86400.00\n".into(),
        "/proc/stat" => "cpu  0 0 0 1 0 0 0 0 0 0\ncpu0 0 0 0 1 0 0 0 0 0 0\nctxt 0\nbtime 1\nprocesses 1\n".into(),
        "/proc/vmstat" | "/proc/diskstats" | "/proc/interrupts" => String::new(),
        "/proc/sys/kernel/random/boot_id" => uuid(0),
        "/proc/sys/kernel/random/uuid" => uuid(random()),
        "/proc/cpuinfo" => {
            let first = real()?.split("\n\n").next()?.replace(" rdrand", "").replace(" rdseed", "");
            steady_lines(&first, |_| 0, &["MHz"]) + "\n"
        }
        "/proc/meminfo" => {
            let size = |name: &str| match name {
                "MemTotal" => MEMORY_KIB,
                "MemFree" | "MemAvailable" => FREE_KIB,
                "Hugepagesize" => 2048,
                _ => 0,
            };
            steady_lines(&real()?, size, &[])
        }
        "/sys/devices/system/cpu/online" | "/sys/devices/system/cpu/possible" | "/sys/devices/system/cpu/present" => {
            "0\n".into()
        }
        _ if path.starts_with("/sys/devices/system/cpu/") && path.ends_with("_freq") => "1000000\n".into(),
        _ => match path.strip_prefix("/proc/")?.rsplit_once('/')?.1 {
            "stat" => steady_stat(&real()?)?,
            "statm" => format!("{0} {0} 0 0 0 0 0\n", RESIDENT_KIB / PAGE_KIB),
            "status" => steady_lines(&real()?, |_| RESIDENT_KIB, &["ctxt_switches", "_allowed", "SigQ"]),
            // The kernel has no TCP sockets of theirs, and takes long to find that out.
            "tcp" | "tcp6" => String::new(),
            "cgroup" => "0::/\n".into(),
            // They list whatever happens to be in this machine's temporary folders.
            "mountinfo" => "1 1 0:1 / / rw - tmpfs tmpfs rw\n2 1 0:2 / /shardquake rw - tmpfs tmpfs rw\n".into(),
            "mounts" => "tmpfs / tmpfs rw 0 0\ntmpfs /shardquake tmpfs rw 0 0\n".into(),
            "smaps" | "smaps_rollup" | "io" | "sched" | "schedstat" => String::new(),
            _ => return None,
        },
    })
}
