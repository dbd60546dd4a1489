//! What the tests of Jepsen's `kafka` checker expect, on histories of our own. As there, each case looks at one kind of
//! anomaly, whatever else its history has.

use crate::*;

/// For each anomaly of a kind, the offsets that it is about, in order.
fn offsets(kind: &str, operations: &[&str]) -> Vec<Vec<i64>> {
    let of = |anomaly: &checker::Anomaly| BTreeSet::from_iter(anomaly.sightings.iter().filter_map(|one| one.offset));
    let report = judge(operations);
    report.anomalies.iter().filter(|anomaly| anomaly.kind == kind).map(|anomaly| Vec::from_iter(of(anomaly))).collect()
}

const NONE: [[i64; 0]; 0] = [];

#[test]
fn only_a_send_that_committed_claims_its_offset() {
    assert_eq!(offsets("inconsistent-offsets", &[&send(0, "4", 90, 1), &send(1, "4", 90, 2)]), [[90]]);
    let rivals =
        ["0 send [[:send 4 1] [:send 5 1]] > info [[:send 4 [2 1]] [:send 5 1]]", &send(1, "4", 2, 6)].join("|");
    assert_eq!(offsets("inconsistent-offsets", &[&rivals]), NONE);
    assert_eq!(offsets("inconsistent-offsets", &[&rivals, &poll("2", "5 [[8 1]]")]), [[2]]);

    let crashed =
        "1 txn [[:send 4 3] [:send 4 2] [:send 4 4]] > info [[:send 4 [11 3]] [:send 4 [13 2]] [:send 4 [14 4]]]";
    let operations = [&*supply("4", 1..2), crashed, &poll("0", "4 [[10 1] [11 2]]")];
    assert_eq!(offsets("inconsistent-offsets", &operations), [[11, 13]]);
    assert_eq!(offsets("duplicate", &operations), [[11, 13]]);
}

#[test]
fn an_aborted_send_may_not_be_polled() {
    assert_eq!(offsets("G1a", &["0 send [[:send 4 1] [:send 5 1]] > fail", &poll("1", "5 [[3 1]]")]), [[3]]);
}

#[test]
fn a_write_is_lost_if_it_committed_and_a_later_one_was_polled() {
    let two = |offsets: [u8; 2]| {
        format!("0 send [[:send 4 2] [:send 4 3]] > [[:send 4 [{} 2]] [:send 4 [{} 3]]]", offsets[0], offsets[1])
    };
    let (first, unknown) = (&*send(0, "4", 5, 1), &*supply("4", 9..10));
    assert_eq!(offsets("lost-write", &[first, &two([6, 8]), unknown, &poll("0", "4 [[7 9]]")]), [[5, 7], [6, 7]]);
    assert_eq!(offsets("lost-write", &[first, &two([5, 8]), &poll("0", "4 [[5 2] [8 3]]")]), [[5, 8]]);

    let crashed = ["0 send [[:send 5 1] [:send 4 1]] > info [[:send 5 1] [:send 4 [2 1]]]", unknown].join("|");
    let later = &*poll("2", "4 [[3 9]]");
    assert_eq!(offsets("lost-write", &[&crashed, later]), NONE);
    assert_eq!(offsets("lost-write", &[&crashed, &poll("1", "5 [[0 1]]"), later]), [[2, 3]]);
}

