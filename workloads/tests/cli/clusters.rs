//! The known answers of the presets for Consul, MongoDB and Redis Cluster.

#![cfg(target_os = "linux")]

use crate::*;

/// The preset is valid as it comes, and has one of these anomalies with the weak flags.
fn keeps_its_promise_unless(target: &str, weak: &str, kinds: [&str; 2]) {
    let root = tempfile::tempdir().unwrap();
    let line = format!("--target {target} --rate 100 --seed 1");
    json(0, root.path(), &format!("{line} --time-limit 30"));
    let results = json(1, root.path(), &format!("{line} {weak} --time-limit 180 --stop-on-anomaly"));
    assert!(kinds.iter().any(|kind| has(&results, kind)), "{results}");
}

const STALE_OR_LOST: [&str; 2] = ["stale-read", "lost-write"];

#[test]
#[ignore = "needs redis-server and user namespaces"]
fn a_redis_cluster_whose_slots_do_not_move_is_unknown() {
    let root = copy_of("presets");
    let line = "--target redis-cluster.toml --nemesis none --rate 100 --concurrency 6 --time-limit 4 --seed 1";
    assert!(json(0, root.path(), line)["faults"]["reconfigure"].as_u64() > Some(0));
    edit(&root.path().join("redis-cluster.toml"), r#""--move""#, r#""--no-such-flag""#);
    assert_noted(&json(2, root.path(), line), "the reconfigure command never succeeded");
}

#[test]
#[ignore = "needs redis-server and user namespaces, and takes minutes"]
fn nightly_redis_cluster_loses_writes_only_if_replicas_take_over() {
    keeps_its_promise_unless("redis-cluster", "--set promote_replicas=true", STALE_OR_LOST);
}

#[test]
#[ignore = "needs consul and user namespaces, and takes minutes"]
fn nightly_consul_is_stale_only_if_it_is_allowed_to_be() {
    keeps_its_promise_unless("consul", "--set reads=stale", STALE_OR_LOST);
}

#[test]
#[ignore = "needs mongodb and user namespaces, and takes minutes"]
fn nightly_mongodb_loses_writes_only_without_a_majority() {
    keeps_its_promise_unless("mongodb", "--set write_concern=1 --workload append", STALE_OR_LOST);
}

#[test]
#[ignore = "needs mongodb and user namespaces, and takes minutes"]
fn nightly_sharded_mongodb_reads_from_the_old_shard_only_if_it_is_allowed_to() {
    keeps_its_promise_unless("mongodb-sharded", "--set read_concern=available", STALE_OR_LOST);
}

#[test]
#[ignore = "needs consul, mongodb, redis-server and user namespaces, and takes minutes"]
fn nightly_these_presets_run_their_other_workloads() {
    let of_mongodb = &["append", "list-append", "rw-register", "set", "bank"][..];
    for (target, workloads) in [
        ("consul", &["append"][..]),
        ("mongodb", of_mongodb),
        ("mongodb-sharded", of_mongodb),
        ("redis-cluster", &["set", "set-full", "total-queue", "unique-ids"]),
    ] {
        for workload in workloads {
            let line = format!("--target {target} --workload {workload} --nemesis none --rate 100 --time-limit 10");
            json(0, tempfile::tempdir().unwrap().path(), &line);
        }
    }
}
