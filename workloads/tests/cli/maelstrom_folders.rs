//! `check` on folders in the shapes that Maelstrom saves.

use crate::*;
use std::fs;

const LEVELS: &str = ":consistency-models [:strict-serializable]";

/// Each of the operations, which `|` separates, is a process, an `f`, a value, and after `=>` a result,
/// or `:fail` or `:info`. One that starts with `!` is final.
fn saved(workload: &str, settings: &str, operations: &str) -> tempfile::TempDir {
    let mut events = vec![":type :info, :process :nemesis, :f :start-partition, :value :one".to_string()];
    for operation in operations.split('|').map(str::trim) {
        let mark = if operation.starts_with('!') { ", :final? true" } else { "" };
        let (call, result) = operation.trim_start_matches('!').split_once(" => ").unwrap();
        let [process, f, value] = call.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!("{call}") };
        let event = |kind, value| format!(":type {kind}, :process {process}, :f :{f}, :value {value}{mark}");
        events.push(event(":invoke", value));
        events.push(match result {
            ":fail" => event(result, value) + r#", :error [:precondition-failed "it is not so"]"#,
            ":info" => event(result, value) + ", :error :net-timeout",
            _ => event(":ok", result),
        });
    }
    let lines = (0..).zip(events).map(|(index, event)| format!("{{:index {index}, :time {index}000, {event}}}\n"));
    let log = format!(
        "2024-01-01 10:00:00,000{{GMT}}\tINFO\t[jepsen test runner] jepsen.core: Running test:\n\
        {{:args []\n :db\n #object[maelstrom.db$db$reify__1\n         \"0x1\"]\n {settings}\n :workload :{workload}}}\n\n"
    );
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join(format!("store/{workload}/20240101T100000.000Z"));
    fs::create_dir_all(folder.join("node-logs")).unwrap();
    fs::write(folder.join("history.edn"), lines.collect::<String>()).unwrap();
    fs::write(folder.join("jepsen.log"), log).unwrap();
    std::os::unix::fs::symlink(folder, root.path().join("store/latest")).unwrap();
    root
}

/// Each ending comes with the first anomaly that it shows, or with none.
#[track_caller]
fn assert_endings(workload: &str, start: &str, endings: &[(&str, &str)]) {
    for (ending, kind) in endings {
        let root = saved(workload, LEVELS, &format!("{start} | {ending}"));
        let code = i32::from(!kind.is_empty());
        let results = json(code, root.path(), &format!("check store/latest --model {workload}"));
        assert_eq!(results["anomalies"][0]["kind"].as_str().unwrap_or_default(), *kind, "{ending}: {results}");
        json(code, root.path(), "check store/latest");
        fs::remove_file(root.path().join("store/latest/jepsen.log")).unwrap();
        json(code, root.path(), "check store/latest");
        if *kind != "unavailable" {
            json(code, root.path(), &format!("check store/latest/history.edn --model {workload}"));
        }
    }
}

