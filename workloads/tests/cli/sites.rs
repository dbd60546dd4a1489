//! Aimed faults, on a server whose crash windows last microseconds.

#![cfg(target_os = "linux")]

use crate::*;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;
use std::fs;

const TOY: &str = "--target windows.toml --rate 200 --concurrency 3";
const WINDOWS: [&str; 9] = [
    "unlink-then-rename",
    "empty-log-early",
    "rename-unsynced",
    "overwrite",
    "point-early",
    "drop-old-first",
    "rewrite-in-recovery",
    "swap-by-timer",
    "length-early",
];

fn read(file: &Path) -> Value {
    fs::read_to_string(file).unwrap().parse().unwrap()
}

fn strikes(results: &Value) -> u64 {
    results["sites"].as_object().unwrap().values().map(|count| count["struck"].as_u64().unwrap()).sum()
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_kill_between_an_unlink_and_a_rename_loses_writes() {
    let root = copy_of("tests/toys");
    // By this visit some keys have been retired, so only the snapshot has them.
    let site = "rename snapshot.tmp after unlink snapshot";
    let step = json!({"at": 0, "lasts": 0.1, "fault": "kill", "when": {"site": site, "visit": 80, "within": 300}});
    fs::write(root.path().join("plan.json"), json!({ "steps": [step] }).to_string()).unwrap();
    let results =
        json(1, root.path(), &format!("{TOY} --set every=5 --plan plan.json --time-limit 1 --seed 1 --out run"));
    assert!(has(&results, "lost-write"), "{results}");
    assert!(
        results["sites"][site]["struck"] == 1 && results["sites"][site]["reached"].as_u64() >= Some(80),
        "{results}"
    );
    let page = fs::read_to_string(root.path().join("run/report.html")).unwrap();
    assert!(page.contains(site) && page.contains("never struck"));
    let words = "a was killed after `unlink snapshot`, before `rename snapshot.tmp`";
    assert!(events(&root.path().join("run")).iter().any(|event| event["value"]["summary"] == words));
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_volleys_strikes_take_its_place_in_the_plan() {
    let root = copy_of("tests/toys");
    let volley = json!({"steps": [{"at": 1, "lasts": 600, "fault": "kill", "when": {}}]});
    fs::write(root.path().join("plan.json"), volley.to_string()).unwrap();
    let line = format!("{TOY} --set state=closed --set every=5 --plan plan.json --out run");
    let mut run = shardquake(root.path(), &line).spawn().unwrap();
    let aimed = || {
        let is_aimed = |event: &Value| event["value"]["summary"].as_str().is_some_and(|words| words.contains('`'));
        Vec::from_iter(events(&root.path().join("run")).into_iter().filter(is_aimed))
    };
    eventually("three sites have been struck", || aimed().len() >= 3);
    kill(Pid::from_raw(run.id() as i32), Signal::SIGINT).unwrap();
    assert_eq!(run.wait().unwrap().code(), Some(130));

    let plan = read(&root.path().join("run/plan.json"));
    assert_eq!(strikes(&read(&root.path().join("run/results.json"))), aimed().len() as u64);
    for event in aimed() {
        let step = &plan["steps"][event["value"]["step"].as_u64().unwrap() as usize - 1];
        let operation = event["value"]["summary"].as_str().unwrap().rsplit('`').nth(1).unwrap();
        assert!(step["when"]["site"].as_str().unwrap().starts_with(operation), "{step} is not {event}");
    }
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_site_that_never_comes_is_noted_and_a_plan_that_meets_none_is_unknown() {
    let root = copy_of("tests/toys");
    let step =
        |at, site, within| json!({"at": at, "lasts": 0.1, "fault": "power", "when": {"site": site, "within": within}});
    let plan = json!({"steps": [step(1, "rename snapshot.tmp", 120.0), step(2, "unlink snapshot", 0.5)]});
    fs::write(root.path().join("plan.json"), plan.to_string()).unwrap();
    let results =
        json(0, root.path(), &format!("{TOY} --set state=closed --set every=5 --plan plan.json --time-limit 4"));
    assert_eq!((&results["faults"]["power"], strikes(&results)), (&json!(2), 1), "{results}");
    assert_noted(&results, "no node reached the site `unlink snapshot`");

    fs::write(root.path().join("plan.json"), json!({"steps": [step(1, "unlink snapshot", 0.5)]}).to_string()).unwrap();
    let results = json(2, root.path(), &format!("{TOY} --set state=closed --plan plan.json --time-limit 3"));
    assert_noted(&results, "no step struck at the site that it named");
}

#[test]
#[ignore = "needs python3 and user namespaces, and takes minutes"]
fn nightly_each_window_is_found_and_each_twin_is_valid() {
    let root = copy_of("tests/toys");
    for window in WINDOWS {
        let line = format!("--target windows.toml --rate 200 --nemesis kill,power --set window={window}");
        json(1, root.path(), &format!("{line} --concurrency 24 --time-limit 180 --stop-on-anomaly"));
        let twin = json(0, root.path(), &format!("{line} --concurrency 3 --time-limit 25 --set state=closed"));
        assert!(strikes(&twin) > 0, "{twin}");
    }
}

#[test]
#[ignore = "needs python3 and user namespaces, and takes minutes"]
fn nightly_an_aimed_failure_replays_and_shrinks() {
    let root = copy_of("tests/toys");
    let line = format!("{TOY} --set window=empty-log-early --set every=10 --stop-on-anomaly");
    json(1, root.path(), &format!("{line} --nemesis kill,power --time-limit 120 --out run"));
    json(1, root.path(), &format!("{line} --plan run/plan.json"));
    json(0, root.path(), "shrink run --out small");
    let steps = read(&root.path().join("small/plan.json"))["steps"].take();
    assert!(steps.as_array().unwrap().iter().any(|step| step["when"]["site"].is_string()), "{steps}");
}

#[test]
#[ignore = "needs python3 and user namespaces, and takes a minute"]
fn nightly_a_matrix_shares_its_counts_unless_aiming_is_off() {
    let root = copy_of("tests/toys");
    let line = format!("{TOY} --set state=closed --time-limit 20 --seed 1 --nemesis kill");
    json(0, root.path(), &format!("matrix {line} --seeds 2 --out batch"));
    let first = read(&root.path().join("batch/append-kill-1/results.json"));
    let earlier = read(&root.path().join("batch/append-kill-2/test.json"))["earlier_strikes"].take();
    assert_eq!(earlier.as_object().unwrap().values().filter_map(Value::as_u64).sum::<u64>(), strikes(&first));
    assert_eq!(json(0, root.path(), &format!("{line} --no-sites"))["sites"], json!({}));
}
