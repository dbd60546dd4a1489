//! Predicate reads, on small histories that each show one thing.

use checker::Consistency::{self, *};
use checker::{Builtin, Error, History, Options, Relation, Report, Verdict};
use itertools::Itertools;

const LEVELS: [Consistency; 7] = [
    ReadUncommitted,
    ReadCommitted,
    RepeatableRead,
    SnapshotIsolation,
    Serializable,
    StrongSessionSerializable,
    StrictSerializable,
];

/// Operations are separated by `|`, and run one after another. Each is its steps or the rows of an `init`, perhaps
/// after `fail`, `info`, `final`, or `same` for the process of the first.
fn history(operations: &str) -> History {
    let events = |(process, operation): (usize, &str)| {
        let (word, value) = operation.split_at(operation.find(['[', '{']).unwrap());
        let (word, f) = (word.trim(), if value.starts_with('{') { "init" } else { "txn" });
        let (process, is_final) = (if word == "same" { 0 } else { process }, word == "final");
        let outcome = if ["fail", "info"].contains(&word) { word } else { "ok" };
        let event = |kind| format!("{{:process {process} :type :{kind} :f :{f} :value {value} :final {is_final}}}\n");
        event("invoke") + &event(outcome)
    };
    History::parse(operations.split('|').enumerate().map(events).collect::<String>().as_bytes(), None).unwrap()
}

fn check_with(history: &History, level: Consistency, change: impl Fn(&mut Options)) -> Result<Report, Error> {
    let mut options = Options::default();
    options.consistency = Some(level.into());
    change(&mut options);
    checker::check(history, Builtin::Predicate, &options)
}

fn check(operations: &str, level: Consistency) -> Report {
    check_with(&history(operations), level, |_| {}).unwrap()
}

fn kinds(report: &Report) -> String {
    report.anomalies.iter().map(|anomaly| &anomaly.kind).sorted().dedup().join(" ")
}

/// `weakest` are the weakest levels that forbid it, and at the first it is the only anomaly.
#[track_caller]
fn shows(kind: &str, weakest: &[Consistency], operations: &str) {
    let history = history(operations);
    let at = |history: &History, level| check_with(history, level, |options| options.allow_empty = true).unwrap();
    for level in LEVELS {
        let verdict = if weakest.iter().any(|&weak| level.implies(weak)) { Verdict::Invalid } else { Verdict::Valid };
        let report = at(&history, level);
        assert_eq!(report.verdict, verdict, "{kind} at {level}: {report}");
    }
    let report = at(&history, weakest[0]);
    assert_eq!(kinds(&report), kind, "{report}");
    assert_eq!(kinds(&at(&history.witness(&report.anomalies[0].witness), weakest[0])), kind, "its witness");
}

const PHANTOM: &str = "[[:rp [:between 10 19] {}] [:insert :a 11]] | [[:rp [:between 10 19] {}] [:insert :b 12]]";
const SKEW: &[Consistency] = &[SnapshotIsolation, RepeatableRead];

#[test]
fn a_phantom_is_told_from_a_cycle_on_items() {
    shows("G2", &[Serializable], PHANTOM);
    shows(
        "G2-item",
        &[RepeatableRead],
        "{:a 1 :b 3} | [[:rp :true {:a 1 :b 3}] [:w :a 5]] | [[:rp :true {:a 1 :b 3}] [:w :b 7]]",
    );
    // One edge by a predicate is enough.
    shows("G2", &[Serializable], "[[:r :b nil] [:insert :a 4]] | [[:rp [:= 4] {}] [:insert :b 6]]");
    // An update can bring a row into a predicate, as an insert can.
    let moves = "[[:insert :a 1] [:insert :b 1]] | [[:rp [:= 2] {}] [:r :a 1] [:w :a 2]] | [[:rp [:= 2] {}] [:r :b 1] [:w :b 2]]";
    shows("G2", &[Serializable], moves);
    shows("G-single", &[SnapshotIsolation], "[[:insert :a 2]] | [[:rp [:mod 2 0] {}] [:rp [:mod 2 0] {:a 2}]]");
    shows("G-single-item", SKEW, "[[:insert :a 2] [:insert :b 4]] | [[:rp :true {:a 2}] [:r :b nil]]");
    let fork = "[[:insert :a 1]] | [[:insert :b 2]] | [[:rp :true {:a 1}]] | [[:rp :true {:b 2}]]";
    shows("G-nonadjacent", &[SnapshotIsolation], fork);
    shows("G-single-process", &[StrongSessionSnapshotIsolation], "[[:insert :a 1]] | same [[:rp :true {}]]");
    shows("G-single-realtime", &[StrongSnapshotIsolation], "[[:insert :a 1]] | [[:rp :true {}]]");
}

