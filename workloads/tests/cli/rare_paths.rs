//! Knobs, failpoints, invariants and reach marks, on real nodes.

#![cfg(target_os = "linux")]

use crate::*;
use serde_json::json;
use std::fs;

const LIGHT: &str = "--rate 400 --concurrency 16 --plan plan.json --out run";

fn planned(steps: impl IntoIterator<Item = Value>) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("plan.json"), json!({"steps": Vec::from_iter(steps)}).to_string()).unwrap();
    root
}

fn step(at: u32, fault: &str, variant: &str) -> Value {
    json!({"at": at, "lasts": 1.5, "fault": fault, "variant": variant, "pick": at})
}

#[test]
fn small_limits_reach_rare_paths_and_the_run_lists_them() {
    let root = planned([step(2, "failpoint", "log"), step(4, "reconfig", "swap"), step(5, "failpoint", "snapshot")]);
    let knobs = "--knob chunk_bytes=1 --knob duplicate_entries=2 --knob churn_percent=30 --knob late_retry_percent=10 \
                 --knob delete_percent=30 --knob cold_permille=50 --knob segment_bytes=4096 --knob sync_delay_ms=0 \
                 --knob echo_percent=100 --knob doubt_permille=50";
    let results = json(0, root.path(), &format!("{LIGHT} {knobs} --groups 2 --time-limit 8"));
    for mark in ["later-chunk", "duplicate-evicted", "key-deleted", "segment-rolled", "stale-step", "answer-withheld"] {
        assert!(results["reached"][mark].as_u64() > Some(0), "{mark}: {results}");
    }
    assert_eq!(results["reached"]["failpoint:vote-before-save"], 0, "zeros are listed");
    assert!(results["faults"]["failpoint"].as_u64() > Some(0), "{results}");

    let run = reports::RunFolder::open(&root.path().join("run")).unwrap();
    assert!(run.info.knobs["chunk_bytes"] == 1 && json!(run.info.knobs) == results["knobs"]);
    assert!(run.info.repeat.contains("--knob chunk_bytes=1"));
    let page = fs::read_to_string(run.report()).unwrap();
    assert!(page.contains("chunk_bytes=1") && page.contains("Not reached"));
    assert_eq!(json(0, root.path(), "report run")["reached"], results["reached"]);
}

#[test]
fn each_invariant_catches_a_bug_that_breaks_it() {
    for (bug, fault, variant, kind) in [
        ("dedup-left-behind", "reconfig", "move", "shard-changed-in-move"),
        ("serve-before-arrival", "migration", "slow", "shard-served-unowned"),
        ("dedup-not-in-snapshot", "snapshot", "restart", "replicas-diverged"),
        ("ack-before-sync", "power", "all", "log-forgotten"),
    ] {
        let root = planned((1..30).step_by(3).map(|at| step(at, fault, variant)));
        let mut run =
            shardquake(root.path(), &format!("{LIGHT} --groups 2 --replicas 1 --plant {bug}")).spawn().unwrap();
        eventually(kind, || events(&root.path().join("run")).iter().any(|event| event["value"]["kind"] == kind));
        run.kill().unwrap();
        run.wait().unwrap();
        assert!(has(&json(1, root.path(), "report run"), kind));
    }
}

#[test]
fn a_matrix_swarms_and_can_demand_every_rare_path() {
    let root = tempfile::tempdir().unwrap();
    let line = "matrix --workload append --nemesis none --groups 1 --replicas 1 --rate 200 --time-limit 2 --reach-all";
    let batch = json(2, root.path(), line);
    assert_eq!(batch["runs"][0]["results"]["verdict"], "valid");
    assert!(batch["never_reached"].as_array().unwrap().contains(&json!("log-truncated")), "{batch}");
    assert!(batch["runs"][0]["repeat"].as_str().unwrap().contains("--swarm"));
}

#[test]
fn mistakes_in_knobs_are_refused() {
    let root = tempfile::tempdir().unwrap();
    for (knob, reason) in
        [("chunk=1", "the knobs are chunk_bytes"), ("chunk_bytes=0", "from 1 to"), ("chunk_bytes=big", "whole number")]
    {
        refused(root.path(), &format!("--knob {knob}"), reason);
    }
}
