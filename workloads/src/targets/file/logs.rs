//! The patterns of `[logs]`.

use super::spec::Role;
use crate::api::LogPatterns;
use anyhow::{Result, ensure};
use regex::{RegexBuilder, RegexSet};

const MOST_PATTERNS: usize = 100;
/// For one pattern, once it has been compiled.
const MOST_BYTES: usize = 1 << 20;

/// Each is what a program or its runtime prints only when it has found a bug in itself, and no mere error.
const DEFAULT_ANOMALIES: [&str; 15] = [
    // Rust. Since 1.91 the thread's id comes after its name.
    r"thread '[^']*'( \([0-9]+\))? (panicked at|has overflowed its stack)",
    // Go, and its race detector.
    r"^(panic|fatal error): ",
    r"^WARNING: DATA RACE$",
    // The assertions of glibc and of musl, glibc's checks of the heap and the stack, and an uncaught C++ exception.
    r": Assertion [`'].*' failed\.$",
    r"^Assertion failed: ",
    r"^(double free or corruption|(free|malloc|realloc)\(\): |\*\*\* (stack smashing|buffer overflow) detected)",
    r"^terminate called ",
    // Sanitizers. Their other warnings are about their own set-up.
    r"ERROR: [A-Za-z]+Sanitizer: ",
    r"WARNING: (ThreadSanitizer: .* \(pid=[0-9]+\)|MemorySanitizer: use-of-uninitialized-value)",
    r":[0-9]+:[0-9]+: runtime error: ",
    // The JVM.
    r#"^(# A fatal error has been detected by the Java Runtime|Exception in thread ".*" java\.lang\.AssertionError)"#,
    r"=== (REDIS|VALKEY) BUG REPORT START",
    // Postgres outlives both of these, by restarting its own processes.
    r"(^|[ :])PANIC:  |\(PID [0-9]+\) was terminated by signal (6|11):",
    r"InnoDB: Assertion failure|(mysqld|mariadbd) got signal (6|11)",
    // MongoDB.
    r#""msg":"Invariant failure""#,
];

fn compile(role: &Role, key: &str, own: &[String], defaults: &[&str]) -> Result<RegexSet> {
    let whole = role.at(key);
    ensure!(own.len() <= MOST_PATTERNS, "{whole}: there may be at most {MOST_PATTERNS} patterns");
    for (index, pattern) in own.iter().enumerate() {
        let place = role.at(&format!("{key}.{index}"));
        let regex = RegexBuilder::new(pattern).size_limit(MOST_BYTES).build().map_err(|error| place.error(error))?;
        ensure!(!regex.is_match(""), "{place}: {pattern:?} matches even an empty line");
    }
    RegexSet::new(own.iter().map(String::as_str).chain(defaults.iter().copied())).map_err(|error| whole.error(error))
}

pub fn patterns(role: &Role) -> Result<LogPatterns> {
    let logs = &role.logs;
    if let Some(patterns) = logs.compiled.get() {
        return Ok(patterns.clone());
    }
    let defaults = if logs.defaults.unwrap_or(logs.anomaly.is_none()) { &DEFAULT_ANOMALIES[..] } else { &[] };
    let anomaly = compile(role, "logs.anomaly", logs.anomaly.as_deref().unwrap_or_default(), defaults)?;
    let event = compile(role, "logs.event", &logs.event, &[])?;
    Ok(logs.compiled.get_or_init(|| LogPatterns { anomaly, event }).clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    const BUGS: &str = r#"thread 'main' panicked at src/main.rs:2:5:
thread 'tokio-runtime-worker' (4711) panicked at src/raft.rs:80:9:
thread '<unnamed>' panicked at 'oh', src/main.rs:2:5
thread 'main' (12) has overflowed its stack
panic: runtime error: index out of range [3] with length 3
fatal error: concurrent map writes
WARNING: DATA RACE
server: log.c:12: append: Assertion `index > 0' failed.
Assertion failed: index > 0 (log.c: append: 12)
free(): double free detected in tcache 2
*** stack smashing detected ***: terminated
terminate called after throwing an instance of 'std::out_of_range'
==41==ERROR: AddressSanitizer: heap-use-after-free on address 0x602000000010
WARNING: ThreadSanitizer: data race (pid=9337)
==41==WARNING: MemorySanitizer: use-of-uninitialized-value
log.c:3:5: runtime error: signed integer overflow
# A fatal error has been detected by the Java Runtime Environment:
Exception in thread "SyncThread:1" java.lang.AssertionError
=== REDIS BUG REPORT START: Cut & paste starting from here ===
2025-01-01 10:00:00.000 UTC [41] PANIC:  could not locate a valid checkpoint record
2025-01-01 10:00:00.000 UTC [7] LOG:  server process (PID 41) was terminated by signal 11: Segmentation fault
2025-01-01 10:00:00 0x7f00  InnoDB: Assertion failure in file btr0cur.cc line 836
250101 10:00:00 [ERROR] mysqld got signal 11 ;
{"s":"F",  "c":"ASSERT",   "id":23079,   "ctx":"conn1","msg":"Invariant failure","attr":{}}"#;

    const NO_BUGS: &str = r#"2025/01/01 10:00:00 http2: panic serving 10.77.0.4:4000: net/http: abort Handler
{"level":"info","msg":"starting","log-level":"panic: no"}
WARNING: ThreadSanitizer: memory layout is incompatible, possibly due to high-entropy ASLR.
==41==WARNING: ASan doesn't fully support makecontext/swapcontext functions
==41==LeakSanitizer has encountered a fatal error.
2025-01-01 10:00:00.000 UTC [41] FATAL:  the database system is starting up
2025-01-01 10:00:00.000 UTC [7] LOG:  server process (PID 41) was terminated by signal 9: Killed
[QuorumPeer] WARN org.apache.zookeeper.server.quorum.Learner - Exception when following the leader
java.net.ConnectException: Connection refused
Traceback (most recent call last):
1:M 01 Jan 2025 10:00:00.000 # WARNING Memory overcommit must be enabled!"#;

    #[test]
    fn the_defaults_tell_a_bug_from_an_everyday_error() {
        let defaults = RegexSet::new(DEFAULT_ANOMALIES).unwrap();
        BUGS.lines().for_each(|line| assert!(defaults.is_match(line), "{line}"));
        NO_BUGS.lines().for_each(|line| assert!(!defaults.is_match(line), "{line}"));
    }
}