#[test]
fn each_edge_of_a_phantom_names_its_predicate_and_its_row() {
    let report = check(PHANTOM, Serializable);
    let edges = report.anomalies[0].cycle.iter().map(|edge| (edge.relation, &*edge.explanation)).collect_vec();
    let expected = [
        r#"#0 read the rows that hold 10 to 19 and did not find key "b", so it missed the 12 that #2 wrote"#,
        r#"#2 read the rows that hold 10 to 19 and did not find key "a", so it missed the 11 that #0 wrote"#,
    ];
    assert_eq!(edges, expected.map(|sentence| (Relation::Rwp, sentence)));
}

#[test]
fn each_bad_read_is_the_only_anomaly_of_its_history() {
    shows("predicate-read-miss", &[SnapshotIsolation], "{:a 1} | [[:w :a 3]] | [[:rp [:mod 2 1] {}]]");
    shows("predicate-read-mismatch", &[ReadUncommitted], "[[:insert :a 5]] | [[:rp [:= 4] {:a 5}]]");
    shows("duplicate-elements", &[ReadUncommitted], "[[:insert :a 5]] | [[:rp :true [[:a 5] [:a 5]]]]");
    shows("unwritten-value", &[ReadUncommitted], "[[:insert :a 5]] | [[:rp :true {:a 5 :b 6}]]");
    shows("G1a", &[ReadCommitted], "fail [[:insert :a 5]] | [[:rp :true {:a 5}]]");
    shows("G1a", &[ReadCommitted], "{:a 1} | fail [[:delete :a]] | [[:rp :true {}]]");
    shows("G1b", &[ReadCommitted], "{:a 1} | [[:w :a 2] [:w :a 3]] | [[:rp [:mod 2 1] {}]]");
    shows("future-read", &[ReadCommitted], "[[:rp :true {:a 5}] [:insert :a 5]]");
    shows("internal", &[SnapshotIsolation], "[[:insert :a 5] [:rp :true {}]]");
    shows("lost-write", &[ReadUncommitted], "[[:insert :a 5]] | final [[:rp :true {}]]");
    shows("lost-write", &[ReadUncommitted], "[[:insert :a 5]] | [[:r :a 5] [:delete :a]] | final [[:r :a 5]]");
}

#[test]
fn what_the_reads_leave_open_is_decided() {
    // The read came before the insert or after the delete, and its other steps rule out both.
    let between = "[[:insert :a 1] [:insert :b 2]] | [[:r :a 1] [:delete :a] [:insert :c 4]]";
    let read = |b: &str, c: &str| format!("{between} | [[:rp [:= 1] {{}}] [:r :b {b}] [:r :c {c}]]");
    shows("snapshot-isolation-cycle-exists", &[SnapshotIsolation], &read("2", "nil"));
    shows("G-single-item-realtime", &[StrongSnapshotIsolation], &read("nil", "nil"));
    let is_valid = |operations: &str| {
        let report = check_with(&history(operations), StrictSerializable, |options| options.allow_empty = true);
        report.unwrap().verdict == Verdict::Valid
    };
    assert!(is_valid(&read("2", "4")));
    // A delete of unknown outcome explains a missing row only together with its other writes.
    let unsure = "[[:insert :a 1]] | info [[:delete :a] [:insert :b 2]]";
    assert!(
        is_valid(&format!("{unsure} | [[:rp :true {{:b 2}}]]"))
            && is_valid(&format!("{unsure} | [[:rp :true {{:a 1}}]]"))
    );
    assert!(!is_valid(&format!("{unsure} | [[:rp :true {{}}]]")));
    // Blind writes may take effect in another order than the history's.
    let blind = "{:a 0} | [[:w :a 1] [:r :b 9]] | [[:w :a 2] [:insert :b 9]] | [[:rp :true {:a 1 :b 9}]]";
    assert_eq!(check(blind, Serializable).verdict, Verdict::Valid);
}

