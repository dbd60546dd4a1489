//! Sets, counters, queues, ids and banks, on the server of `tests/toys/containers.py`.

#![cfg(target_os = "linux")]

use crate::*;

#[test]
#[ignore = "needs python3 and user namespaces"]
fn what_a_last_crash_loses_is_found_and_comes_first() {
    let cases = [
        ("set", "lost-element"),
        ("counter", "lost-write"),
        ("total-queue", "lost-element"),
        ("unique-ids", "duplicate-id"),
        ("bank", "lost-write"),
    ];
    let run = |code, workload, forgets| {
        let root = copy_of("tests/toys");
        // The node is down until the load ends, so only the final reads can show anything.
        let plan = r#"{"steps": [{"at": 1.5, "lasts": 60, "fault": "kill", "variant": "all"}]}"#;
        std::fs::write(root.path().join("plan.json"), plan).unwrap();
        let load = "--plan plan.json --time-limit 1.7 --rate 200 --concurrency 1 --seed 1";
        json(
            code,
            root.path(),
            &format!("--target containers.toml {load} --workload {workload} --set forgets={forgets}"),
        )
    };
    std::thread::scope(|threads| {
        for (workload, kind) in cases {
            threads.spawn(move || {
                run(0, workload, 0);
                let results = run(1, workload, 12);
                assert_eq!(results["anomalies"][0]["kind"], kind, "{results}");
            });
        }
    });
}