#[test]
fn a_consumer_keeps_its_place_in_the_keys_that_it_keeps() {
    let some = &*supply("4", 1..6);
    for f in ["assign", "subscribe"] {
        let skips = |keys: &str, end: &str| {
            let (first, second) = (format!("0 {f} {keys}"), format!("0 {f} {keys} > {end}"));
            let polls = ["4 [[10 1] [11 2]]", "4 [[13 4]]", "4 [[17 5]]"].map(|polled| poll("0", polled));
            let others = [poll("1", "4 [[12 3]]"), send(2, "4", 15, 8)].join("|");
            offsets("poll-skip", &[some, &others, &polls[0], &first, &polls[1], &second, &polls[2]])
        };
        assert_eq!(skips("[4 5]", ""), [[11, 12, 13], [13, 15, 17]]);
        assert_eq!(skips("[5]", "info"), NONE);

        let polls = ["4 [[10 1] [11 2] [12 3]]", "4 [[11 2] [12 3] [13 4]]"].map(|polled| poll("0", polled));
        let goes_back = |keys| offsets("nonmonotonic-poll", &[some, &polls[0], &format!("0 {f} {keys}"), &polls[1]]);
        assert_eq!(offsets("nonmonotonic-poll", &[some, &polls[0], &polls[1]]), [[11, 12]]);
        assert_eq!(goes_back("[4 5]"), [[11, 12]]);
        assert_eq!(goes_back("[5]"), NONE);

        let two = |offset: u8| {
            format!(
                "0 send [[:send 4 {offset}] [:send 4 {0}]] > [[:send 4 [{offset} {offset}]] [:send 4 [{0} {0}]]]",
                offset + 1
            )
        };
        let sends_back = |keys| offsets("nonmonotonic-send", &[&two(7), &format!("0 {f} {keys}"), &two(2)]);
        assert_eq!(offsets("nonmonotonic-send", &[&two(7), &two(2)]), [[2, 8]]);
        assert_eq!(sends_back("[4 5]"), [[2, 8]]);
        assert_eq!(sends_back("[5]"), NONE);
        assert_eq!(sends_back("[5] > info"), NONE);
    }
}

#[test]
fn a_transaction_that_does_not_commit_takes_its_consumer_back() {
    let sends = (0..5).map(|number| send(0, "4", number.into(), number)).collect::<Vec<_>>().join("|");
    let txn = |end: &str, pairs: &str| format!("1 txn [[:poll]] > {end} [[:poll {{4 [{pairs}]}}]]");
    let start = [sends, txn("ok", "[0 0]"), txn("fail", "[1 1] [2 2]")].join("|");
    let rest = "[1 1] [2 2] [3 3] [4 4]";
    assert_eq!(outcome(&[&start, &txn("info", rest), &txn("ok", rest)]), "valid");
    assert_eq!(offsets("poll-skip", &[&start, &txn("fail", "[3 3]"), &txn("ok", "[4 4]")]), [[0, 1, 3], [0, 1, 4]]);
    assert_eq!(offsets("poll-skip", &[&start, &txn("info", "[3 3]")]), [[0, 1, 3]]);
}

#[test]
fn steps_of_one_operation_go_through_the_log_in_order() {
    let some = &*supply("4", 1..4);
    let twice = |first: &str, second: &str| {
        format!("0 poll [[:poll] [:poll]] > [[:poll {{4 [{first}]}}] [:poll {{4 [{second}]}}]]")
    };
    let skips = [some, &poll("0", "4 [[2 1] [8 3]]"), &twice("[2 1]", "[8 3]"), &poll("0", "4 [[5 2]]")];
    assert_eq!(offsets("int-poll-skip", &skips), [[2, 5, 8]; 2]);
    let back = [some, &poll("0", "4 [[8 3] [2 1]]"), &twice("[5 2] [8 3]", "[8 3]")];
    assert_eq!(offsets("int-nonmonotonic-poll", &back), [vec![2, 8], vec![8]]);

    let known = "0 send [[:send 5 1] [:send 5 2]] > [[:send 5 [6 1]] [:send 5 [4 2]]]";
    let inferred = ["1 send [[:send 4 9] [:send 4 7]] > info", some, &poll("2", "4 [[0 7] [1 1] [2 9]]")].join("|");
    assert_eq!(offsets("int-nonmonotonic-send", &[known, &inferred]), [[4, 6], [0, 2]]);

    let apart = judge(&[
        "0 send [[:send 4 7] [:send 4 9]] > [[:send 4 [0 7]] [:send 4 9]]",
        some,
        &poll("2", "4 [[0 7] [1 1] [2 9]]"),
    ]);
    assert_eq!((apart.verdict, apart.summary.figures["int-send-skip"]), (Verdict::Valid, 1));
}