/// The cases of Elle's `closed_predicate_test.clj`, in its order. `docs/differences.md` explains each that differs.
#[test]
fn elles_cases_come_out_as_there_or_as_the_manual_says() {
    let at = |level, operations| kinds(&check(operations, level));
    // In these two each transaction also fails to find its own write, which Elle does not look at.
    let crossed = "[[:w :p 3] [:rp :true {:q 4}]] | [[:w :q 4] [:rp :true {:p 3}]]";
    assert_eq!([at(ReadCommitted, crossed), at(Serializable, crossed)], ["G1c", "G1c internal"]);
    let blind = "[[:w :p 3] [:rp :true {}]] | [[:w :q 4] [:rp :true {}]]";
    assert_eq!([at(RepeatableRead, blind), at(StrictSerializable, blind)], ["", "G-single-realtime G2 internal"]);

    shows("G1c", &[ReadCommitted], "{:p 7 :q 7} | [[:delete :p] [:rp :true {}]] | [[:delete :q] [:rp :true {}]]");
    shows("G1c", &[ReadCommitted], "{:p 7 :q 7} | [[:rp [:= 7] {:p 7}] [:w :p 8]] | [[:rp [:= 7] {:q 7}] [:w :q 8]]");
    let unseen = "{:p 7 :q 7} | [[:rp [:= 8] {}] [:w :p 8]] | [[:rp [:= 8] {}] [:w :q 8]]";
    shows("G2", &[Serializable], unseen);
    assert_eq!(at(StrictSerializable, unseen), "G-single-realtime G2");
    let ring = "{:p 7 :s 7} | [[:r :s 9] [:delete :p]] | [[:r :p nil] [:insert :q 8]] | [[:r :q 8] [:w :s 9]]";
    shows("G1c", &[ReadCommitted], ring);
    shows("G-single-item", SKEW, "{:p 7 :s 7} | [[:delete :p] [:insert :q 8]] | [[:r :q 8] [:r :s nil]]");
    let missed = check("{4 9} | [[:rp [:mod 4 1] {}] [:rp [:= 9] {}]]", StrictSerializable);
    let found = missed.anomalies.iter().map(|anomaly| (&*anomaly.kind, anomaly.key.as_deref())).collect_vec();
    assert_eq!(found, [("predicate-read-miss", Some("4")); 2]);
    shows("G-single-item", SKEW, "{6 5} | [[:rp [:mod 2 0] {}] [:r 6 nil]]");

    // Elle says G-single, since it does not take a row that a predicate read returns for a read of that item.
    let torn = r#"
        {:process 0 :type :invoke :f :init :value {1 0, 2 0, 3 0}}
        {:process 0 :type :ok :f :init :value {1 0, 3 0}}
        {:process 0 :type :invoke :f :txn :value [[:delete 3] [:w 2 5] [:delete 1] [:w 4 6]]}
        {:process 0 :type :ok :f :txn :value [[:delete 3 nil] [:w 2 5] [:delete 1 nil] [:w 4 6]]}
        {:process 1 :type :invoke :f :txn :value [[:rp :true nil]]}
        {:process 1 :type :ok :f :txn :value [[:rp :true {2 0, 3 0}]]}"#;
    let report = check_with(&History::parse(torn.as_bytes(), None).unwrap(), StrictSerializable, |_| {}).unwrap();
    assert_eq!(kinds(&report), "G-single-item");
    assert!(report.anomalies[0].cycle.iter().any(|edge| edge.relation == Relation::Wrp), "{report}");
}

