//! Registers at levels below linearizability, in `check` and on the presets that promise no more.

use crate::*;
use serde_json::json;

#[test]
fn a_stale_read_is_sequential_and_a_missed_own_write_is_not() {
    let root = tempfile::tempdir().unwrap();
    for (name, reader) in [("stale", 1), ("own", 0)] {
        let history =
            format!("0 :invoke :write 1\n0 :ok :write 1\n{reader} :invoke :read nil\n{reader} :ok :read nil\n");
        std::fs::write(root.path().join(name), history).unwrap();
    }
    let check = |code, line: &str| json(code, root.path(), &format!("check --model register {line}"));
    let stale = check(1, "stale");
    assert!(
        stale["ruled_out"] == json!(["linearizable"])
            && stale["satisfied"].as_array().unwrap().contains(&json!("sequential"))
    );
    check(1, "stale --consistency linearizable,monotonic-reads");
    check(0, "stale --consistency sequential");
    check(0, "own --consistency monotonic-reads,monotonic-writes,writes-follow-reads");
    assert!(has(&check(1, "own --consistency sequential --report page.html --witness small"), "missed-own-write"));
    assert!(std::fs::read_to_string(root.path().join("page.html")).unwrap().contains("its own write"));
    check(1, "small --consistency read-your-writes");
    refused(
        root.path(),
        "check own --model register --consistency sequential,read-atomic",
        "read-atomic is not for the register model",
    );
    refused(root.path(), "check own --model mutex --consistency sequential", "not for the mutex model");
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs zookeeper and user namespaces, and takes minutes"]
fn nightly_the_local_reads_of_zookeeper_are_sequential_and_not_linearizable() {
    let has_stale_read = |workload: &&str| {
        let root = tempfile::tempdir().unwrap();
        let load = format!("--workload {workload} --nemesis packet,partition --time-limit 60 --out run");
        let results = json(0, root.path(), &format!("--target zookeeper-sequential {load}"));
        assert_eq!(results["consistency"], "sequential");
        json(0, root.path(), "check run");
        results["ruled_out"] == json!(["linearizable"])
            && has(&json(1, root.path(), "check run --consistency linearizable"), "stale-read")
    };
    // Not every run has a stale read, but each must be sequential.
    for workload in ["append", "register"] {
        assert!([workload; 4].iter().any(has_stale_read), "{workload}");
    }
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs redis-server and user namespaces"]
fn nightly_redis_replicas_keep_every_session_guarantee_but_read_your_writes() {
    let root = tempfile::tempdir().unwrap();
    json(0, root.path(), "--target redis-replicas --nemesis partition,pause --rate 500 --time-limit 30 --out run");
    assert!(has(&json(1, root.path(), "check run --consistency read-your-writes"), "missed-own-write"));
}
