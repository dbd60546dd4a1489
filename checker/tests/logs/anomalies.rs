//! Each anomaly alone, what proves nothing, and what is refused.

use crate::*;
use checker::Seen;

#[track_caller]
fn is_only_at(level: Option<Consistency>, kind: &str, operations: &[&str]) {
    let (history, options) = (parse(operations), at(level));
    let report = check(&history, &options);
    assert_eq!(kinds(&report), [kind].into(), "{report}");
    assert!(report.anomalies[0].ops.len() <= 4, "{report}");
    let again = judge_witness(&history, &report.anomalies[0], &options);
    assert!(kinds(&again).contains(kind), "{report}\nits witness: {again}");
}

#[track_caller]
fn is_only(kind: &str, operations: &[&str]) {
    is_only_at(None, kind, operations);
}

#[test]
fn each_anomaly_of_messages_comes_alone() {
    let (some, first) = (&*supply("7", 1..4), &*send(0, "7", 0, 1));
    is_only("inconsistent-offsets", &[some, &poll("1", "7 [[0 1]]"), &poll("2", "7 [[0 2]]")]);
    is_only("duplicate", &[first, &poll("1", "7 [[0 1] [1 1]]")]);
    is_only("lost-write", &[first, &send(0, "7", 1, 2), &poll("1", "7 [[1 2]]")]);
    is_only("unseen", &[first, &send(0, "7", 1, 2), &poll("1", "7 [[0 1]]"), &poll("1", "")]);
    is_only("G1a", &["0 send [[:send 7 1]] > fail", &poll("1", "7 [[0 1]]")]);
    is_only("G1a", &["0 send [[:send 7 1]] > fail", "1 txn [[:poll]] > fail [[:poll {7 [[0 1]]}]]"]);
    is_only("unwritten-value", &[&poll("1", "7 [[0 1]]")]);
    is_only("future-read", &[&poll("1", "7 [[0 1]]"), first]);
}

#[test]
fn each_anomaly_of_clients_comes_alone() {
    let (some, whole) = (&*supply("7", 1..4), &*poll("9", "7 [[0 1] [4 2] [5 3]]"));
    is_only("poll-skip", &[some, whole, &poll("1", "7 [[0 1]]"), &poll("1", "7 [[5 3]]")]);
    is_only("int-poll-skip", &[some, whole, &poll("1", "7 [[0 1] [5 3]]")]);
    is_only("nonmonotonic-poll", &[some, whole, &poll("9", "7 [[5 3]]")]);
    is_only("int-nonmonotonic-poll", &[some, &poll("1", "7 [[4 2] [0 1]]")]);
    let both = &*poll("9", "7 [[0 1] [4 2]]");
    is_only("nonmonotonic-send", &[&send(0, "7", 4, 2), &send(0, "7", 0, 1), both]);
    is_only("int-nonmonotonic-send", &["0 send [[:send 7 2] [:send 7 1]] > info", both]);
}

#[test]
fn each_anomaly_of_transactions_comes_alone() {
    is_only("precommitted-read", &["0 txn [[:send 7 1] [:poll]] > [[:send 7 [0 1]] [:poll {7 [[0 1]]}]]"]);
    let reads = |process, own, other| {
        format!("&{process} txn [[:send {own} 1] [:poll]] > [[:send {own} [0 1]] [:poll {{{other} [[0 1]]}}]]")
    };
    is_only("G1c", &[&reads(0, 7, 8), &reads(1, 8, 7)]);

    let crossed = [
        "0 send [[:send 7 1] [:send 8 1]] > [[:send 7 [0 1]] [:send 8 [1 1]]]",
        "&1 send [[:send 7 2] [:send 8 2]] > [[:send 7 [1 2]] [:send 8 [0 2]]]",
        &poll("2", "7 [[0 1] [1 2]], 8 [[0 2] [1 1]]"),
    ];
    is_only_at(Some(Consistency::ReadUncommitted), "G0", &crossed);
    let allowed = judge(&crossed);
    assert_eq!((allowed.verdict, allowed.summary.figures["G0"]), (Verdict::Valid, 1));

    // The long transaction's message is polled before the one that it polled has been sent.
    let early = text(&[&*poll("1", "8 [[0 1]]"), &send(2, "7", 0, 1)].join("|"));
    let long = text(&reads(0, 8, 7));
    let (begins, ends) = long.split_once('\n').unwrap();
    let history = History::parse(format!("{begins}\n{early}{ends}").as_bytes(), None).unwrap();
    let report = check(&history, &at(None));
    assert_eq!(kinds(&report), ["G1c-realtime"].into());
    assert_eq!(report.anomalies[0].cycle.len(), 3);
}

