//! Power, disks, clocks and members, on programs that know nothing of Shardquake.

use crate::*;
use std::fs;

const LIGHT: &str = "--rate 200 --concurrency 6";

fn with_plan(steps: &[(f64, &str, &str)]) -> tempfile::TempDir {
    let root = copy_of("tests/toys");
    let step = |&(at, fault, variant): &(f64, &str, &str)| serde_json::json!({"at": at, "lasts": 0.5, "fault": fault, "variant": variant});
    let plan = serde_json::json!({"steps": steps.iter().map(step).collect::<Value>()});
    fs::write(root.path().join("plan.json"), plan.to_string()).unwrap();
    root
}

fn loses_writes(results: &Value) -> bool {
    has(results, "lost-write") || has(results, "stale-read")
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_rename_is_lost_unless_its_folder_is_synced() {
    let root = copy_of("tests/toys");
    let line = |storage| format!("--target target.toml {LIGHT} --nemesis power --seed 1 --set storage={storage}");
    assert!(loses_writes(&json(1, root.path(), &(line("rename") + " --time-limit 60 --stop-on-anomaly"))));
    json(0, root.path(), &(line("rename-and-sync") + " --time-limit 6"));
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_lease_is_broken_only_if_it_trusts_the_wall_clock() {
    let root = copy_of("tests/toys");
    let line = format!("--target leases.toml {LIGHT} --nemesis clock --seed 1");
    assert!(loses_writes(&json(
        1,
        root.path(),
        &format!("{line} --set lease=wall-clock --time-limit 60 --stop-on-anomaly")
    )));
    json(0, root.path(), &format!("{line} --time-limit 5"));
}

#[test]
#[ignore = "needs etcd-server and user namespaces"]
fn a_clock_that_did_not_move_is_no_fault() {
    let root = with_plan(&[(0.5, "clock", "jump")]);
    fs::write(root.path().join("go.toml"), "base = 'etcd-single'\nlacks = []").unwrap();
    assert_noted(
        &json(2, root.path(), &format!("--target go.toml {LIGHT} --plan plan.json --time-limit 2")),
        "it is a Go program",
    );
}

#[test]
#[ignore = "needs etcd-server and user namespaces"]
fn an_etcd_member_comes_back_from_a_failed_disk_a_damaged_file_and_its_removal() {
    let root = with_plan(&[(0.5, "disk", "write-error"), (1.0, "corrupt", "flip"), (1.5, "power", "group")]);
    let results = json(0, root.path(), &format!("--target etcd {LIGHT} --plan plan.json --time-limit 12 --out run"));
    assert_eq!(results["faults"], serde_json::json!({"corrupt": 1, "disk": 1, "power": 1}));
    assert!(events(&root.path().join("run")).iter().any(|event| event.to_string().contains("with an empty disk")));
}

#[test]
fn the_store_survives_failing_disks_and_damaged_files() {
    let root = with_plan(&[(0.5, "disk", "sync-error"), (1.0, "disk", "full"), (1.5, "corrupt", "cut")]);
    let results = json(0, root.path(), &format!("{LIGHT} --groups 1 --plan plan.json --time-limit 8 --seed 1"));
    assert_eq!(results["faults"]["corrupt"], 1, "{results}");
}

#[test]
#[ignore = "needs every preset's server, and takes minutes"]
fn nightly_power_loses_writes_just_where_syncs_are_switched_off() {
    let root = tempfile::tempdir().unwrap();
    for (target, setting) in
        [("redis", "appendfsync=everysec"), ("postgres", "fsync=off"), ("etcd", "unsafe_no_fsync=true")]
    {
        json(0, root.path(), &format!("--target {target} --nemesis power"));
        let results = json(1, root.path(), &format!("--target {target} --nemesis power --set {setting}"));
        assert!(loses_writes(&results) || has(&results, "incompatible-order"), "{results}");
    }
}
