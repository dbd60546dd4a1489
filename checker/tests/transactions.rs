//! Transactions, on small histories that each show one thing.

use checker::Consistency::{self, *};
use checker::{Builtin, Error, History, Options, Relation, Report, Verdict};

/// Events are separated by `|`, and `0 [[:r :x nil]]` is short for an invocation and its `ok`.
fn history(events: &str) -> History {
    let line = |event: &str| match event.trim().split_once(" [") {
        Some((process, steps)) if !process.contains(':') => {
            format!("{process} :invoke :txn [{steps}\n{process} :ok :txn [{steps}\n")
        }
        Some((start, steps)) => format!("{start} :txn [{steps}\n"),
        None => panic!("{event}"),
    };
    History::parse(events.split('|').map(line).collect::<String>().as_bytes(), None).unwrap()
}

fn check(history: &History, model: Builtin, level: Consistency) -> Result<Report, Error> {
    let mut options = Options::default();
    options.consistency = Some(level);
    checker::check(history, model, &options)
}

fn has(report: &Report, kind: &str) -> bool {
    report.anomalies.iter().any(|anomaly| anomaly.kind == kind)
}

/// `weakest` are the weakest levels that forbid it.
#[track_caller]
fn shows(kind: &str, weakest: &[Consistency], events: &str) {
    let model = if events.contains(":w ") { Builtin::RwRegister } else { Builtin::ListAppend };
    let history = history(events);
    let forbidding: Vec<_> =
        Consistency::all().filter(|level| weakest.iter().any(|&weak| level.implies(weak))).collect();
    for level in Consistency::all() {
        let report = check(&history, model, level).unwrap();
        let verdict = if forbidding.contains(&level) { Verdict::Invalid } else { Verdict::Valid };
        assert_eq!((report.verdict, &report.summary.ruled_out), (verdict, &forbidding), "{kind} at {level}: {report}");
    }
    let report = check(&history, model, weakest[0]).unwrap();
    let anomaly =
        report.anomalies.iter().find(|anomaly| anomaly.kind == kind).unwrap_or_else(|| panic!("no {kind}: {report}"));
    let again = check(&history.trimmed_excerpt(&anomaly.witness), model, weakest[0]).unwrap();
    assert!(has(&again, kind), "the witness of {kind}: {again}");
}

const SKEW: &[Consistency] = &[SnapshotIsolation, RepeatableRead];

#[test]
fn each_cycle_has_elles_name_and_is_forbidden_where_elle_forbids_it() {
    shows(
        "G0",
        &[ReadUncommitted],
        "0 [[:append :x 1] [:append :y 1]] | 1 [[:append :x 2] [:append :y 2]] | 2 [[:r :x [1 2]] [:r :y [2 1]]]",
    );
    shows("G1c", &[ReadCommitted], "0 [[:append :x 1] [:r :y [1]]] | 1 [[:append :y 1] [:r :x [1]]]");
    shows("G-single-item", SKEW, "0 [[:append :x 1] [:append :y 1]] | 1 [[:r :x nil] [:r :y [1]]]");
    shows(
        "G-nonadjacent-item",
        SKEW,
        "0 [[:append :x 1]] | 1 [[:append :y 1]] | 2 [[:r :x [1]] [:r :y []]] | 3 [[:r :x []] [:r :y [1]]]",
    );
    let both = "0 :invoke [[:r :x nil] [:w :y 1]] | 1 [[:r :y nil] [:w :x 1]] | 0 :ok [[:r :x nil] [:w :y 1]]";
    shows("G2-item", &[RepeatableRead], both);
    shows(
        "G-single-item-process",
        &[StrongSessionSnapshotIsolation],
        "0 [[:append :x 1]] | 0 [[:r :y nil]] | 0 [[:r :x nil]]",
    );
    shows("G1c-realtime", &[StrongSnapshotIsolation], "0 [[:r :x [1]]] | 1 [[:append :x 1]]");
    shows("G0-realtime", &[StrongSnapshotIsolation], "0 [[:append :x 1]] | 1 [[:append :x 2]] | 2 [[:r :x [2 1]]]");
}

