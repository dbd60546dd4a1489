//! Transactions, on small histories that each show one thing.

use checker::Consistency::{self, *};
use checker::{Builtin, Error, History, Levels, Options, Relation, Report, Verdict};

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

fn check(history: &History, model: Builtin, level: impl Into<Levels>) -> Result<Report, Error> {
    let mut options = Options::default();
    options.consistency = Some(level.into());
    checker::check(history, model, &options)
}

fn model_of(events: &str) -> Builtin {
    if events.contains(":w ") { Builtin::RwRegister } else { Builtin::ListAppend }
}

fn has(report: &Report, kind: &str) -> bool {
    report.anomalies.iter().any(|anomaly| anomaly.kind == kind)
}

/// `weakest` are the weakest levels that forbid it.
#[track_caller]
fn shows(kind: &str, weakest: &[Consistency], events: &str) {
    let model = model_of(events);
    // A write that is read keeps the history from proving nothing.
    let write = if model == Builtin::RwRegister {
        "[:w :seen 1]] | 9 [[:r :seen 1]"
    } else {
        "[:append :seen 1]] | 9 [[:r :seen [1]]"
    };
    let history = history(&format!("9 [{write}] | {events}"));
    let forbidding: Vec<_> =
        Consistency::of_transactions().filter(|level| weakest.iter().any(|&weak| level.implies(weak))).collect();
    for level in Consistency::of_transactions() {
        let report = check(&history, model, level).unwrap();
        let verdict = if forbidding.contains(&level) { Verdict::Invalid } else { Verdict::Valid };
        assert_eq!((report.verdict, &report.summary.ruled_out), (verdict, &forbidding), "{kind} at {level}: {report}");
    }
    let report = check(&history, model, weakest[0]).unwrap();
    let anomaly =
        report.anomalies.iter().find(|anomaly| anomaly.kind == kind).unwrap_or_else(|| panic!("no {kind}: {report}"));
    let again = check(&history.witness(&anomaly.witness), model, weakest[0]).unwrap();
    assert!(has(&again, kind), "the witness of {kind}: {again}");
}

/// The same for lists and for registers, and at the first of the levels nothing else is wrong.
#[track_caller]
fn shows_only(kind: &str, weakest: &[Consistency], of_lists: &str) {
    for events in [of_lists, &of_lists.replace(":append", ":w").replace("[1]", "1")] {
        shows(kind, weakest, events);
        let report = check(&history(events), model_of(events), weakest[0]).unwrap();
        assert_eq!(report.anomalies.iter().map(|anomaly| &anomaly.kind).collect::<Vec<_>>(), [kind], "{report}");
    }
}

const READ_SKEW: &str = "0 [[:append :x 1] [:append :y 1]] | 1 [[:r :x nil] [:r :y [1]]]";
const LONG_FORK: &str =
    "0 [[:append :x 1]] | 1 [[:append :y 1]] | 2 [[:r :x [1]] [:r :y nil]] | 3 [[:r :x nil] [:r :y [1]]]";
const SKEW_AND_ONE_KEY: &str =
    "0 [[:r :x nil] [:append :y 1] [:append :z 1]] | 1 [[:r :y nil] [:append :x 1] [:append :z 2]]";