#[test]
fn a_predicate_matches_just_its_values_and_no_row_that_is_absent() {
    let matches = |predicate: &str, value: &str| {
        let verdict =
            |rows| check(&format!("[[:insert :a {value}]] | [[:rp {predicate} {rows}]]"), StrictSerializable).verdict;
        let [with, without] = [format!("{{:a {value}}}"), "{}".into()].map(verdict);
        assert_ne!(with == Verdict::Invalid, without == Verdict::Invalid, "{predicate} on {value}");
        with == Verdict::Valid
    };
    let cases = [
        (":true", "0 false :word", ""),
        ("[:= 8]", "8", "7 :word"),
        ("[:= :word]", ":word", "8"),
        ("[:mod 5 3]", "8 -2", "7 9 :word"),
        ("[:between -1 2]", "-1 2", "-2 3 :word"),
    ];
    for (predicate, inside, outside) in cases {
        assert!(inside.split_whitespace().all(|value| matches(predicate, value)), "{predicate}");
        assert!(!outside.split_whitespace().any(|value| matches(predicate, value)), "{predicate}");
    }
    let gone = "{:a 1 :b 2} | [[:delete :a]] | [[:rp :true {:b 2}]] | [[:insert :c 3]]";
    assert_eq!(check(gone, StrictSerializable).verdict, Verdict::Valid);
}

#[test]
fn a_history_that_proves_nothing_or_cannot_be_judged_is_unknown() {
    let found = "[[:insert :a 1]] | [[:rp :true {:a 1}]]";
    let cases = [
        ("[[:insert :a 1]] | [[:r :a 1]]", "no predicate read succeeded"),
        ("[[:insert :a 1]] | info [[:rp :true nil]]", "no predicate read succeeded"),
        ("[[:insert :a 1]] | [[:rp :true {}]]", "ever found another transaction's row"),
        ("[[:insert :a 1] [:rp :true {:a 1}]]", "ever found another transaction's row"),
        (&*format!("{found} | [[:w :a 1]]"), "not unique"),
        (&*format!("{found} | [[:delete :a]] | [[:delete :a]] | [[:w :a 2]] | final [[:r :a nil]]"), "more than once"),
    ];
    for (operations, reason) in cases {
        let report = check(operations, Serializable);
        assert!(report.verdict == Verdict::Unknown && report.to_string().contains(reason), "{operations}: {report}");
        assert!(report.summary.satisfied.is_empty(), "{operations}");
    }
    assert_eq!(check(found, Serializable).verdict, Verdict::Valid);
    let large = history(&format!("{found} | {PHANTOM}"));
    let cramped = check_with(&large, Serializable, |options| options.limits.memory = 64).unwrap();
    assert!(cramped.verdict == Verdict::Unknown && cramped.to_string().contains("memory limit"), "{cramped}");
}

#[test]
fn a_history_of_the_wrong_shape_is_refused_with_the_reason() {
    let cases = [
        ("[[:rp [:like 1] {}]]", "a predicate is true,"),
        ("[[:rp [:mod 0 0] {}]]", "a predicate is true,"),
        ("[[:rp :true [1 2]]]", "rows are a map"),
        ("[[:rp :true {:a nil}]]", "rows are a map"),
        ("[[:insert :a nil]]", "has no value to write"),
        ("[[:append :a 1]]", "try the list-append model"),
        ("[[:r]]", "a step is"),
    ];
    for (operations, reason) in cases {
        let error = check_with(&history(operations), Serializable, |_| {}).unwrap_err().to_string();
        assert!(error.contains(reason) && error.contains("line 1"), "{error}");
    }
    let changed = "0 :invoke :txn [[:rp [:= 1] nil]]\n0 :ok :txn [[:rp [:= 2] {}]]\n";
    let error = check_with(&History::parse(changed.as_bytes(), None).unwrap(), Serializable, |_| {}).unwrap_err();
    assert!(error.to_string().contains("must repeat its invocation's steps"), "{error}");
    let error = checker::check(&history(PHANTOM), Builtin::RwRegister, &Options::default()).unwrap_err();
    assert!(error.to_string().contains("try the predicate model"), "{error}");
}
