//! The `lock` workload, on the server of `tests/toys/locks.py` and on etcd.

#![cfg(target_os = "linux")]

use crate::*;

#[test]
fn a_lock_needs_its_own_model_and_a_lease_in_range() {
    let root = copy_of("tests/toys");
    refused(root.path(), "--exclusive", "--exclusive is for the lock model");
    edit(&root.path().join("locks.toml"), "300ms", "0s");
    refused(root.path(), "--target locks.toml", "lock.lease");
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_paused_holder_is_overtaken_and_only_a_fence_stops_its_write() {
    let run = |code, flags: &str| {
        let root = copy_of("tests/toys");
        let plan = r#"{"steps": [{"at": 0.2, "lasts": 2, "fault": "pause", "variant": "client"}]}"#;
        std::fs::write(root.path().join("plan.json"), plan).unwrap();
        let load = "--plan plan.json --time-limit 4 --rate 100 --concurrency 3 --seed 1 --out run";
        (json(code, root.path(), &format!("--target locks.toml {load} {flags}")), root)
    };
    std::thread::scope(|threads| {
        threads.spawn(|| {
            let (results, root) = run(0, "");
            let count = |figure: &str| results["figures"][figure].as_u64().unwrap();
            assert!(count("overlaps") > 0 && count("fenced") > 0, "{results}");
            let start = events(&root.path().join("run")).into_iter().find(|event| event["f"] == "start-pause").unwrap();
            assert!(start["value"]["summary"].as_str().unwrap().contains("which holds lock/"), "{start}");
            assert!(has(&json(1, root.path(), "check run --exclusive"), "overlapping-holders"));
        });
        threads.spawn(|| {
            let (results, root) = run(1, "--set bug=no-fence");
            assert_eq!(results["anomalies"][0]["kind"], "stale-write", "{results}");
            let page = std::fs::read_to_string(root.path().join("run/report.html")).unwrap();
            assert!(page.contains("A write got through the fence"));
        });
        threads.spawn(|| {
            let (results, root) = run(0, "--set bug=never-expires --exclusive");
            assert_eq!(results["figures"]["overlaps"], 0);
            // The folder knows what the run was held to.
            assert!(json(0, root.path(), "check run")["checked"].as_str().unwrap().contains("never overlap"));
        });
    });
}

#[test]
#[ignore = "needs etcd-server and user namespaces"]
fn nightly_the_holders_of_an_etcd_lock_overlap_under_pause_and_its_fence_holds() {
    let root = tempfile::tempdir().unwrap();
    let line = "--target etcd --workload lock --nemesis pause --rate 300 --concurrency 12 --time-limit 40 --out run";
    let results = json(0, root.path(), line);
    assert!(["overlaps", "fenced"].iter().all(|figure| results["figures"][figure].as_u64() > Some(0)), "{results}");
    assert!(has(&json(1, root.path(), "check run --exclusive"), "overlapping-holders"));
}
