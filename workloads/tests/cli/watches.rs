//! The `watch` workload, on the server of `tests/toys/watches.py` and on etcd.

#![cfg(target_os = "linux")]

use crate::*;

const SHORT: &str = "--workload watch --nemesis none --time-limit 1 --rate 300 --concurrency 3 --seed 1 --out run";

fn kinds(results: &Value) -> Vec<&str> {
    let mut kinds: Vec<&str> =
        results["anomalies"].as_array().unwrap().iter().flat_map(|one| one["kind"].as_str()).collect();
    kinds.dedup();
    kinds
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_server_that_splits_a_revision_is_caught_and_its_twin_is_valid() {
    json(0, copy_of("tests/toys").path(), &format!("--target watches.toml {SHORT}"));

    let root = copy_of("tests/toys");
    let results = json(1, root.path(), &format!("--target watches.toml {SHORT} --set bug=splits"));
    assert_eq!(kinds(&results), ["split-revision"]);
    let page = std::fs::read_to_string(root.path().join("run/report.html")).unwrap();
    assert!(page.contains("events did not come together"));
    json(1, root.path(), "check run/history.jsonl --model watch --witness small.jsonl");
    assert_eq!(kinds(&json(1, root.path(), "check small.jsonl --model watch")), ["split-revision"]);
}

#[test]
#[ignore = "needs python3 and user namespaces, and waits out the time to recover"]
fn nightly_a_stream_that_falls_silent_is_caught_although_a_new_one_would_work() {
    let results =
        json(1, copy_of("tests/toys").path(), &format!("--target watches.toml {SHORT} --set bug=falls-silent"));
    assert_eq!(kinds(&results), ["stalled-watch"]);
}

#[test]
#[ignore = "needs etcd-server and user namespaces"]
fn etcd_delivers_its_updates_over_streams_that_stay_open() {
    let root = tempfile::tempdir().unwrap();
    json(0, root.path(), &format!("--target etcd {SHORT}"));
    let continues = |event: &Value| event["f"] == "next" && event["value"][0]["events"].is_array();
    assert!(events(&root.path().join("run")).iter().any(continues));
}

#[test]
#[ignore = "needs etcd-server and user namespaces"]
fn nightly_etcds_watches_resume_after_faults() {
    let line = "--target etcd --workload watch --nemesis partition,kill,pause --rate 500";
    json(0, tempfile::tempdir().unwrap().path(), line);
}