#[test]
fn so_has_each_anomaly_that_is_no_cycle() {
    let failed = "0 :invoke [[:append :x 1]] | 0 :fail [[:append :x 1]]";
    shows("G1a", &[ReadCommitted], &format!("{failed} | 1 [[:r :x [1]]]"));
    shows("dirty-update", &[ReadCommitted], &format!("{failed} | 1 [[:append :x 2]] | 1 [[:r :x [1 2]]]"));
    shows("G1b", &[ReadCommitted], "0 [[:w :x 1] [:w :x 2]] | 1 [[:r :x 1]]");
    shows("future-read", &[ReadCommitted], "0 [[:r :x [1]] [:append :x 1]]");
    shows(
        "incompatible-order",
        &[ReadCommitted],
        "0 [[:append :x 1]] | 1 [[:append :x 2]] | 2 [[:r :x [1 2]]] | 3 [[:r :x [2]]]",
    );
    shows("duplicate-elements", &[ReadUncommitted], "0 [[:append :x 1]] | 1 [[:r :x [1 1]]]");
    shows("lost-update", SKEW, "0 [[:r :x nil] [:w :x 1]] | 1 [[:r :x nil] [:w :x 2]]");
    let around = "0 [[:append :x 1]] | 1 [[:append :x 3] [:append :x 4] [:r :x [3 1 4]]]";
    let report = check(&history(around), Builtin::ListAppend, Serializable).unwrap();
    let internal = report.anomalies.iter().find(|anomaly| anomaly.kind == "internal").unwrap();
    assert_eq!(history(around).excerpt(&internal.witness).operations().len(), 2);
    shows("internal", &[SnapshotIsolation], "0 [[:w :x 1] [:r :x nil]]");
}

#[test]
fn what_elle_lets_pass_is_caught() {
    shows("unwritten-value", &[ReadUncommitted], "0 [[:w :x 1]] | 1 [[:r :x 3]]");
    shows("G-single-item-realtime", &[StrongSnapshotIsolation], "0 [[:w :x 1]] | 1 [[:w :x 2]] | 2 [[:r :x 1]]");
    shows("G-single-item", SKEW, "0 :invoke [[:w :x 1] [:w :y 1]] | 1 [[:r :x 1] [:r :y nil]]");
    shows(
        "incompatible-order",
        &[ReadCommitted],
        "0 [[:append :x 1] [:append :x 2]] | 1 [[:append :x 3]] | 2 [[:r :x [2 1 3]]]",
    );
    shows(
        "snapshot-isolation-cycle-exists",
        SKEW,
        "0 [[:w :x 1] [:w :y 1]] | 1 [[:w :x 2] [:w :y 2]] | 2 [[:r :x 1] [:r :y 2]]",
    );
    let skew_and_one_key =
        "0 [[:r :x nil] [:append :y 1] [:append :z 1]] | 1 [[:r :y nil] [:append :x 1] [:append :z 2]]";
    shows("snapshot-isolation-cycle-exists", SKEW, skew_and_one_key);
}

#[test]
fn a_transaction_of_unknown_outcome_may_commit_late_or_never() {
    let unknown = "0 :invoke [[:append :x 1]] | 0 :info [[:append :x 1]] | 1 [[:r :x nil]]";
    for events in [unknown.into(), format!("{unknown} | 1 [[:r :x [1]]]")] {
        assert_eq!(check(&history(&events), Builtin::ListAppend, StrictSerializable).unwrap().verdict, Verdict::Valid);
    }
}

