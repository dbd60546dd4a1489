//! The `log` workload, on the server of `tests/toys/broker.py` and on its presets.

#![cfg(target_os = "linux")]

use crate::*;
use std::fs;

/// The toy is valid if no kinds are given, and otherwise shows one of them.
fn with_bug(bug: &str, kinds: &[&str]) {
    let root = copy_of("tests/toys");
    // The node is down until the load ends, so only the final polls can show what it forgets.
    let plan = r#"{"steps": [{"at": 2, "lasts": 60, "fault": "kill", "variant": "all"}]}"#;
    fs::write(root.path().join("plan.json"), plan).unwrap();
    let load = "--plan plan.json --time-limit 2.2 --rate 200 --concurrency 2 --seed 1 --out run";
    let code = i32::from(!kinds.is_empty());
    let results = json(code, root.path(), &format!("--target broker.toml --workload kafka {load} --set bug={bug}"));
    assert!(kinds.is_empty() || kinds.iter().any(|kind| has(&results, kind)), "{results}");
    json(code, root.path(), "check run");
}

#[test]
#[ignore = "needs python3 and user namespaces"]
fn a_broker_is_valid_only_without_its_bugs() {
    std::thread::scope(|threads| {
        threads.spawn(|| with_bug("none", &[]));
        threads.spawn(|| with_bug("skips", &["poll-skip"]));
        threads.spawn(|| with_bug("dirty", &["precommitted-read"]));
    });
}

#[test]
#[ignore = "needs python3 and user namespaces, and waits out the time to recover"]
fn nightly_the_final_polls_find_what_a_last_crash_loses() {
    with_bug("forgets", &["lost-write", "unseen"]);
}

#[test]
fn a_card_shows_the_offsets_and_keeps_messages_as_text() {
    let root = tempfile::tempdir().unwrap();
    let history = r#"
        {:process 0, :type :invoke, :f :send, :value [[:send 3 "<b>"] [:send 3 2]]}
        {:process 0, :type :ok, :f :send, :value [[:send 3 [40 "<b>"]] [:send 3 [41 2]]]}
        {:process 1, :type :invoke, :f :poll, :value [[:poll]]}
        {:process 1, :type :ok, :f :poll, :value [[:poll {3 [[41 2]]}]]}"#;
    fs::write(root.path().join("history.edn"), history).unwrap();
    let results = json(1, root.path(), "check history.edn --model kafka --report report.html --witness small.jsonl");
    assert!(has(&results, "lost-write") && has(&json(1, root.path(), "check small.jsonl --model log"), "lost-write"));
    let page = fs::read_to_string(root.path().join("report.html")).unwrap();
    for part in [r#"<th scope="col">40</th>"#, "missed <code>&quot;&lt;b&gt;&quot;</code>", "send 2 to 3 → offset 41"]
    {
        assert!(page.contains(part), "{part}");
    }
}

#[test]
#[ignore = "needs nats-server, redis-server and user namespaces"]
fn the_presets_keep_their_logs() {
    std::thread::scope(|threads| {
        for target in ["nats", "redis-streams"] {
            let line = format!("--target {target} --nemesis none --rate 100 --concurrency 3 --time-limit 2 --seed 1");
            threads.spawn(move || json(0, tempfile::tempdir().unwrap().path(), &line));
        }
    });
}

/// The preset is valid with the first flags, and loses acknowledged messages with the second.
fn loses_messages_only_with(target: &str, safe: &str, weak: &str) {
    let root = tempfile::tempdir().unwrap();
    let line = format!("--target {target} --rate 100 --time-limit 30");
    json(0, root.path(), &format!("{line} {safe}"));
    let results = json(1, root.path(), &format!("{line} {weak}"));
    assert!(has(&results, "lost-write") || has(&results, "unseen"), "{results}");
}

#[test]
#[ignore = "needs nats-server and user namespaces, and takes minutes"]
fn nightly_jetstream_loses_acknowledged_messages_when_the_power_goes() {
    loses_messages_only_with("nats", "--nemesis kill,pause", "--nemesis power");
}

/// Redis mishandles a transaction that a power cut tears, however it syncs, as `docs/findings.md` explains.
fn redis_streams_without_transactions(folder: &Path) -> String {
    let path = folder.join("plain.toml");
    fs::write(&path, "base = 'redis-streams'\noperations = ['assign', 'send', 'poll']").unwrap();
    path.display().to_string()
}

#[test]
#[ignore = "needs redis-server and user namespaces, and takes minutes"]
fn nightly_redis_streams_lose_single_messages_only_if_they_are_synced_late() {
    let root = tempfile::tempdir().unwrap();
    let target = redis_streams_without_transactions(root.path());
    loses_messages_only_with(&target, "--nemesis kill,power", "--nemesis power --set appendfsync=everysec");
}

#[test]
#[ignore = "needs redis-server and user namespaces"]
fn nightly_redis_streams_break_transactions_only_if_their_writes_tear() {
    let root = tempfile::tempdir().unwrap();
    let plan = include_str!("../../../findings/torn-multi.json");
    fs::write(root.path().join("torn.json"), plan).unwrap();
    fs::write(root.path().join("whole.json"), plan.replace("torn", "nothing")).unwrap();
    let line = "--target redis-streams --rate 100 --time-limit 12 --plan";
    json(0, root.path(), &format!("{line} whole.json"));
    let results = json(1, root.path(), &format!("{line} torn.json"));
    assert!(["int-poll-skip", "poll-skip", "unseen", "lost-write"].iter().any(|kind| has(&results, kind)), "{results}");
}