#[test]
fn a_consumer_may_jump_only_where_the_history_gives_it_cause() {
    let (some, whole) = (&*supply("7", 1..4), &*poll("1", "7 [[0 1] [4 2] [5 3]]"));
    let after = |between: &str, polled| outcome(&[some, "1 subscribe [7]", whole, between, &poll("1", polled)]);
    let rebalance =
        |key| format!("1 poll [[:poll]] > [[:poll {{}}]], :rebalance-log [{{:type :revoked, :keys [{key}]}}]");
    assert_eq!(after(&rebalance(7), "7 [[4 2]]"), "valid");
    assert_eq!(after(&rebalance(8), "7 [[4 2]]"), "nonmonotonic-poll");
    assert_eq!(after("1 crash nil > info", "7 [[4 2]]"), "valid");
    assert_eq!(after("1 debug-topic-partitions [7]", "7 [[4 2]]"), "nonmonotonic-poll");
    assert_eq!(after("1 assign [8] > fail", "7 [[4 2]]"), "nonmonotonic-poll");
    assert_eq!(after("1 assign [7]", "7 [[0 1]]"), "valid");
    assert_eq!(after("1 assign [7]", "7 [[4 2]]"), "nonmonotonic-poll");
    let twice = "1 poll [[:poll] [:poll]] > [[:poll {7 [[0 1]]}] [:poll {7 [[0 1]]}]]";
    assert_eq!(outcome(&[some, twice]), "int-nonmonotonic-poll");
    assert_eq!(outcome(&[some, &format!("{twice}, :rebalance-log [{{:keys [7]}}]")]), "valid");
}

#[test]
fn each_node_must_end_with_every_message() {
    let start = [&*send(0, "7", 0, 1), &send(0, "7", 1, 2), &poll("1", "7 [[0 1] [1 2]]")].join("|");
    let ending = |who: &str, pairs: &str| {
        [&*format!("{who} assign [7]"), &poll(who, &format!("7 [{pairs}]")), &poll(who, "")].join("|")
    };
    let (whole, short) = ("[0 1] [1 2]", "[0 1]");
    assert_eq!(outcome(&[&start, &ending("2!@a", whole), &ending("3!@b", whole)]), "valid");
    assert_eq!(outcome(&[&start, &ending("2!@a", whole), &ending("3!@b", short)]), "unseen");
    assert_eq!(outcome(&[&start, &ending("2!@a", whole), &ending("3!@b", "[1 2]")]), "unseen");
    assert_eq!(outcome(&[&start, &ending("2!@a", short), &ending("3!@a", whole)]), "valid");
    is_only("lost-write", &[&start, &ending("2!@a", short), &ending("3!@b", short)]);
    // These final polls never reach the end.
    assert_eq!(outcome(&[&start, "2! assign [7]", &poll("2!", "7 [[0 1]]"), "2! poll [[:poll]] > info"]), "unknown");
    assert_eq!(outcome(&[&start, "2! assign [7] > fail"]), "unknown");

    let torn = [
        "4 send [[:send 7 3] [:send 8 1]] > info",
        &start,
        &ending("2!@a", "[0 1] [1 2] [2 3]"),
        "2!@a assign [8]",
        &poll("2!@a", ""),
    ];
    is_only("unseen", &torn);
}

