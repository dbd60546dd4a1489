use crate::*;
use std::fs;
use std::process::Stdio;

const STALE: &str =
    "0 :invoke :write 1\n0 :ok :write 1\n0 :invoke :write 2\n0 :ok :write 2\n1 :invoke :read nil\n1 :ok :read 1\n";

#[test]
fn an_invalid_history_gives_an_explanation_a_witness_and_a_report() {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir(root.path().join("store")).unwrap();
    fs::write(root.path().join("store/history.txt"), STALE).unwrap();
    let result = json(1, root.path(), "check store --model register --witness w.jsonl --report r.html");
    assert_eq!(result["anomalies"][0]["ops"], serde_json::json!([0, 2, 4]));
    let edges =
        serde_json::json!([{"from": 4, "to": 2, "type": "read-write"}, {"from": 2, "to": 4, "type": "real-time"}]);
    assert_eq!(result["anomalies"][0]["edges"], edges);
    assert_eq!(json(1, root.path(), "check w.jsonl --model register")["anomalies"], result["anomalies"]);
    assert!(fs::read_to_string(root.path().join("r.html")).unwrap().contains("missed #2 (write 2)"));

    let from_stdin = shardquake(root.path(), "check - --model register")
        .stdin(Stdio::from(fs::File::open(root.path().join("w.jsonl")).unwrap()))
        .output();
    assert!(exits(1, from_stdin.unwrap()).0.starts_with("INVALID"));
    refused(root.path(), "check w.jsonl --model register --witness ./w.jsonl", "will not be overwritten");
}

#[test]
fn nothing_proved_is_unknown_and_bad_input_is_254() {
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("empty"), "").unwrap();
    fs::write(root.path().join("stale"), STALE).unwrap();
    json(2, root.path(), "check empty --model kv");
    json(0, root.path(), "check empty --model kv --allow-empty");
    refused(root.path(), "check missing --model kv", "missing: No such file");
    refused(root.path(), "check stale", "--model");
    refused(root.path(), "check stale --model kv", "stale: line 1: the kv model has no operation \"write\"");
    refused(root.path(), "check stale --model register --key x", "no key \"x\"");
}

#[test]
fn ci_fails_at_once_if_the_corpus_that_is_named_is_missing() {
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.ci/run"));
    // With no cargo on its path, a script that went on would fail for that reason instead.
    command.env("PATH", "/usr/bin:/bin").env("SHARDQUAKE_CORPUS", "/nowhere").env_remove("SHARDQUAKE_CORPUS_URL");
    assert!(exits(1, command.output().unwrap()).1.contains("There is no corpus"));
}