#[test]
fn echo_and_ids() {
    let echo = |text| format!(r#"0 echo "a" => {{:echo "{text}", :in_reply_to 1, :type "echo_ok"}}"#);
    let endings = [(&*echo("a"), ""), (&echo("b"), "wrong-echo"), (r#"0 echo "a" => :info"#, "no-echo")];
    assert_endings("echo", &echo("a"), &endings);
    let endings = [
        (r#"1 generate nil => ["n1" 1] | 2 generate nil => :info"#, ""),
        ("1 generate nil => 123456789012345678901234567890N | 1 generate nil => 123456789012345678901234567891N", ""),
        (r#"1 generate nil => ["n0" 1]"#, "duplicate-id"),
    ];
    assert_endings("unique-ids", r#"0 generate nil => ["n0" 1]"#, &endings);
}

#[test]
fn sets() {
    let endings = [
        ("!0 read nil => [0 1] | !1 read nil => [1 0]", ""),
        ("!0 read nil => [0 1 1] | !1 read nil => [1 0]", ""),
        ("!0 read nil => [0 1] | !1 read nil => :fail", ""),
        ("!0 read nil => [0 1] | !1 read nil => [1]", "lost-element"),
        ("!0 read nil => [0] | !1 read nil => [0 1]", "lost-element"),
    ];
    assert_endings("broadcast", "0 broadcast 0 => 0 | 1 read nil => [] | 1 broadcast 1 => 1", &endings);
    assert_endings("broadcast", "0 broadcast 0 => :info", &[("!1 read nil => [0]", "unavailable")]);
    let endings =
        [("0 read nil => [0] | 1 read nil => [0]", ""), ("0 read nil => [0] | 1 read nil => []", "lost-element")];
    assert_endings("g-set", "0 add 0 => 0 | 1 read nil => []", &endings);
}

#[test]
fn counters() {
    let endings = [
        ("!0 read nil => 3 | !1 read nil => 3", ""),
        ("!0 read nil => 7 | !1 read nil => 3", ""),
        ("!0 read nil => 0 | !1 read nil => 3", "wrong-sum"),
        ("!0 read nil => 3 | !1 read nil => 5", "wrong-sum"),
    ];
    assert_endings("g-counter", "0 add 3 => 3 | 1 read nil => 3 | 1 read nil => 0 | 2 add 4 => :info", &endings);
    assert_endings("pn-counter", "0 add 5 => 5 | 0 add -2 => -2 | 1 read nil => -2 | 2 add 4 => :info", &endings);
}

#[test]
fn registers_and_logs() {
    let start =
        "1 read [0 nil] => :fail | 0 write [0 1] => [0 1] | 0 cas [0 [3 4]] => :fail | 0 cas [0 [1 2]] => [0 [1 2]]";
    let endings =
        [("1 read [0 nil] => [0 2] | 1 read [1 nil] => [1 nil]", ""), ("1 read [0 nil] => [0 1]", "stale-read")];
    assert_endings("lin-kv", start, &endings);

    let send = |offset, message| format!(r#"0 send [[:send "9" {message}]] => [[:send "9" [{offset} {message}]]]"#);
    let poll = |pairs| format!(r#"2 poll [[:poll]] => [[:poll {{"9" [{pairs}], "8" []}}]]"#);
    let assign = r#"2 assign ["9" "8"] => ["9" "8"]"#;
    let start = [&*send(0, 1), &send(2, 2), &send(3, 3), "1 crash nil => :info", assign, &poll("[0 1]")].join(" | ");
    let whole = format!("{assign} | {}", poll("[0 1] [2 2] [3 3]"));
    let endings = [
        (&*poll("[2 2] [3 3]"), ""),
        (&whole, ""),
        (&poll("[0 1] [2 2] [3 3]"), "nonmonotonic-poll"),
        (&format!("{} | {whole}", poll("[3 3]")), "poll-skip"),
        (&poll("[3 3]"), "lost-write"),
        (&poll("[2 2]"), "unseen"),
        (&format!("{whole} | {}", send(3, 4)), "inconsistent-offsets"),
    ];
    assert_endings("kafka", &start, &endings);
}

#[test]
fn transactions_are_held_to_the_levels_and_the_availability_that_the_test_had() {
    for (workload, write, found) in [("txn-list-append", ":append", "[1]"), ("txn-rw-register", ":w", "1")] {
        let stale = format!(
            "0 txn [[{write} 7 1]] => [[{write} 7 1]] | 0 txn [[:r 7 nil]] => [[:r 7 {found}]] \
            | 1 txn [[:r 7 nil]] => [[:r 7 nil]] | 2 txn [[{write} 8 1]] => :info"
        );
        let check = |code, settings: &str, flags: &str| {
            json(code, saved(workload, settings, &stale).path(), &format!("check store/latest {flags}"))
        };
        let weak = ":consistency-models\n (:read-uncommitted\n  :read-committed)\n :availability";
        check(1, LEVELS, &format!("--model {workload}"));
        check(0, LEVELS, "--consistency serializable");
        check(0, &format!("{weak} nil"), &format!("--model {workload}"));
        check(0, &format!("{weak} 0.75"), "");
        assert!(has(&check(1, &format!("{weak} :total"), ""), "unavailable"));
        assert_noted(&check(1, ":rate 5", ""), "no jepsen.log names the test's level");
        refused(saved(workload, ":consistency-models (:odd)", &stale).path(), "check store/latest", "in jepsen.log");
    }
}
