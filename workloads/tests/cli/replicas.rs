//! Failovers and final reads, on the replicated sets of `tests/toys/replicas.py`.

#![cfg(target_os = "linux")]

use crate::*;
use std::collections::BTreeSet;
use std::fs;

/// Its exit code must be `code`. Also gives the run's events.
fn run(code: i32, root: &Path, flags: &str) -> (Value, Vec<Value>) {
    let results = json(code, root, &format!("--target replicas.toml --rate 60 --concurrency 6 --out run {flags}"));
    (results, events(&root.join("run")))
}

fn on_toy(code: i32, flags: &str) -> (Value, Vec<Value>) {
    run(code, copy_of("tests/toys").path(), flags)
}

fn has_summary(events: &[Value], words: &str) -> bool {
    events.iter().any(|event| event["value"]["summary"].as_str().is_some_and(|summary| summary.contains(words)))
}

/// The nodes that the history credits with final reads.
fn final_readers(events: &[Value]) -> BTreeSet<&str> {
    let reads = events.iter().filter(|event| event["f"] == "read" && event["type"] == "ok");
    reads.filter_map(|read| read["node"].as_str()).collect()
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_partition_outlasts_a_slow_election_and_shows_what_the_failover_loses() {
    let (results, _) = on_toy(1, "--time-limit 4 --set acknowledges=at-once --set catch_up=4");
    assert_eq!(results["anomalies"][0]["kind"], "lost-element", "{results}");
    let (results, events) = on_toy(0, "--time-limit 4");
    assert!(has_summary(&events, "took over after") && results["faults"]["partition"].as_u64() > Some(0), "{results}");
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn where_no_leader_is_named_a_fault_lasts_until_writes_succeed_again() {
    let root = copy_of("tests/toys");
    edit(&root.path().join("replicas.toml"), "leader = ", "# leader = ");
    let step =
        r#"{"at": 1, "lasts": 1, "fault": "partition", "variant": "leader", "node": "a", "awaits_failover": true}"#;
    let later = r#"{"at": 2.5, "lasts": 0.1, "fault": "partition", "variant": "replies"}"#;
    fs::write(root.path().join("plan.json"), format!(r#"{{"steps": [{step}, {later}]}}"#)).unwrap();
    let (results, events) = run(0, root.path(), "--plan plan.json --time-limit 3");
    assert!(has_summary(&events, "writes succeeded again after"), "{results}");
    assert_eq!(results["skipped"]["partition"], 1, "{results}");
}

#[test]
#[ignore = "needs python3 and user namespaces, and waits 45 s for a failover"]
fn nightly_a_fault_under_which_no_failover_ever_happens_is_not_tested() {
    let (results, _) = on_toy(2, "--time-limit 3 --set election=600");
    assert_noted(&results, "the partition fault tested no failover");
    assert!(results["doubts"][0]["kind"] == "fault-untested" && results["faults"]["partition"].is_null(), "{results}");

    let root = copy_of("tests/toys");
    edit(&root.path().join("replicas.toml"), "leader = ", "failover = false\nleader = ");
    run(0, root.path(), "--time-limit 8 --set election=600 --set acknowledges=at-once");
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_replica_may_be_behind_for_a_while_and_not_for_ever() {
    for workload in ["set", "set-full"] {
        let (_, events) = on_toy(0, &format!("--nemesis none --time-limit 1 --set lag=2 --workload {workload}"));
        assert!(events.iter().filter(|event| event["final"] == true).count() > 3);
    }
    let (results, _) = on_toy(1, "--nemesis none --time-limit 1 --set lag=600");
    assert!(has(&results, "lost-element"), "{results}");
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_run_that_was_killed_before_its_replicas_converged_has_lost_nothing() {
    let root = copy_of("tests/toys");
    let (_, events) = run(0, root.path(), "--nemesis none --time-limit 1 --set lag=3");
    let is_late_read = |event: &Value| event["f"] == "read" && event["type"] == "ok" && event["node"] == "c";
    let kept = events.iter().take(events.iter().position(is_late_read).unwrap() + 1);
    fs::write(root.path().join("run/history.jsonl"), kept.map(|event| format!("{event}\n")).collect::<String>())
        .unwrap();
    fs::remove_file(root.path().join("run/results.json")).unwrap();
    for command in ["check run", "report run"] {
        assert_noted(&json(2, root.path(), command), "killed or cut short");
    }
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_final_read_is_credited_to_the_node_that_answered_it() {
    let (results, events) = on_toy(0, "--nemesis none --time-limit 1 --set only_first=true");
    assert_eq!(final_readers(&events), ["a"].into());
    assert_noted(&results, "the client sent the final reads of b and c to a");
    assert_eq!(final_readers(&on_toy(0, "--nemesis none --time-limit 1").1), ["a", "b", "c"].into());
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_partition_that_cuts_only_clients_and_silent_nodes_tests_nothing() {
    let root = copy_of("tests/toys");
    edit(&root.path().join("replicas.toml"), "leader = ", "failover = false\nleader = ");
    edit(&root.path().join("replicas.py"), "[node for node in NODES if node != ADDRESS]", "[]");
    let flags = "--time-limit 6 --seed 1 --set election=600 --set acknowledges=at-once --set only_first=true";
    let (results, _) = run(2, root.path(), flags);
    assert_noted(&results, "the nodes that it cut apart sent each other no packet");
}

#[test]
#[ignore = "needs python3 and user namespaces, and waits 20 s for a write"]
fn nightly_the_wait_for_a_leader_that_takes_no_write_is_told_and_made_up_for() {
    let root = copy_of("tests/toys");
    let step = r#"{"at": 1, "lasts": 1, "fault": "partition", "variant": "leader", "awaits_failover": true}"#;
    fs::write(root.path().join("plan.json"), format!(r#"{{"steps": [{step}]}}"#)).unwrap();
    let (results, events) = run(0, root.path(), "--plan plan.json --time-limit 15 --set catch_up=600");
    assert!(has_summary(&events, "but was not seen to acknowledge a write"), "{results}");
    assert!(results["ran_seconds"].as_f64() > Some(35.0), "{results}");
}
