//! The checkers, on histories of a few operations.

use super::MaelstromWorkload;
use crate::api::Workload;
use crate::targets::maelstrom::Options;
use checker::{History, Verdict};
use itertools::Itertools;
use serde_json::{Value, json};

/// Each line is a node, an `f`, a value, and a result or else `fail:ERROR` or `info`. The line `-` is the last healing.
fn history(lines: &str) -> History {
    let mut events = Vec::new();
    let mut is_healed = false;
    for (number, line) in lines.split(';').map(str::trim).enumerate() {
        let [node, f, value, result] = line.split(' ').collect::<Vec<_>>()[..] else {
            events.push(json!({"process": "harness", "type": "info", "f": "healed", "value": {}}));
            is_healed = true;
            continue;
        };
        let process = if result == "info" { 100 + number } else { usize::from(node == "n1") };
        let value: Value = value.parse().unwrap();
        let (f, key) = f.split_once('@').map_or((f, None), |(f, key)| (f, Some(key)));
        let event = |kind: &str, value: &Value, error: Option<&str>| json!({"process": process, "type": kind, "f": f, "key": key, "value": value, "node": node, "error": error, "final": is_healed});
        events.push(event("invoke", &value, None));
        events.push(match result.strip_prefix("fail:") {
            Some(error) => event("fail", &value, Some(error)),
            None if result == "info" => event("info", &value, None),
            None => event("ok", &result.parse().unwrap(), None),
        });
    }
    let text: Vec<String> = events.iter().map(Value::to_string).collect();
    History::parse(text.join("\n").as_bytes(), None).unwrap()
}

/// The kinds of anomaly, or else the verdict.
fn judged(workload: &str, level: &str, lines: &str) -> String {
    let variables = [("bin", "-"), ("consistency-models", level)].map(|(name, value)| (name.into(), value.into()));
    let all = MaelstromWorkload::all(&Options::from_variables(&variables.into()).unwrap());
    let checker = all.iter().find(|one| one.name() == workload).unwrap().checker();
    let report = checker.check(&history(lines), &Default::default()).unwrap();
    let mut kinds = report.anomalies.iter().map(|anomaly| &anomaly.kind).sorted().dedup();
    if report.verdict == Verdict::Invalid { kinds.join(" ") } else { report.verdict.to_string() }
}

#[track_caller]
fn assert_judged(workload: &str, start: &str, cases: &[(impl std::fmt::Display, &str)]) {
    for (rest, expected) in cases {
        assert_eq!(judged(workload, "serializable", &format!("{start}; {rest}")), *expected, "{rest}");
    }
}

#[test]
fn a_refused_cas_must_have_had_its_reason() {
    let cases = [
        ("n1 cas@0 [2,3] fail:precondition-failed", "valid"),
        ("n1 cas@0 [1,3] fail:temporarily-unavailable", "valid"),
        ("n1 cas@0 [1,3] fail:precondition-failed", "wrong-refusal"),
        ("n1 cas@0 [2,3] fail:key-does-not-exist", "wrong-refusal"),
    ];
    assert_judged("lin-kv", "n0 write@0 1 1; n0 read@0 null 1", &cases);
}

#[test]
fn logs_keep_their_messages_and_their_commits() {
    let polled = |pairs: &str, committed| format!(r#"{{"msgs":{{"k":[{pairs}]}},"committed":{committed}}}"#);
    let poll = |from, pairs| format!(r#"n1 poll {{"k":{from}}} {}"#, polled(pairs, false));
    let whole = "[2,1],[5,2]";
    let ending = |on_n0: &str, listed: &str| {
        let node =
            |node, pairs| format!(r#"{node} drain {{"k":5}} {}; {node} list {{"k":2}} {listed}"#, polled(pairs, false));
        format!("-; {}; {}", node("n0", on_n0), node("n1", whole))
    };
    let right = ending(whole, r#"{"k":2}"#);
    let cases = [
        (right.clone(), "valid"),
        (format!("{}; {right}", poll(0, "[5,2]")), "poll-skip"),
        (format!("{}; {right}", poll(3, whole)), "nonmonotonic-poll"),
        (format!(r#"n1 send ["k",3] 5; {right}"#), "inconsistent-offsets unseen"),
        (format!(r#"n1 send ["k",3] 4; {right}"#), "int-poll-skip lost-write"),
        (format!("{}; {right}", poll(6, "[6,2]")), "duplicate"),
        (format!("{}; {right}", poll(6, "[6,9]")), "unwritten-value"),
        (format!(r#"n1 send ["k",3] fail:abort; {}; {right}"#, poll(6, "[6,3]")), "G1a"),
        (ending("[2,1]", r#"{"k":2}"#), "unseen"),
        (format!(r#"{right}; n1 tail {{"k":5}} {}"#, polled("", false)), "unseen"),
        (ending(whole, "{}"), "lost-commit"),
        (ending(whole, r#"{"k":0}"#), "valid"),
        (ending(whole, r#"{"k":3}"#), "valid"),
        (ending(whole, r#"{"k":5}"#), "valid"),
        (format!(r#"n0 list ["k"] {{}}; {right}"#), "valid"),
        (ending(whole, r#"{"k":6}"#), "uncommitted-offset"),
    ];
    let start = format!(r#"n0 send ["k",1] 2; n0 send ["k",2] 5; n0 poll {{"k":0}} {}"#, polled("[2,1]", true));
    assert_judged("kafka", &start, &cases);
}

#[test]
fn blind_writes_that_interleave_show_in_what_the_nodes_agree_on() {
    let txn = |node, steps: &str| format!("{node} txn {steps} {steps}");
    let duel = [txn("n0", r#"[["w",1,1],["w",2,1]]"#), txn("n1", r#"[["w",2,2],["w",1,2]]"#)].join("; ");
    let read = |node, [one, other]: [u8; 2]| {
        format!(r#"{node} txn [["r",1,null],["r",2,null]] [["r",1,{one}],["r",2,{other}]]"#)
    };
    let ending_in = |level, on_n0, on_n1| {
        judged("txn-rw-register", level, &format!("{duel}; -; {}; {}", read("n0", on_n0), read("n1", on_n1)))
    };
    assert_eq!(ending_in("read-uncommitted", [2, 1], [2, 1]), "G0");
    assert_eq!(ending_in("read-uncommitted", [1, 1], [2, 2]), "valid");
    assert_eq!(ending_in("read-atomic", [2, 2], [2, 2]), "valid");
    assert_eq!(ending_in("read-atomic", [2, 1], [2, 2]), "observed-transaction-vanishes");
}

#[test]
fn a_node_that_stores_nothing_proves_nothing() {
    let steps = r#"[["w",1,1],["r",1,1],["r",2,null]]"#;
    assert_eq!(judged("txn-rw-register", "read-committed", &format!("n0 txn {steps} {steps}")), "unknown");
}