#[test]
fn each_weaker_level_has_an_anomaly_of_its_own() {
    let (both, chain) = ("0 [[:append :x 1] [:append :y 1]]", "0 [[:append :x 1]] | 1 [[:r :x [1]] [:append :y 1]]");
    let (y_then_x, x_then_y) = ("2 [[:r :y [1]] [:r :x nil]]", "2 [[:r :x nil] [:r :y [1]]]");
    shows_only("observed-transaction-vanishes", &[MonotonicAtomicView], &format!("{both} | {y_then_x}"));
    shows_only("fractured-read", &[ReadAtomic, ConsistentView, RepeatableRead], READ_SKEW);
    shows_only("G-single-item", &[ConsistentView, ReadAtomic, RepeatableRead], READ_SKEW);
    shows_only(
        "G-cursor",
        &[CursorStability, ReadAtomic],
        &format!("{both} | 1 [[:r :x nil] [:r :y [1]] [:append :x 2]]"),
    );
    shows_only("G-monotonic", &[MonotonicView, CausalCerone, RepeatableRead], &format!("{chain} | {y_then_x}"));
    shows_only(
        "causality-violation",
        &[CausalCerone, ConsistentView, RepeatableRead],
        &format!("{chain} | {x_then_y}"),
    );
    shows_only("causality-violation-process", &[Causal], "0 [[:append :x 1]] | 0 [[:r :y nil]] | 0 [[:r :x nil]]");
    shows_only("unseen-conflict", &[UpdateAtomic, ConsistentView, RepeatableRead], SKEW_AND_ONE_KEY);
    shows_only("long-fork", &[Prefix, RepeatableRead], LONG_FORK);
    let fork = format!("0 [[:append :x 1]] | 1 [[:append :y 1]] | {y_then_x} | 3 [[:r :x [1]] [:r :y nil]]");
    shows_only("G-MSR", &[MonotonicSnapshotRead, Prefix, RepeatableRead], &fork);
    let with_a_reader = format!("0 [[:r :y nil] [:append :x 1]] | 1 [[:append :y 1]] | {y_then_x}");
    shows_only("G-update", &[UpdateSerializable, RepeatableRead, StrongSnapshotIsolation], &with_a_reader);
    shows_only("G0-process", &[StrongSessionReadUncommitted], "0 [[:r :x [1]] [:append :x 2]] | 0 [[:append :x 1]]");
    shows_only("G1c-process", &[StrongSessionReadCommitted], "0 [[:r :x [1]]] | 0 [[:append :x 1]]");
}

#[test]
fn a_read_of_a_list_sees_the_writer_of_every_element() {
    let events = "0 [[:append :x 1] [:append :y 1]] | 1 [[:append :x 2]] | 2 [[:r :x [1 2]] [:r :y nil]]";
    shows("observed-transaction-vanishes", &[MonotonicAtomicView], events);
}

#[test]
fn a_long_fork_is_one_cycle_through_both_readers() {
    let report = check(&history(LONG_FORK), Builtin::ListAppend, Prefix).unwrap();
    let told: Vec<_> = report.anomalies[0].cycle.iter().map(|edge| (edge.from, edge.relation)).collect();
    assert_eq!(told, [(0, Relation::Wr), (4, Relation::Rw), (2, Relation::Wr), (6, Relation::Rw)]);
}

#[test]
fn a_list_of_levels_demands_each_and_the_report_names_the_outermost() {
    let check =
        |levels: &str| check(&history(LONG_FORK), Builtin::ListAppend, levels.parse::<Levels>().unwrap()).unwrap();
    let valid = check("causal, PL-2+,ROLA,strong-PL-2,read-your-writes");
    assert_eq!(valid.verdict, Verdict::Valid);
    let lines = "satisfies: monotonic-snapshot-read, parallel-snapshot-isolation, update-serializable, causal, \
                 strong-read-committed, and so 13 weaker levels\nrules out: prefix, repeatable-read, and so 6 stronger levels";
    assert!(valid.to_string().ends_with(lines), "{valid}");
    let invalid = check("prefix,causal,PL-2.99");
    assert!(has(&invalid, "long-fork") && has(&invalid, "G-nonadjacent-item"), "{invalid}");
    assert_eq!(check("linearizable").summary.consistency, Some(StrictSerializable.into()));
    assert_eq!(check("sequential").summary.consistency, Some(StrongSessionSerializable.into()));
    for bad in ["", "causal,", "causal serializable"] {
        assert!(bad.parse::<Levels>().unwrap_err().starts_with("no level is called"));
    }
}

