//! Lines of a node's log as anomalies and as events.

#![cfg(target_os = "linux")]

use crate::up::Up;
use crate::*;
use serde_json::json;
use std::fs;

const SERVE: &str = "exec python3 {{ here }}/server.py {{ address }} fsync monotonic {{ address }}";
const RUN: &str = "--target node.toml --nemesis none --rate 50 --concurrency 2";

/// The toy of `server.py`, whose node first runs `script`.
fn toy(script: &str, keys: &str) -> tempfile::TempDir {
    let root = copy_of("tests/toys");
    let commands = json!([["sh", "-c", format!("{script}\n{SERVE}")]]);
    fs::write(root.path().join("node.toml"), format!("base = 'target.toml'\ncommands = {commands}\n{keys}")).unwrap();
    root
}

fn values(run: &Path, f: &str) -> Vec<Value> {
    events(run).into_iter().filter(|event| event["f"] == f).map(|mut event| event["value"].take()).collect()
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_panic_that_the_node_outlives_stops_the_run_and_is_in_its_history() {
    let script = r#"printf 'elected <b>\r\nthread \047w\377\047 panicked at a.rs:1:1:\nno quorum\n'"#;
    let root = toy(script, "logs.event = ['^elected .*>$']");
    let results = json(1, root.path(), &format!("{RUN} --time-limit 600 --stop-on-anomaly --out run"));
    let [anomaly] = &results["anomalies"].as_array().unwrap()[..] else { panic!("{results}") };
    assert_eq!(anomaly["kind"], "logged-anomaly");

    let run = root.path().join("run");
    fs::remove_dir_all(run.join("nodes")).unwrap();
    assert_eq!(json(1, root.path(), "report run")["anomalies"], results["anomalies"]);
    assert!(has(&json(1, root.path(), "check run"), "logged-anomaly"));
    let page = fs::read_to_string(run.join("report.html")).unwrap();
    for words in ["  elected &lt;b&gt;\n", "✗ thread 'w\u{fffd}' panicked", ", on a<", r#""name":"a log""#] {
        assert!(page.contains(words), "{words}");
    }
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn an_unfinished_line_after_a_flood_is_found_unless_the_file_says_otherwise() {
    // That is more than a log holds.
    let root =
        toy("yes $(printf 'x%.0s' $(seq 500)) | head -n 20000; printf 'panic: last words'", "logs.event = ['^x']");
    let results = json(1, root.path(), &format!("{RUN} --time-limit 0.5 --out run"));
    assert!(has(&results, "logged-anomaly"), "{results}");
    assert_noted(&results, "a logged 20000 events, of which the history has the first 1000");
    assert_eq!(values(&root.path().join("run"), "logged").len(), 1000);

    for (keys, is_found) in [
        ("logs.anomaly = []", false),
        ("logs.anomaly = ['other']", false),
        ("logs = { anomaly = ['other'], defaults = true }", true),
        ("logs.anomaly = []\n[role.main]\nlogs.anomaly = ['last w']", true),
    ] {
        let root = toy("echo 'panic: last words'", keys);
        let output = shardquake(root.path(), &format!("{RUN} --time-limit 0.1 --json")).output().unwrap();
        assert_eq!(has(&serde_json::from_slice(&output.stdout).unwrap(), "logged-anomaly"), is_found, "{keys}");
    }
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_panic_is_excused_only_while_a_fault_gives_cause_for_it() {
    let root = toy("mkfifo /tmp/$$.say; ln -s /tmp/$$.say say; cat <>/tmp/$$.say &", "");
    let up = Up::start(root.path(), "--target node.toml --out kept");
    let (kept, say) = (root.path().join("kept"), |words| up.shell(0, "a", &format!("printf '{words}' >say")));
    up.ask(0, "fault disk stall");
    say("panic: the disk is stuck\\n");
    eventually("the line is an event", || values(&kept, "logged").len() == 1);
    up.ask(0, "heal");
    assert!(values(&kept, "logged-anomaly").is_empty());

    up.ask(0, "fault partition replies");
    say("panic: for no reason\\n");
    eventually("the line is an anomaly", || values(&kept, "logged-anomaly").len() == 1);
    assert_eq!(values(&kept, "logged-anomaly")[0]["before"], json!(["panic: the disk is stuck"]));
}

#[test]
#[ignore = "needs python3"]
fn a_bad_pattern_is_refused_with_its_key_and_line() {
    for (keys, reason) in [
        ("[logs]\nanomaly = [\n'fine',\n'(open',\n]", "line 6 of node.toml, in logs.anomaly: regex parse error"),
        ("[role.main.logs]\nevent = ['a|']", "line 4 of node.toml, in role.main.logs.event: \"a|\" matches even"),
        ("logs.event = ['(a{999}){999}']", "line 3 of node.toml, in logs.event: Compiled regex exceeds"),
        ("logs.events = []", "line 3 of node.toml, in logs.events: unknown field"),
    ] {
        refused(toy("", keys).path(), RUN, reason);
    }
}
