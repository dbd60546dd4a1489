//! `check` within what the system allows it.

#![cfg(target_os = "linux")]

use crate::*;
use serde_json::json;
use std::fs;

/// A folder with `hard.jsonl`: thirty appends at once, and then a read that none of their orders explains.
fn with_hard_history() -> tempfile::TempDir {
    let event = |process: usize, kind, f, length| {
        json!({"process": process, "type": kind, "f": f, "key": "k", "value": "x".repeat(length)}).to_string() + "\n"
    };
    let appends = |kind| (0..30).map(|process| event(process, kind, "append", process + 1)).collect::<String>();
    let text = appends("invoke") + &appends("ok") + &event(0, "invoke", "get", 0) + &event(0, "ok", "get", 464);
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("hard.jsonl"), text).unwrap();
    root
}

/// Each thread takes address space, so their number is fixed.
const CHECK: &str = "RAYON_NUM_THREADS=2 shardquake check --json --timeout 10m";

#[track_caller]
fn assert_unknown(folder: &Path, command: &str, cause: &str) {
    assert_noted(&exits(2, as_printed(folder, command)).0.parse().unwrap(), cause);
}

#[test]
fn a_search_gives_up_before_it_meets_a_ulimit() {
    let root = with_hard_history();
    for limit in ["-v 500000", "-d 250000"] {
        let command = format!("ulimit {limit}; {CHECK} hard.jsonl --model kv");
        assert_unknown(root.path(), &command, "the search reached the memory limit that the system sets");
    }
}

#[test]
fn a_history_that_does_not_fit_is_unknown() {
    // Each of these transactions is held until the end, and together they take 1 GB.
    let transaction = format!(r#"{{"type": "ok", "value": [["append", 1, "{}"]]}}"#, "x".repeat(50_000));
    let command = format!("ulimit -d 200000; yes '{transaction}' | head -n 20000 | {CHECK} - --model list-append");
    assert_unknown(tempfile::tempdir().unwrap().path(), &command, "no more memory");
}

#[test]
fn a_check_whose_threads_do_not_fit_is_unknown() {
    let command = format!("ulimit -d 100000; {} hard.jsonl --model kv", CHECK.replace("THREADS=2", "THREADS=200"));
    assert_unknown(with_hard_history().path(), &command, "no more memory");
}

/// The cgroup is made of plain files in a mount namespace of the test's own, for both versions of cgroups.
#[test]
#[ignore = "needs user namespaces"]
fn a_search_gives_up_when_its_cgroup_is_nearly_full() {
    let root = with_hard_history();
    fs::create_dir_all(root.path().join("cgroup/memory")).unwrap();
    for file in ["memory.max", "memory/memory.limit_in_bytes"] {
        fs::write(root.path().join("cgroup").join(file), "500000000\n").unwrap();
    }
    for file in ["memory.stat", "memory/memory.stat"] {
        fs::write(root.path().join("cgroup").join(file), "anon 440000000\ntotal_rss 440000000\n").unwrap();
    }
    let command = format!("unshare -rm sh -c 'mount --bind cgroup /sys/fs/cgroup && {CHECK} hard.jsonl --model kv'");
    assert_unknown(root.path(), &command, "the search reached the memory limit that the system sets");
}