#[test]
fn no_level_is_said_to_hold_on_a_part_of_the_evidence() {
    let report = check(&history(READ_SKEW), Builtin::ListAppend, MonotonicReads).unwrap();
    assert!(report.verdict == Verdict::Unknown && report.notes[0].contains("causal"), "{report}");
    let repeated = "0 [[:append :x 1]] | 1 [[:append :x 1] [:append :y 1]] | 2 [[:r :y [1]]]";
    for events in ["0 [[:append :x 1]] | 1 [[:r :x nil]]", repeated] {
        let report = check(&history(events), Builtin::ListAppend, ReadAtomic).unwrap();
        assert!(report.verdict == Verdict::Unknown && report.summary.satisfied.is_empty(), "{report}");
    }
}

#[test]
fn a_search_that_runs_out_of_time_leaves_its_level_undecided() {
    let fork = |key: usize| LONG_FORK.replace(":x", &format!("{key}")).replace(":y", &format!("-{key}"));
    let mut options = Options::default();
    (options.consistency, options.limits.timeout) = (Some(ReadAtomic.into()), std::time::Duration::ZERO);
    let report =
        checker::check(&history(&(1..500).map(fork).collect::<Vec<_>>().join("|")), Builtin::ListAppend, &options)
            .unwrap();
    assert!(report.verdict == Verdict::Unknown && report.summary.undecided.contains(&ReadAtomic), "{report}");
}

#[test]
fn each_cycle_has_elles_name_and_is_forbidden_where_elle_forbids_it() {
    shows(
        "G0",
        &[ReadUncommitted],
        "0 [[:append :x 1] [:append :y 1]] | 1 [[:append :x 2] [:append :y 2]] | 2 [[:r :x [1 2]] [:r :y [2 1]]]",
    );
    shows("G1c", &[ReadCommitted], "0 [[:append :x 1] [:r :y [1]]] | 1 [[:append :y 1] [:r :x [1]]]");
    shows("G-single-item", &[RepeatableRead, ReadAtomic, ConsistentView], READ_SKEW);
    shows("G-nonadjacent-item", &[SnapshotIsolation, RepeatableRead, Prefix], LONG_FORK);
    let both = "0 :invoke [[:r :x nil] [:w :y 1]] | 1 [[:r :y nil] [:w :x 1]] | 0 :ok [[:r :x nil] [:w :y 1]]";
    shows("G2-item", &[RepeatableRead, UpdateSerializable], both);
    shows(
        "G-single-item-process",
        &[StrongSessionSnapshotIsolation, Causal],
        "0 [[:append :x 1]] | 0 [[:r :y nil]] | 0 [[:r :x nil]]",
    );
    shows("G1c-realtime", &[StrongReadCommitted], "0 [[:r :x [1]]] | 1 [[:append :x 1]]");
    shows("G0-realtime", &[StrongReadUncommitted], "0 [[:append :x 1]] | 1 [[:append :x 2]] | 2 [[:r :x [2 1]]]");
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
    shows("lost-update", &[CursorStability], "0 [[:r :x nil] [:w :x 1]] | 1 [[:r :x nil] [:w :x 2]]");
    let around = "0 [[:append :x 1]] | 1 [[:append :x 3] [:append :x 4] [:r :x [3 1 4]]]";
    let report = check(&history(around), Builtin::ListAppend, Serializable).unwrap();
    let internal = report.anomalies.iter().find(|anomaly| anomaly.kind == "internal").unwrap();
    assert_eq!(history(around).witness(&internal.witness).operations().len(), 2);
    shows("internal", &[ReadAtomic], "0 [[:w :x 1] [:r :x nil]]");
}

