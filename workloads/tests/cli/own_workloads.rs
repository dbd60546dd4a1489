//! `init`, and workloads that are commands.

use crate::*;
use std::fs;

const TICKETS: &str = "--target target.toml --rate 200 --concurrency 4";

#[test]
#[ignore = "needs python3 and user namespaces"]
fn init_and_the_command_that_it_prints_give_a_verdict() {
    let root = tempfile::tempdir().unwrap();
    let printed = exits(0, shardquake(root.path(), "init .").output().unwrap()).0;
    let command = printed.lines().find_map(|line| line.strip_prefix("  shardquake ")).unwrap();
    json(0, root.path(), &format!("{command} --time-limit 12"));
    assert!(root.path().join(".github/workflows/shardquake.yml").exists());
}

#[test]
fn init_overwrites_nothing() {
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("client.py"), "mine").unwrap();
    refused(root.path(), "init .", "client.py already exists");
    assert_eq!(fs::read_dir(root.path()).unwrap().count(), 1);
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn the_ticket_example_catches_a_duplicate_and_passes_without_the_bug() {
    let root = copy_of("examples/tickets");
    let line = format!("{TICKETS} --nemesis kill --nemesis-interval 4 --time-limit 16 --seed 1");
    json(0, root.path(), &line);
    let results = json(1, root.path(), &format!("{line} --set save_every=20 --stop-on-anomaly"));
    assert!(has(&results, "duplicate-ticket") && results["anomalies"][0]["ops"].as_array().unwrap().len() == 2);
    for command in ["report runs/latest", "check runs/latest", "check runs/latest --target target.toml"] {
        assert_eq!(json(1, root.path(), command)["anomalies"][0], results["anomalies"][0], "{command}");
    }
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_command_that_dies_hangs_or_prints_nonsense_makes_the_run_unknown() {
    let generator = r#"["python3", "{{ here }}/generate.py"]"#;
    let checker = r#"["python3", "{{ here }}/check.py"]"#;
    for (command, script, words) in [
        (generator, "echo boom >&2; exit 3", "the generator ended with exit status: 3; its standard error ends:\nboom"),
        (generator, "yes hello", "the generator printed \"hello\""),
        (generator, "sleep 600", "the generator did not answer"),
        (checker, "echo boom >&2; exit 3", "its standard error ends:\nboom"),
        (checker, "echo fine", "the checker printed \"fine\""),
        (checker, "yes", "the checker printed more than 16 MiB"),
        (checker, "sleep 600", "the checker did not end within 2s"),
        (checker, r#"echo {\"verdict\":\"valid\"}; exit 1"#, "the checker ended with"),
    ] {
        let root = copy_of("examples/tickets");
        let target = root.path().join("target.toml");
        edit(&target, command, &format!("['sh', '-c', '{script}']"));
        edit(&target, "[workload.tickets]", "[workload.tickets]\ntimeout = '2s'");
        assert_noted(&json(2, root.path(), &format!("{TICKETS} --nemesis none --time-limit 0.5")), words);
    }
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_generator_can_be_judged_by_a_built_in_model() {
    let root = copy_of("tests/fake");
    let generator = r#"
import json, sys
for line in sys.stdin:
    asked = json.loads(line)
    read = {"f": "read", "key": "x"}
    if asked["phase"] == "final":
        print(json.dumps([read]), flush=True)
    else:
        print(json.dumps(read if asked["random"] % 2 else {"f": "write", "key": "x", "value": asked["unique"]}), flush=True)
"#;
    fs::write(root.path().join("generate.py"), generator).unwrap();
    let workload = "[workload.mine]\ngenerate = ['python3', '{{ here }}/generate.py']\nmodel = 'register'\n[client]";
    edit(&root.path().join("target.toml"), "[client]", workload);
    let line = "--target target.toml --workload mine --nemesis none --rate 100 --concurrency 2 --time-limit 1";
    json(0, root.path(), line);
    assert_noted(&json(2, root.path(), &format!("{line} --set mode=quoted")), "must not be in quotes");
    assert!(has(&json(1, root.path(), &format!("{line} --set mode=diverged")), "stale-read"));
    json(1, root.path(), "check runs/latest");
}