#[test]
fn the_cycle_is_a_shortest_one_and_each_edge_cites_its_values() {
    let chain: String = (1..50).map(|value| format!("{} [[:append :x {value}]] | ", value % 3)).collect();
    let all: Vec<String> = (1..50).map(|value| value.to_string()).collect();
    let events = format!("{chain} 4 [[:r :x [1 2]]] | 4 [[:r :x [{}]]]", all.join(" "));
    let report = check(&history(&events), Builtin::ListAppend, StrictSerializable).unwrap();
    let [anomaly] = &report.anomalies[..] else { panic!("{report}") };
    let told: Vec<_> = anomaly.cycle.iter().map(|step| (step.relation, &*step.explanation)).collect();
    let expected = [
        (Relation::Realtime, "#4 ended before #98 began"),
        (Relation::Rw, r#"#98 read key "x" as [1,2], without the 3 that #4 appended"#),
    ];
    assert_eq!((&told[..], anomaly.culprit, anomaly.edges.len()), (&expected[..], Some(98), 2));
}

#[test]
fn a_ring_of_many_transactions_is_found_and_named() {
    let link = |key: usize| format!("{key} [[:append {key} 1] [:r {} [1]]] | ", key - 1);
    let events = format!(
        "0 [[:append 0 1] [:append :x 1]] | {} 0 [[:r 4999 [1]] [:r :x nil]]",
        (1..5000).map(link).collect::<String>()
    );
    let report = check(&history(&events), Builtin::ListAppend, SnapshotIsolation).unwrap();
    assert_eq!((&*report.anomalies[0].kind, report.anomalies[0].cycle.len()), ("G-single-item", 5001));
}

#[test]
fn an_element_that_is_read_twice_is_ordered_by_its_first_place() {
    let events = "0 [[:append :x 2]] | 1 [[:append :x 3]] | 2 [[:r :x [3 2 3]]]";
    let report = check(&history(events), Builtin::ListAppend, StrictSerializable).unwrap();
    assert!(has(&report, "duplicate-elements") && has(&report, "G0-realtime"), "{report}");
}

#[test]
fn a_long_run_of_appends_is_told_by_its_ends() {
    let run: String = (1..500).map(|value| format!("0 [[:append :x {value}]] | ")).collect();
    let all: Vec<String> = (1..=500).map(|value| value.to_string()).collect();
    let reads = format!("1 [[:r :x nil] [:r :y [1]]] | 2 [[:r :x [{}]]]", all.join(" "));
    let events = format!("{run} 0 [[:append :x 500] [:append :y 1]] | {reads}");
    let report = check(&history(&events), Builtin::ListAppend, Serializable).unwrap();
    assert_eq!((&*report.anomalies[0].kind, report.anomalies[0].cycle.len()), ("G-single-item", 3));
}

#[test]
fn many_readers_that_miss_many_writers_do_not_multiply() {
    let events = |count: usize| {
        (0..count).map(|value| format!("0 [[:append :x {value}]] | 1 [[:r :x nil]]")).collect::<Vec<_>>()
    };
    let report = check(&history(&events(20_000).join("|")), Builtin::ListAppend, Serializable).unwrap();
    assert_eq!((report.verdict, report.summary.ruled_out.len()), (Verdict::Valid, 2), "{report}");
}

#[test]
fn what_proves_nothing_is_unknown() {
    let verdict = |events: &str| check(&history(events), Builtin::ListAppend, Serializable).unwrap().verdict;
    assert_eq!(verdict("0 [[:append :x 1]] | 1 [[:append :x 2]]"), Verdict::Unknown);
    assert_eq!(verdict("0 [[:append :x 1]] | 1 [[:append :x 1]] | 2 [[:r :x [1 1]]]"), Verdict::Unknown);
    assert_eq!(
        verdict("0 :invoke [[:append :x 1]] | 0 :fail [[:append :x 1]] | 0 [[:append :x 1]] | 2 [[:r :x [1]]]"),
        Verdict::Valid
    );
}

#[test]
fn files_may_lack_functions_processes_and_invocations() {
    let parse = |text: &str| History::parse(text.as_bytes(), None);
    let completions =
        parse("{:process 0 :type :ok :value [[:r :x [1]]]}\n{:type :ok :value [[:append :x 1]]}").unwrap();
    assert_eq!(check(&completions, Builtin::ListAppend, StrictSerializable).unwrap().verdict, Verdict::Valid);
    assert!(completions.warnings()[0].contains("no invocations"));
    assert!(checker::check(&completions, Builtin::MultiRegister, &Options::default()).is_err());

    let event = |kind: &str, steps: &str| format!("{{:type :{kind} :value [{steps}]}}\n");
    let [append, read] = ["[:append :x 1]", "[:r :x nil]"];
    let overlapping = [event("invoke", append), event("invoke", read), event("ok", append), event("ok", read)];
    let in_turn = [0, 2, 1, 3].map(|place| &*overlapping[place]);
    let verdict =
        |text: String| check(&parse(&text).unwrap(), Builtin::ListAppend, StrictSerializable).unwrap().verdict;
    assert_eq!((verdict(overlapping.concat()), verdict(in_turn.concat())), (Verdict::Valid, Verdict::Invalid));
    let ambiguous = parse(&[event("invoke", read), event("invoke", read), event("ok", read)].concat());
    assert!(ambiguous.unwrap_err().to_string().starts_with("line 3: the event has no process"));
}

#[test]
fn steps_that_are_not_the_models_are_refused_with_their_line() {
    let cases = [
        ("0 [[:r :x nil]] | 0 [[:r :x 1]]", "line 3: a read returns a list or nil, and not 1"),
        ("0 [[:append :x]]", "line 1: a step is [function key value]"),
        ("0 [[:w :x 1]]", "try the rw-register model"),
        ("0 [1 2]", "line 1: a transaction that is ok has a list of steps"),
    ];
    for (events, reason) in cases {
        let error = check(&history(events), Builtin::ListAppend, Serializable).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}
