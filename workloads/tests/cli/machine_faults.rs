//! Power, disks, clocks and members, on programs that know nothing of Shardquake.

#![cfg(target_os = "linux")]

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
#[ignore = "needs python3 and user namespaces"]
fn a_lease_must_allow_for_the_drift_that_its_target_states() {
    let root = copy_of("tests/toys");
    fs::write(root.path().join("drift.toml"), "base = 'leases.toml'\nmax_clock_drift = 0.9").unwrap();
    let with_steps = |count: u8| {
        let step = |at| serde_json::json!({"at": at, "lasts": 0.9, "fault": "clock", "variant": "drift", "pick": at});
        let plan = serde_json::json!({"steps": (0..count).map(step).collect::<Value>()});
        fs::write(root.path().join("plan.json"), plan.to_string()).unwrap();
        format!("--target drift.toml {LIGHT} --plan plan.json --seed 1 --time-limit {}", count + 1)
    };
    assert!(loses_writes(&json(1, root.path(), &(with_steps(60) + " --stop-on-anomaly"))));
    json(0, root.path(), &(with_steps(5) + " --set lease=monotonic-with-margin"));
}

/// How many seconds the first time of day in a line of a node's log is ahead of the stamp that the line was given.
fn lead_in(line: &str) -> Option<i64> {
    let seconds = |word: &str| {
        let parts: Vec<i64> = word.split(':').map(|part| part.parse().ok()).collect::<Option<_>>()?;
        (parts.len() == 3).then(|| parts[0] * 3600 + parts[1] * 60 + parts[2])
    };
    let mut times = line.split(|letter: char| !letter.is_ascii_digit() && letter != ':').filter_map(seconds);
    let (stamp, own) = (times.next()?, times.next()?);
    // Leaving out whole quarters of an hour leaves out the time zone, and midnight.
    Some((own - stamp + 450).rem_euclid(900) - 450)
}

#[test]
#[ignore = "needs etcd-server and user namespaces"]
fn the_clock_of_one_etcd_member_moves() {
    let root = tempfile::tempdir().unwrap();
    let plan = serde_json::json!({"steps": [{"at": 0.5, "lasts": 4, "fault": "clock", "variant": "lease"}]});
    fs::write(root.path().join("plan.json"), plan.to_string()).unwrap();
    let results = json(0, root.path(), &format!("--target etcd {LIGHT} --plan plan.json --time-limit 8 --out run"));
    assert_eq!(results["faults"]["clock"], 1, "{results}");
    let was_a_minute_behind = |node: &&str| {
        let log = fs::read_to_string(root.path().join(format!("run/nodes/{node}.log"))).unwrap();
        log.lines().filter_map(lead_in).any(|lead| (-65..=-60).contains(&lead))
    };
    assert_eq!(["n1", "n2", "n3"].into_iter().filter(was_a_minute_behind).count(), 1);
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_clock_run_that_is_killed_leaves_no_temporary_files() {
    let (root, temporary) = (with_plan(&[(0.1, "clock", "jump")]), tempfile::tempdir().unwrap());
    let line = format!("--target target.toml {LIGHT} --plan plan.json --time-limit 60 --out run");
    let mut run = shardquake(root.path(), &line).env("TMPDIR", temporary.path()).spawn().unwrap();
    eventually("the clock has moved", || {
        events(&root.path().join("run")).iter().any(|event| event.to_string().contains("moved the clock"))
    });
    run.kill().unwrap();
    run.wait().unwrap();
    assert_eq!(fs::read_dir(&temporary).unwrap().count(), 0);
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

/// The step is too short for any call to come in its planned time.
fn with_a_moments_full_disk() -> tempfile::TempDir {
    let root = copy_of("tests/toys");
    let plan = serde_json::json!({"steps": [{"at": 1.5, "lasts": 0.001, "fault": "disk", "variant": "full"}]});
    fs::write(root.path().join("plan.json"), plan.to_string()).unwrap();
    root
}

#[test]
fn a_disk_stays_full_until_a_preallocated_log_grows() {
    let root = with_a_moments_full_disk();
    let line = format!("{LIGHT} --groups 1 --knob segment_bytes=16384 --plan plan.json --time-limit 4 --seed 1");
    let results = json(0, root.path(), &line);
    assert_eq!(results["faults"]["disk"], 1, "{results}");
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_full_disk_that_no_call_meets_makes_the_run_unknown() {
    let root = with_a_moments_full_disk();
    let line = format!("--target target.toml --set storage=msync {LIGHT} --plan plan.json --time-limit 2");
    let results = json(2, root.path(), &line);
    assert_eq!(results["doubts"][0]["kind"], "fault-untested", "{results}");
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

#[test]
#[ignore = "needs every preset's server, and takes minutes"]
fn nightly_the_presets_are_valid_under_clock() {
    let root = tempfile::tempdir().unwrap();
    json(0, root.path(), "--target etcd --nemesis kill,power,clock");
    for target in ["redis", "redis-sentinel", "zookeeper", "postgres", "mariadb"] {
        json(0, root.path(), &format!("--target {target} --nemesis clock --time-limit 20"));
    }
}
