//! Run folders that are old, damaged or edited. `tests/format-1` is one that the first release
//! wrote. Never regenerate it.

use crate::*;
use std::fs;

#[test]
fn a_folder_of_the_first_release_gives_the_same_verdict_and_figures() {
    let root = copy_of("tests/format-1");
    let then: Value = fs::read_to_string(root.path().join("results.json")).unwrap().parse().unwrap();
    let now = json(0, root.path(), "report .");
    for field in ["format", "verdict", "seed", "ops", "faults", "coverage", "anomalies", "notes"] {
        assert_eq!(now[field], then[field], "{field}");
    }
    assert_eq!(json(0, root.path(), "check .")["ops"], then["ops"]);
}

#[test]
fn a_byte_order_mark_changes_nothing() {
    let root = copy_of("tests/format-1");
    for file in ["run.json", "results.json", "history.jsonl"].map(|name| root.path().join(name)) {
        fs::write(&file, format!("\u{feff}{}", fs::read_to_string(&file).unwrap().replace('\n', "\r\n"))).unwrap();
    }
    json(0, root.path(), "report .");
    json(0, root.path(), "check .");
}

#[test]
fn a_history_that_has_lost_operations_is_unknown() {
    let root = copy_of("tests/format-1");
    let path = root.path().join("history.jsonl");
    let history = fs::read_to_string(&path).unwrap();
    let lines: Vec<&str> = history.lines().collect();
    fs::write(&path, lines[..lines.len() / 3].join("\n")).unwrap();
    for command in ["check .", "check . --model kv", "report ."] {
        assert_noted(&json(2, root.path(), command), "results.json counts");
    }
}

#[test]
fn a_crash_or_a_standstill_makes_check_say_invalid() {
    for kind in ["crash", "no-progress"] {
        let root = copy_of("tests/format-1");
        let finding = format!(r#""f":"{kind}","value":{{"explanation":"oh"}}"#);
        edit(&root.path().join("history.jsonl"), r#""f":"healed","value":{}"#, &finding);
        assert!(has(&json(1, root.path(), "check ."), kind));
    }
}

#[test]
fn a_damaged_run_json_is_named() {
    let root = copy_of("tests/format-1");
    fs::write(root.path().join("run.json"), "{").unwrap();
    refused(root.path(), "check .", "cannot read ./run.json");
    assert_noted(&json(2, root.path(), "check . --model kv"), "run.json");
}
