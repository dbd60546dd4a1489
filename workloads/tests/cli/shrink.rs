//! `shardquake shrink`. The search itself is tested beside its source.

use crate::*;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

#[test]
fn a_valid_run_and_a_failure_that_will_not_return_each_get_a_message() {
    let root = copy_of("tests/format-1");
    refused(root.path(), "shrink .", "is valid, so there is no failure to shrink");
    refused(root.path(), "shrink nowhere", "cannot read nowhere");
    edit(
        &root.path().join("history.jsonl"),
        r#""f":"healed","value":{}"#,
        r#""f":"crash","value":{"explanation":"oh"}"#,
    );
    refused(root.path(), "shrink . --kind stale-read", "has no stale-read, only crash");
    assert!(json(2, root.path(), "shrink . --budget 1s")["message"].to_string().contains("too short"));
    assert_eq!(fs::read_dir(root.path().join("runs")).unwrap().count(), 0, "runs/latest is left as it was");
    let outcome = json(2, root.path(), "shrink . --budget 13s --out small");
    assert!(outcome["message"].as_str().unwrap().starts_with("the crash did not return"), "{outcome}");
    assert_eq!(fs::read_dir(root.path().join("small")).unwrap().count(), 0);
}

/// One replica is wrong with or without the faults.
fn failing_run() -> tempfile::TempDir {
    let root = copy_of("tests/fake");
    let flags = "--rate 100 --concurrency 2 --time-limit 6 --nemesis kill,pause --nemesis-interval 1";
    let run = shardquake(root.path(), &format!("--target target.toml --set mode=diverged {flags}")).output();
    assert!(exits(1, run.unwrap()).0.contains("shrink:    shardquake shrink runs/"));
    root
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn nightly_a_target_file_is_shrunk_to_a_command_that_fails() {
    let root = failing_run();
    let shrunk = json(0, root.path(), "shrink runs/latest --jobs 4");
    assert!(
        shrunk["steps"] == 0 && shrunk["time_limit"].as_f64() <= Some(3.0) && shrunk["failure_rate"] == 1.0,
        "{shrunk}"
    );
    let latest = root.path().join("runs/latest");
    assert!(latest.join("report.html").exists() && !latest.join("trials").exists());
    assert!(has(&json(1, root.path(), "check runs/latest"), "stale-read"));
    exits(1, as_printed(root.path(), shrunk["command"].as_str().unwrap()));
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn ctrl_c_keeps_the_best_plan_so_far() {
    let root = failing_run();
    let mut command = shardquake(root.path(), "shrink runs/latest --out small --json");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut progress = BufReader::new(child.stderr.take().unwrap()).lines();
    progress.find(|line| line.as_ref().unwrap().ends_with(": stale-read")).unwrap().unwrap();
    kill(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
    let shrunk: Value = exits(130, child.wait_with_output().unwrap()).0.parse().unwrap();
    let plan: Value = fs::read_to_string(root.path().join("small/plan.json")).unwrap().parse().unwrap();
    assert!(
        shrunk["steps"] == 1 && plan["steps"].as_array().unwrap().len() == 1 && shrunk["confirmed"] == false,
        "{shrunk}"
    );
}
