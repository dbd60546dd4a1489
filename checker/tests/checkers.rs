//! Checkers of one's own, alone and beside the built-in ones.

use checker::{Anomaly, Builtin, Checker, History, Options, Report, Verdict};

fn history(events: &str) -> History {
    History::parse(events.replace('|', "\n").as_bytes(), None).unwrap()
}

fn blames_everything(history: &History) -> Report {
    let mut report = Report::of(history);
    report.add(Anomaly::new("mine", String::new()).involving(history, history.operations()));
    report
}

#[test]
fn the_worse_verdict_stands_in_either_order() {
    let history = history("0 :invoke :write 1|0 :ok :write 1|0 :invoke :read nil|0 :ok :read 1");
    let doubts = |history: &History| {
        let mut report = Report::of(history);
        report.doubt("too short");
        report
    };
    let verdict = |checker: Box<dyn Checker>| checker.check(&history, &Options::default()).unwrap().verdict;
    assert_eq!(verdict(Builtin::Register.and(|history: &History| Report::of(history))), Verdict::Valid);
    assert_eq!(verdict(Builtin::Register.and(doubts)), Verdict::Unknown);
    assert_eq!(verdict(doubts.and(Builtin::Register)), Verdict::Unknown);
    assert_eq!(verdict(blames_everything.and(Builtin::Register).and(doubts)), Verdict::Invalid);
}

#[test]
fn a_report_on_nothing_is_unknown() {
    assert_eq!(Report::of(&history("0 :invoke :take nil|0 :fail :take nil")).verdict, Verdict::Unknown);
}

#[test]
fn an_anomaly_names_a_few_operations_and_its_witness_holds_them_all() {
    let history = history(&"0 :invoke :take nil|0 :ok :take 1|".repeat(20));
    let anomaly = &blames_everything(&history).anomalies[0];
    assert_eq!((&anomaly.ops[..], anomaly.culprit), (&[0, 2, 4, 6, 8, 10, 12, 38][..], Some(38)));
    assert_eq!(history.witness(&anomaly.witness).operations().len(), 20);
}

#[test]
fn stored_anomalies_are_read_with_their_cycles_and_written_back_the_same() {
    let of_register = serde_json::json!({
        "kind": "stale-read", "key": "k", "explanation": "e", "ops": [2, 4],
        "edges": [{"from": 4, "to": 2, "type": "read-write"}, {"from": 2, "to": 4, "type": "real-time"}],
        "links": [{"from": 0, "to": 4, "type": "write-read"}, {"from": 0, "to": 2, "type": "write-write"}],
    });
    let of_transactions = serde_json::json!({
        "kind": "G-single-item-process", "key": null, "explanation": "e", "ops": [2, 4],
        "edges": [{"from": 4, "to": 2, "type": "read-write"}, {"from": 2, "to": 4, "type": "real-time"}],
        "cycle": [
            {"from": 4, "to": 2, "type": "rw", "key": "x", "explanation": "one"},
            {"from": 2, "to": 4, "type": "process", "explanation": "other"},
        ],
    });
    for (stored, is_explained) in [(of_register, false), (of_transactions, true)] {
        let anomaly: Anomaly = serde_json::from_str(&stored.to_string()).unwrap();
        assert_eq!((anomaly.cycle.len(), anomaly.has_explained_cycle()), (2, is_explained));
        assert_eq!(serde_json::to_value(&anomaly).unwrap(), stored);
    }
}