#[test]
fn what_elle_lets_pass_is_caught() {
    shows("unwritten-value", &[ReadUncommitted], "0 [[:w :x 1]] | 1 [[:r :x 3]]");
    shows("G-single-item-realtime", &[StrongSnapshotIsolation], "0 [[:w :x 1]] | 1 [[:w :x 2]] | 2 [[:r :x 1]]");
    shows(
        "G-single-item",
        &[SnapshotIsolation, MonotonicAtomicView],
        "0 :invoke [[:w :x 1] [:w :y 1]] | 1 [[:r :x 1] [:r :y nil]]",
    );
    shows(
        "incompatible-order",
        &[ReadCommitted],
        "0 [[:append :x 1] [:append :x 2]] | 1 [[:append :x 3]] | 2 [[:r :x [2 1 3]]]",
    );
    shows(
        "snapshot-isolation-cycle-exists",
        &[SnapshotIsolation, RepeatableRead, ReadAtomic, ConsistentView],
        "0 [[:w :x 1] [:w :y 1]] | 1 [[:w :x 2] [:w :y 2]] | 2 [[:r :x 1] [:r :y 2]]",
    );
    shows(
        "snapshot-isolation-cycle-exists",
        &[SnapshotIsolation, RepeatableRead, UpdateAtomic, ConsistentView],
        SKEW_AND_ONE_KEY,
    );
}

