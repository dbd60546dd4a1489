//! The `shardquake` command, used as a user would.

mod bench;
mod browser;
mod cases;
mod check;
mod clusters;
mod collections;
mod databases;
mod doctor;
mod drivers;
mod durability;
mod fake_target;
mod folders;
mod hosts;
mod http;
mod images;
mod locks;
mod log_workload;
mod logs;
mod machine_faults;
mod maelstrom;
mod maelstrom_folders;
mod memory;
mod nodes;
mod overhead;
mod own_fault;
mod own_workloads;
mod pages;
mod parts;
mod predicates;
mod rare_paths;
mod replicas;
mod report;
mod roles;
mod run;
mod shrink;
mod simulated_failures;
mod simulated_languages;
mod simulation;
mod sites;
mod store_moments;
mod stories;
mod streaming;
mod targets;
mod transactions;
mod tutorial;
mod up;
mod watches;
mod weaker_levels;

use serde_json::Value;
use std::path::Path;
use std::process::{Command, Output};
use std::time::{Duration, Instant};

/// `line` is split at spaces.
fn shardquake(folder: &Path, line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_shardquake"));
    command.current_dir(folder).args(line.split_whitespace()).env_remove("GITHUB_STEP_SUMMARY");
    command
}

/// Standard output and then standard error.
#[track_caller]
fn exits(code: i32, Output { status, stdout, stderr }: Output) -> (String, String) {
    let (stdout, stderr) = (String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap());
    assert_eq!(status.code(), Some(code), "{stdout}{stderr}");
    (stdout, stderr)
}

#[track_caller]
fn json(code: i32, folder: &Path, line: &str) -> Value {
    serde_json::from_str(&exits(code, shardquake(folder, line).arg("--json").output().unwrap()).0).unwrap()
}

#[track_caller]
fn refused(folder: &Path, line: &str, reason: &str) {
    let (stdout, stderr) = exits(254, shardquake(folder, line).output().unwrap());
    assert!(stdout.is_empty() && stderr.contains(reason), "{line}: {stderr}");
}

fn has(results: &Value, kind: &str) -> bool {
    results["anomalies"].as_array().unwrap().iter().any(|anomaly| anomaly["kind"] == kind)
}

#[track_caller]
fn assert_noted(results: &Value, words: &str) {
    assert!(
        results["notes"].as_array().unwrap().iter().any(|note| note.as_str().unwrap().contains(words)),
        "{results}"
    );
}

/// A temporary copy of one of this package's folders.
fn copy_of(folder: &str) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    for file in std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).unwrap().flatten() {
        if file.path().is_file() {
            std::fs::copy(file.path(), root.path().join(file.file_name())).unwrap();
        }
    }
    root
}

#[track_caller]
fn edit(file: &Path, old: &str, new: &str) {
    let text = std::fs::read_to_string(file).unwrap();
    assert!(text.contains(old), "{old}");
    std::fs::write(file, text.replace(old, new)).unwrap();
}

/// Runs a command as it was printed, through a shell.
fn as_printed(folder: &Path, command: &str) -> Output {
    let programs = Path::new(env!("CARGO_BIN_EXE_shardquake")).parent().unwrap();
    let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
    Command::new("sh").args(["-c", command]).env("PATH", path).current_dir(folder).output().unwrap()
}

fn events(run: &Path) -> Vec<Value> {
    let history = std::fs::read_to_string(run.join("history.jsonl")).unwrap_or_default();
    history.lines().filter_map(|line| line.parse().ok()).collect()
}

#[track_caller]
fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(90);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