#[test]
fn a_message_at_two_offsets_is_a_duplicate_whoever_polled_it() {
    assert_eq!(
        offsets("duplicate", &[&send(0, "4", 2, 1), &supply("4", 2..3), &poll("1", "4 [[4 2] [6 1]]")]),
        [[2, 6]]
    );

    let moved = |value| [send(0, "4", 3, value), poll("1", &format!("4 [[7 {value}]]"))];
    let crowd = (0..12).flat_map(moved).collect::<Vec<_>>().join("|");
    assert_eq!(offsets("duplicate", &[&crowd]), [[3, 7]; 12]);
    assert_eq!(offsets("inconsistent-offsets", &[&crowd]), [[3], [7]]);

    let aborted =
        ["0 send [[:send 4 2]] > fail [[:send 4 [4 2]]]", "1 poll [[:poll]] > fail [[:poll {4 [[20 1] [21 2]]}]]"];
    assert_eq!(offsets("duplicate", &[&send(0, "4", 3, 1), aborted[0], aborted[1]]), [[3, 20]]);
}

#[test]
fn messages_are_unseen_until_some_poll_has_them() {
    assert_eq!(outcome(&["0 assign [4]"]), "unknown");
    let start = [&*poll("0", ""), "0 send [[:send 4 1] [:send 4 2]] > [[:send 4 [0 1]] [:send 4 [1 2]]]"].join("|");
    assert_eq!(offsets("unseen", &[&start, &poll("0", "")]), [[0], [1]]);
    assert_eq!(offsets("unseen", &[&start, &poll("0", "4 [[0 1]]")]), [[1]]);
    assert_eq!(outcome(&[&start, &poll("0", "4 [[0 1]]"), &poll("0", "4 [[1 2]]")]), "valid");
}

#[test]
fn cycles_have_their_edges() {
    let edges = |level, kind: &str, operations: &[&str]| {
        let report = check(&parse(operations), &at(level));
        let cycles = report.anomalies.iter().filter(|anomaly| anomaly.kind == kind).flat_map(|anomaly| &anomaly.cycle);
        let edges: BTreeSet<String> = cycles
            .map(|edge| format!("{} {} {} on {}", edge.from, edge.relation, edge.to, edge.key.as_ref().unwrap()))
            .collect();
        Vec::from_iter(edges).join(", ")
    };
    let isolated = Some(Consistency::ReadCommitted);
    let first = "0 send [[:send 4 1] [:send 5 1]] > [[:send 4 [0 1]] [:send 5 [9 1]]]";
    let crossing = "&1 send [[:send 4 2] [:send 5 2]] > [[:send 4 [3 2]] [:send 5 [6 2]]]";
    assert_eq!(edges(isolated, "G0", &[first, crossing]), "0 ww 1 on 4, 1 ww 0 on 5");

    let reader = "&1 txn [[:poll] [:send 5 2]] > [[:poll {4 [[0 1]]}] [:send 5 [6 2]]]";
    assert_eq!(edges(isolated, "G1c", &[first, reader]), "0 wr 1 on 4, 1 ww 0 on 5");
    assert_eq!(edges(None, "G1c", &[first, reader]), "");
    let mutual = "0 txn [[:send 4 1] [:poll]] > [[:send 4 [0 1]] [:poll {5 [[6 2]]}]]";
    assert_eq!(edges(None, "G1c", &[mutual, reader]), "0 wr 1 on 4, 1 wr 0 on 5");

    let own = "0 txn [[:send 4 1] [:poll]] > [[:send 4 [2 1]] [:poll {4 [[2 1]]}]]";
    assert_eq!(offsets("precommitted-read", &[own]), [[2]]);
}
