#![cfg(target_os = "linux")]

use crate::*;
use std::fs;
use std::process::Stdio;

const LIGHT: &str = "--rate 200 --concurrency 12";

/// A copy of the example, with one piece of its TOML replaced.
fn example(old: &str, new: &str) -> tempfile::TempDir {
    let root = copy_of("examples/own-system");
    edit(&root.path().join("target.toml"), old, new);
    root
}

#[test]
fn mistakes_in_a_target_are_refused_before_anything_starts() {
    let root = tempfile::tempdir().unwrap();
    let good = "nodes = ['a']\nworkloads = ['append']\ncommands = [['sh', '{{ name }}']]\nready = ['sh']\nclient.command = ['sh']\n";
    let mistakes = [
        ("ready", "redy", "", "line 4"),
        ("{{ name }}", "{{ nmae }}", "", "in commands: undefined value"),
        ("['a']", "['a', 'a']", "", "named twice"),
        (
            "ready = ['sh']",
            "ready = ['no-such-program']",
            "",
            "in ready: it runs no-such-program, which is not installed",
        ),
        ("ready", "requires.no-such-server = 'its-package'\nready", "", "install the package its-package"),
        ("ready", "files.'../x' = ''\nready", "", "outside the node's folder"),
        ("", "", "--nemesis failpoint", "cannot take the failpoint fault"),
        ("ready", "lacks = ['power']\nready", "--nemesis power", "cannot take the power fault"),
        ("", "", "--workload register", "cannot run the register workload"),
        ("", "", "--plant stale-read", "has no bugs to plant"),
        ("", "", "--replicas 5", "are for shardkv"),
    ];
    for (old, new, flags, reason) in mistakes {
        fs::write(root.path().join("t.toml"), good.replacen(old, new, 1)).unwrap();
        refused(root.path(), &format!("--target t.toml {flags}"), reason);
    }
    assert!(!root.path().join("runs").exists());
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn nightly_the_example_is_valid_under_every_fault_and_invalid_with_local_reads() {
    let results = json(
        0,
        example("", "").path(),
        &format!("--target target.toml {LIGHT} --nemesis all --time-limit 30 --seed 1"),
    );
    let faults = ["partition", "packet", "kill", "pause", "power", "clock", "read-only"];
    assert!(faults.iter().all(|fault| results["faults"][fault].as_u64() > Some(0)), "{results}");
    let results = json(
        1,
        example("", "").path(),
        &format!("--target target.toml {LIGHT} --time-limit 60 --seed 1 --stop-on-anomaly --set local_reads=true"),
    );
    assert!(has(&results, "stale-read") || has(&results, "lost-write"), "{results}");
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_client_that_hangs_dies_or_prints_rubbish_yields_only_unknown_outcomes() {
    let clients = [
        ("sleep 600", "no answer"),
        ("echo oh >&2", "the client died"),
        ("read l; echo ok", "not one line of JSON"),
        (r#"read l; echo {\"type\":\"ok\"}"#, "should have the id"),
    ];
    for (script, message) in clients {
        let root =
            example(r#"["python3", "{{ here }}/client.py", "{{ address }}"]"#, &format!("['sh', '-c', '{script}']"));
        let child = shardquake(root.path(), "--target target.toml --nemesis none --concurrency 1 --out run")
            .stderr(Stdio::null())
            .spawn();
        let (mut child, history) =
            (child.unwrap(), || fs::read_to_string(root.path().join("run/history.jsonl")).unwrap_or_default());
        eventually(message, || history().contains(message));
        let nodes = || {
            fs::read_dir("/proc")
                .unwrap()
                .flatten()
                .filter(|entry| fs::read_link(entry.path().join("cwd")).is_ok_and(|cwd| cwd.starts_with(root.path())))
                .count()
        };
        assert!(nodes() >= 3);
        child.kill().unwrap();
        child.wait().unwrap();
        eventually("kill -9 has left no process", || nodes() == 0);
        assert!(!history().contains(r#""type":"ok""#) && !history().contains(r#""type":"fail""#));
        assert_eq!(
            fs::read_to_string(root.path().join("run/nodes/clients.a.log")).unwrap().contains("oh"),
            script.contains("oh")
        );
    }
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_client_that_is_slow_to_start_is_waited_for() {
    let slow = r#"["sh", "-c", "sleep 4.2; exec python3 {{ here }}/client.py {{ address }}"]"#;
    let root = example(r#"["python3", "{{ here }}/client.py", "{{ address }}"]"#, slow);
    let line = "--target target.toml --nemesis none --concurrency 1 --time-limit 600 --out run";
    let mut child = shardquake(root.path(), line).stderr(Stdio::null()).spawn().unwrap();
    let history = || fs::read_to_string(root.path().join("run/history.jsonl")).unwrap_or_default();
    eventually("an operation has succeeded", || history().contains(r#""type":"ok""#));
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(!history().contains("no answer"));
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn commands_that_always_fail_make_the_run_unknown_and_say_why() {
    let root = example("[client]", "reconfigure = ['sh', '-c', 'echo boom >&2; exit 3']\n[client]");
    let results = json(2, root.path(), &format!("--target target.toml {LIGHT} --time-limit 8 --seed 1"));
    let notes = results["notes"].to_string();
    assert!(notes.contains("the reconfigure command never succeeded") && notes.contains("boom"), "{notes}");
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_node_that_does_not_come_up_has_its_log_shown() {
    let root = example("settings.json\"]]", "missing.json\"]]");
    refused(root.path(), "--target target.toml", "Z FileNotFoundError");
    assert_eq!(json(254, root.path(), "--target target.toml --until-invalid")["runs"].as_array().unwrap().len(), 1);
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_client_that_never_works_makes_the_run_unknown_and_one_that_reads_garbage_invalid() {
    let line = "--target target.toml --nemesis none --concurrency 2 --rate 50 --time-limit 1";
    let client = r#"["python3", "{{ here }}/client.py", "{{ address }}"]"#;
    let results = json(2, example(client, "['false']").path(), line);
    assert!(results["notes"].to_string().contains("the client died"), "{results}");

    let root = example(client, r#"['sed', '-u', 's/,"value".*/,"type":"ok","value":"torn"}/']"#);
    let target = fs::read_to_string(root.path().join("target.toml")).unwrap();
    fs::write(
        root.path().join("target.toml"),
        target.replace(r#"workloads = ["append""#, r#"workloads = ["register""#),
    )
    .unwrap();
    assert!(has(&json(1, root.path(), line), "unwritten-value"));
}

#[test]
#[ignore = "needs redis-server and user namespaces"]
fn the_redis_preset_takes_any_number_of_nodes_and_names_the_one_that_answered() {
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("five.toml"), "base = 'redis-sentinel'\nnodes = ['a', 'b', 'c', 'd', 'e']").unwrap();
    json(0, root.path(), &format!("--target five.toml {LIGHT} --nemesis none --time-limit 2 --out run"));
    // A write that is credited to the client's own node would pass for the end of a failover.
    let answered = events(&root.path().join("run")).into_iter().filter(|event| event["type"] == "ok");
    assert_eq!(answered.map(|event| event["node"].clone()).find(|node| node != "a"), None);
}

/// Not every failover shows the weakness, so the limit has room for many. Most runs stop at the first.
fn assert_shows(target: &str, kind: &str) {
    let line = format!("--target {target} --rate 500 --seed 1 --time-limit 240 --stop-on-anomaly");
    assert!(has(&json(1, tempfile::tempdir().unwrap().path(), &line), kind), "{target}");
}

#[test]
#[ignore = "needs etcd-server, zookeeper and user namespaces"]
fn the_presets_show_each_systems_documented_behaviour() {
    for flags in ["etcd --nemesis partition,kill,pause", "zookeeper"] {
        json(0, tempfile::tempdir().unwrap().path(), &format!("--target {flags} --rate 500 --seed 1 --time-limit 20"));
    }
    assert_shows("etcd-serializable", "stale-read");
}

#[test]
#[ignore = "needs redis-server, zookeeper and user namespaces, and can take minutes"]
fn nightly_local_reads_are_stale_and_a_sentinels_failover_loses_writes() {
    assert_shows("zookeeper-local-reads", "stale-read");
    assert_shows("redis-sentinel", "lost-write");
}