#[test]
fn a_history_that_proves_nothing_is_unknown() {
    let (first, seen) = (&*send(0, "7", 0, 1), &*poll("1", "7 [[0 1]]"));
    assert_eq!(outcome(&[first, seen]), "valid");
    assert_eq!(outcome(&[first]), "unknown");
    assert_eq!(outcome(&[first, "1 poll [[:poll]] > info"]), "unknown");
    assert_eq!(outcome(&["1 assign [7]", &poll("1", "")]), "unknown");
    assert_eq!(outcome(&[first, seen, &send(0, "7", 1, 2)]), "unknown");
    assert_eq!(outcome(&[first, seen, &send(0, "8", 0, 1), "1 assign [7]", &poll("1", "")]), "unknown");
    assert_eq!(outcome(&[first, &send(0, "7", 1, 1), &poll("1", "7 [[0 1] [1 1]]")]), "unknown");
    assert_eq!(outcome(&["0 send [[:send 7 1]] > fail", first, seen]), "valid");

    let history = parse(&[first, seen]);
    assert_eq!(check(&history, &at(Some(Consistency::ReadCommitted))).verdict, Verdict::Valid);
    assert_eq!(check(&history, &at(Some(Consistency::Serializable))).verdict, Verdict::Unknown);

    // A message that no poll has had may yet come.
    let mut unfinished = at(None);
    unfinished.is_unfinished = true;
    let history = parse(&[first, &send(0, "7", 1, 2), &poll("1", "7 [[1 2]]")]);
    assert_eq!(check(&history, &unfinished).verdict, Verdict::Unknown);
}

#[test]
fn a_message_is_the_same_whatever_its_value_and_whenever_it_comes() {
    let values = ["100", "50", "110", "-1", "5000000000", r#""100""#, "{:id 100}", "1.5"];
    let sends =
        (0..).zip(values).map(|(offset, value)| format!("0 send [[:send 7 {value}]] > [[:send 7 [{offset} {value}]]]"));
    let pairs: String = (0..).zip(values).map(|(offset, value)| format!("[{offset} {value}] ")).collect();
    assert_eq!(outcome(&[&sends.collect::<Vec<_>>().join("|"), &poll("1", &format!("7 [{}]", pairs.trim()))]), "valid");
}

#[test]
fn an_anomaly_says_what_each_operation_showed() {
    let operations =
        [&*send(0, "7", 3, 1), &send(0, "7", 5, 2), &send(0, "8", 0, 1), &poll("1", "7 [[5 2]], 8 [[0 1]]")];
    let lost = &judge(&operations).anomalies[0];
    let shown: Vec<_> = lost.sightings.iter().map(|one| (one.op, one.seen, one.offset, &*one.message)).collect();
    assert_eq!(
        shown,
        [(0, Seen::Sent, Some(3), "1"), (6, Seen::Polled, Some(5), "2"), (6, Seen::Missed, Some(3), "1")]
    );
    assert_eq!((lost.key.as_deref(), lost.culprit, lost.is_loss), (Some("7"), Some(6), true));

    let mut options = at(None);
    options.key = Some("8".into());
    assert_eq!(check(&parse(&operations), &options).verdict, Verdict::Valid);
    options.key = Some("9".into());
    assert!(checker::check(&parse(&operations), Builtin::Log, &options).is_err());
}

#[test]
fn what_is_no_operation_on_a_log_is_refused_with_its_line() {
    for (operation, reason) in [
        ("0 txn [[:append 7 1]]", "a list of steps"),
        ("0 txn 5", "a list of steps"),
        ("0 txn [[:send 7]]", "a list of steps"),
        ("0 send [[:send 7 1]] > [[:send 7 [:a 1]]]", "a send completes as"),
        ("0 send [[:send 7 1]] > [[:send 7 [18446744073709551615 1]]]", "a send completes as"),
        ("0 poll [[:poll]] > [[:poll [1 2]]]", "a poll completes as"),
        ("0 poll [[:poll]] > [[:poll {7 [1 2]}]]", "a poll completes as"),
        ("0 poll [[:poll]] > [[:poll {}]], :rebalance-log [3]", "a rebalance-log is"),
        ("0 assign 7", "assign takes a list of keys"),
        ("0 read nil", "has no operation"),
    ] {
        let error = checker::check(&parse(&[&send(1, "7", 0, 9), operation]), Builtin::Log, &at(None)).unwrap_err();
        assert!(error.to_string().contains(reason) && error.to_string().contains("line 3"), "{operation}: {error}");
    }
}
