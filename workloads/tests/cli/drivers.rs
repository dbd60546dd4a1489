//! Clients that reconnect by themselves, and that say whether a node is ready or leads.

#![cfg(target_os = "linux")]

use crate::*;
use std::fs;
use std::process::Stdio;

const ENDLESS: &str = "--target driver.toml --nemesis none --rate 100 --concurrency 1 --time-limit 600 --out run";

/// The history of a run that is ended once these words are in it so many times.
fn run_until(root: &Path, mode: &str, words: &str, times: usize) -> Vec<Value> {
    let mut command = shardquake(root, &format!("{ENDLESS} --set mode={mode}"));
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let history = || fs::read_to_string(root.join("run/history.jsonl")).unwrap_or_default();
    eventually(words, || history().matches(words).count() >= times);
    child.kill().unwrap();
    child.wait().unwrap();
    events(&root.join("run"))
}

fn starts(root: &Path, mode: &str) -> usize {
    fs::read_to_string(root.join(format!("starts-{mode}"))).unwrap().lines().count()
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_client_that_reconnects_is_started_once_and_so_is_one_that_answers_questions() {
    let root = copy_of("tests/fake");
    let events = run_until(root.path(), "gives-up", "gave up after 60.0", 8);
    assert_eq!(starts(root.path(), "gives-up"), 1);
    // An operation of unknown outcome may be running still, so its process number is never used again.
    let unknown = events.iter().position(|event| event["error"] == "gave up after 60.0").unwrap();
    assert!(events[unknown + 1..].iter().all(|event| event["process"] != events[unknown]["process"]));
    let leaders = events.iter().filter(|event| event["f"] == "leader");
    assert_eq!(Vec::from_iter(leaders.map(|event| &event["value"]["node"])), ["b"]);
    assert_eq!(starts(root.path(), "questions"), 6, "one for each node and question");
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_client_that_reconnects_is_replaced_if_it_hangs_or_answers_out_of_turn() {
    for (mode, timeout, words) in [("hangs", "100ms", "no answer"), ("answers-twice", "1m", "should have the id")] {
        let root = copy_of("tests/fake");
        edit(&root.path().join("driver.toml"), "1m", timeout);
        run_until(root.path(), mode, words, 2);
        assert!(starts(root.path(), mode) >= 2, "{mode}");
    }
}
