//! The steps that are aimed at a moment in the built-in store: failpoints, floods, and changes of leader and members.

#![cfg(target_os = "linux")]

use crate::*;
use serde_json::json;
use std::collections::BTreeSet;
use std::fs;

const LIGHT: &str = "--rate 50 --concurrency 4 --shards 2 --seed 1 --plan plan.json --out run";

/// Repeats a step until the history shows what is awaited, and gives that history.
fn repeat_until(step: Value, flags: &str, what: &str, is_shown: impl Fn(&[Value]) -> bool) -> Vec<Value> {
    let root = tempfile::tempdir().unwrap();
    let nth = |number: u32| {
        let mut step = step.clone();
        (step["at"], step["pick"]) = (json!(1 + 3 * number), json!(number));
        step
    };
    fs::write(root.path().join("plan.json"), json!({"steps": Vec::from_iter((0..30).map(nth))}).to_string()).unwrap();
    let mut run = shardquake(root.path(), &format!("{LIGHT} {flags}")).spawn().unwrap();
    eventually(what, || is_shown(&events(&root.path().join("run"))));
    run.kill().unwrap();
    run.wait().unwrap();
    events(&root.path().join("run"))
}

fn violations(history: &[Value]) -> BTreeSet<&str> {
    history
        .iter()
        .filter(|event| event["f"] == "violation")
        .filter_map(|event| event["value"]["kind"].as_str())
        .collect()
}

fn has_reached(history: &[Value], mark: &str) -> bool {
    history.iter().any(|event| event["value"]["marks"][mark].is_u64())
}

fn has_said(history: &[Value], words: &str) -> bool {
    history.iter().any(|event| event["value"]["summary"].as_str().is_some_and(|summary| summary.contains(words)))
}

#[test]
fn a_flood_leaves_a_move_behind_and_the_shard_still_arrives_whole() {
    let step = json!({"lasts": 3, "fault": "migration", "variant": "flood"});
    let is_behind =
        |history: &[Value]| ["later-changes", "delete-caught-up"].iter().all(|mark| has_reached(history, mark));
    let history = repeat_until(step, "--groups 2 --replicas 1 --knob chunk_bytes=256", "a move fell behind", is_behind);
    assert_eq!(violations(&history), [].into());
}

#[test]
#[ignore = "needs a machine that is not overloaded"]
fn nightly_a_leader_that_asks_no_quorum_is_caught_and_a_correct_one_is_not() {
    for (variant, kind, last_words) in
        [("strand", "read-without-quorum", "no member any more"), ("slow-transfer", "read-outdated", "ms late")]
    {
        let step = json!({"lasts": 0, "fault": "member", "variant": variant});
        repeat_until(step.clone(), "--groups 1 --plant stale-read", kind, |history| violations(history).contains(kind));
        let has_ended = |history: &[Value]| history.iter().any(|event| event["f"] == "stop-member");
        let is_done = |history: &[Value]| has_said(history, last_words) && has_ended(history);
        assert_eq!(violations(&repeat_until(step, "--groups 1", last_words, is_done)), [].into());
    }
}

#[test]
fn failpoints_are_struck_in_turn_and_the_plan_keeps_each_choice() {
    let root = tempfile::tempdir().unwrap();
    let step = |at: u32| json!({"at": at, "lasts": 1, "fault": "failpoint", "variant": "snapshot", "pick": 1});
    let mut steps = Vec::from_iter((1..=5).map(step));
    steps.push(json!({"at": 6, "lasts": 1, "fault": "failpoint", "variant": "log", "point": "log-after-sync"}));
    let write_plan = |steps: &[Value]| fs::write(root.path().join("plan.json"), json!({"steps": steps}).to_string());
    write_plan(&steps).unwrap();
    let line = format!("{LIGHT} --groups 1 --replicas 1");
    // Whether a node passes each point in time does not matter here.
    let output = shardquake(root.path(), &format!("{line} --time-limit 8")).output().unwrap();
    assert!(matches!(output.status.code(), Some(0 | 2)), "{output:?}");

    let stored: Value = fs::read_to_string(root.path().join("run/plan.json")).unwrap().parse().unwrap();
    let points = Vec::from_iter(stored["steps"].as_array().unwrap().iter().map(|step| step["point"].as_str().unwrap()));
    assert_eq!((BTreeSet::from_iter(&points).len(), points[5]), (6, "log-after-sync"), "{points:?}");
    let history = events(&root.path().join("run"));
    let mut starts = history.iter().filter(|event| event["f"] == "start-failpoint").peekable();
    assert!(starts.peek().is_some());
    for start in starts {
        let point = points[start["value"]["step"].as_u64().unwrap() as usize - 1];
        assert!(has_said(std::slice::from_ref(start), &format!("armed {point} ")), "{start}");
    }

    for (variant, point) in [("log", "log-after-lunch"), ("vote", "log-after-sync")] {
        write_plan(&[json!({"at": 1, "lasts": 1, "fault": "failpoint", "variant": variant, "point": point})]).unwrap();
        refused(root.path(), "--plan plan.json", &format!("step 1: the point \"{point}\" is not one of {variant}-"));
    }
}