#[test]
fn a_transaction_of_unknown_outcome_may_commit_late_or_never() {
    let unknown = "0 :invoke [[:append :x 1]] | 0 :info [[:append :x 1]] | 1 [[:r :x nil]]";
    for last in ["1 [[:append :y 1]] | 1 [[:r :y [1]]]", "1 [[:r :x [1]]]"] {
        let events = format!("{unknown} | {last}");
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
    assert_eq!((&told[..], anomaly.culprit), (&expected[..], Some(98)));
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
    let events = format!("0 [[:append :y 1]] | 1 [[:r :y [1]]] | {}", events(20_000).join("|"));
    let report = check(&history(&events), Builtin::ListAppend, Serializable).unwrap();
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
    let last_read = event("invoke", read) + &event("ok", "[:r :x [1]]");
    let in_turn = [0, 2, 1, 3].map(|place| &*overlapping[place]);
    let verdict = |text: String| {
        check(&parse(&(text + &last_read)).unwrap(), Builtin::ListAppend, StrictSerializable).unwrap().verdict
    };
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

#[test]
fn a_write_follows_what_its_transaction_read_at_every_level() {
    shows("G0", &[ReadUncommitted], "0 [[:r :x 2] [:w :x 1]] | 1 [[:r :x 1] [:w :x 2]]");
    shows("G0", &[ReadUncommitted], "0 [[:w :x 1] [:r :y 2] [:w :y 1]] | 1 [[:w :y 2] [:r :x 1] [:w :x 2]]");
    shows("G0", &[ReadUncommitted], "0 [[:r :x [2]] [:append :x 1]] | 1 [[:r :x [1]] [:append :x 2]]");
    // Reads that no write to their key follows order no writes.
    shows("G1c", &[ReadCommitted], "0 [[:w :x 1] [:r :y 2]] | 1 [[:w :y 2] [:r :x 1]]");
}

#[test]
fn a_history_in_which_no_write_is_ever_read_is_unknown_with_the_cause() {
    let cases = [
        ("0 [[:r :x nil]] | 1 [[:r :y []]]", "no transaction that writes succeeded"),
        ("0 :invoke [[:w :x 1]] | 0 :info [[:w :x 1]] | 1 [[:r :x nil]]", "no transaction that writes succeeded"),
        ("0 [[:w :x 1]] | 1 [[:r :x nil]]", "no transaction ever read another's write"),
        ("0 [[:w :x 1]] | 1 [[:r :y nil]]", "no transaction ever read another's write"),
        ("0 [[:append :x 1] [:r :x [1]]] | 1 [[:append :y 1] [:r :y [1]]]", "no transaction ever read another's write"),
        ("0 [[:r :x nil] [:w :y 1]] | 1 [[:r :y nil] [:w :x 1]]", "no transaction ever read another's write"),
        ("0 [[:w :x 1]]", "no read succeeded"),
    ];
    for (events, cause) in cases {
        let report = check(&history(events), model_of(events), ReadCommitted).unwrap();
        assert!(report.verdict == Verdict::Unknown && report.notes[0].starts_with(cause), "{events}: {report}");
    }
}

#[test]
fn a_completion_must_have_its_invocations_steps() {
    let check = |asked: &str, answered: &str| {
        let events = format!("0 [[:w :x 1]] | 1 :invoke [{asked}] | 1 :ok [{answered}]");
        check(&history(&events), Builtin::RwRegister, Serializable).map(|report| report.verdict)
    };
    let asked = "[:r :x nil] [:w :y 2]";
    let altered =
        ["[:r :x 1]", "[:r :x 1] [:w :y 3]", "[:r :z 1] [:w :y 2]", "[:w :x 5] [:w :y 2]", "[:w :y 2] [:r :x 1]"];
    for answered in altered {
        let error = check(asked, answered).unwrap_err().to_string();
        assert!(error.starts_with("line 3") && error.ends_with("only what was read filled in"), "{error}");
    }
    for asked in [asked, "[:read :x nil] [:write :y nil]", "[:r :x] [:w :y 2]", ""] {
        assert_eq!(check(asked, "[:r :x 1] [:w :y 2]").unwrap(), Verdict::Valid, "{asked}");
    }
}

#[test]
fn a_list_that_is_read_as_a_set_is_refused() {
    let read = |list: &str| {
        let events =
            format!("0 [[:append :x 7]] | 0 [[:append :x 2]] | 1 :invoke [[:r :x nil]] | 1 :ok [[:r :x {list}]]");
        check(&history(&events), Builtin::ListAppend, Serializable)
    };
    assert_eq!(read("[7 2]").unwrap().verdict, Verdict::Valid);
    assert!(read("#{7 2}").unwrap_err().to_string().contains("holds a set, which has no order"));
}

#[test]
fn transactions_may_have_other_names_and_the_advice_is_a_model_that_takes_steps() {
    let text =
        "0 :invoke :write [[:w 1 1]]\n0 :ok :write [[:w 1 1]]\n1 :invoke :read [[:r 1 nil]]\n1 :ok :read [[:r 1 1]]";
    let history = History::parse(text.as_bytes(), None).unwrap();
    assert_eq!(check(&history, Builtin::RwRegister, SnapshotIsolation).unwrap().verdict, Verdict::Valid);
    for (model, advice) in
        [(Builtin::ListAppend, "try the rw-register model"), (Builtin::Kv, "try the multi-register model")]
    {
        let error = checker::check(&history, model, &Options::default()).unwrap_err().to_string();
        assert!(error.ends_with(advice), "{error}");
    }
}

#[test]
fn registers_that_start_at_zero_are_one_anomaly_with_advice() {
    let of_key = |key: usize| format!("0 [[:r {key} 0] [:w {key} 1]] | 1 [[:r {key} 1]]");
    let events = (0..300).map(of_key).collect::<Vec<_>>().join("|");
    let report = check(&history(&events), Builtin::RwRegister, StrictSerializable).unwrap();
    let [anomaly] = &report.anomalies[..] else { panic!("{report}") };
    assert!(
        anomaly.explanation.contains("299 more reads") && anomaly.explanation.ends_with("--initial 0."),
        "{report}"
    );

    let mut options = Options::default();
    options.initial = 0.into();
    let verdict = |events: &str| checker::check(&history(events), Builtin::RwRegister, &options).unwrap().verdict;
    assert_eq!((verdict(&events), verdict(&format!("{events} | 2 [[:r 7 0]]"))), (Verdict::Valid, Verdict::Invalid));

    // A key that reads nil, or one that has been written, shows that the value is no start.
    for events in ["0 [[:r :x 0] [:r :y nil] [:w :z 1]]", "0 [[:w :x 1]] | 1 [[:r :x 0]]"] {
        let report = check(&history(events), Builtin::RwRegister, StrictSerializable).unwrap();
        assert!(has(&report, "unwritten-value") && !report.to_string().contains("--initial"), "{report}");
    }
}
