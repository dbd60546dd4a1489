//! Locks with leases and fencing tokens, by example and against every order of a small history.

use checker::{Builtin, History, Operation, Options, Outcome, Report, Verdict};
use itertools::Itertools;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::collections::BTreeMap;

/// Events are separated by `|`. `0 acquire 1` is short for an invocation and its `ok`, and `0 !write 1` for a failure.
fn history(events: &str) -> History {
    let line = |process: &str, kind: &str, f: &str, value: &str| {
        format!("{{:process {process} :type {kind} :f :{} :value {value}}}\n", f.trim_start_matches([':', '!']))
    };
    let lines = |event: &str| {
        let [process, word, rest] = event.trim().splitn(3, ' ').collect_array().unwrap();
        if word.starts_with(':') {
            let (f, value) = rest.split_once(' ').unwrap();
            return line(process, word, f, value);
        }
        let asked = if word.ends_with("acquire") { "nil" } else { rest };
        line(process, ":invoke", word, asked)
            + &line(process, if word.starts_with('!') { ":fail" } else { ":ok" }, word, rest)
    };
    History::parse(events.split('|').map(lines).collect::<String>().as_bytes(), None).unwrap()
}

/// Each witness must show its kind again.
#[track_caller]
fn check(history: &History, exclusive: bool, allow_empty: bool) -> Report {
    let mut options = Options::default();
    (options.exclusive, options.allow_empty) = (exclusive, allow_empty);
    let report = checker::check(history, Builtin::Lock, &options).unwrap();
    for anomaly in &report.anomalies {
        let again = checker::check(&history.witness(&anomaly.witness), Builtin::Lock, &options).unwrap();
        assert!(again.anomalies.iter().any(|found| found.kind == anomaly.kind), "the witness of {anomaly}: {again}");
        assert!(anomaly.ops.len() <= 4, "{anomaly}");
    }
    report
}

/// `expected` is a verdict, or the kinds of anomaly.
#[track_caller]
fn judged(events: &str, exclusive: bool, expected: &str) -> Report {
    let report = check(&history(events), exclusive, false);
    let kinds = report.anomalies.iter().map(|anomaly| &anomaly.kind).join(" ");
    assert_eq!(if kinds.is_empty() { report.verdict.to_string() } else { kinds }, expected, "{events}: {report}");
    report
}

const PAUSED_HOLDER: &str = "0 acquire 1 | 1 acquire 2 | 1 write 2 | 0 !write 1 | 0 !release 1 | 1 release 2";

#[test]
fn each_anomaly_can_be_the_only_one() {
    for (events, kind) in [
        ("0 acquire 1 | 0 release 1 | 1 acquire 1", "duplicate-token"),
        ("0 acquire 2 | 0 release 2 | 1 acquire 1", "nonmonotonic-token"),
        ("0 acquire 1 | 0 release 1 | 1 acquire 2 | 0 write 1", "stale-write"),
        ("0 acquire 1 | 0 release 1 | 1 acquire 2 | 0 renew 1", "stale-renewal"),
        ("0 acquire 1 | 0 write 2", "ungranted-token"),
        ("0 write 1 | 1 acquire 1", "ungranted-token"),
        (PAUSED_HOLDER, "overlapping-holders"),
    ] {
        judged(events, true, kind);
    }
}

#[test]
fn overlapping_holders_are_only_counted_unless_the_lock_is_exclusive() {
    let figures = judged(PAUSED_HOLDER, false, "valid").summary.figures;
    assert_eq!([figures["overlaps"], figures["fenced"], figures["grants"]], [1, 1, 2]);
    // The first client heard of its grant only when the second had come and gone.
    let late = "0 :invoke :acquire nil | 1 acquire 2 | 1 release 2 | 0 :ok :acquire 1 | 0 release 1";
    judged(late, true, "overlapping-holders");
    judged(
        "0 acquire 1 | 0 :invoke :release 1 | 1 :invoke :acquire nil | 1 :ok :acquire 2 | 0 :ok :release 1",
        true,
        "unknown",
    );
    judged("0 acquire 1 | 1 !acquire nil | 0 :invoke :write 1 | 0 :info :write 1 | 1 acquire 2", true, "valid");
}

#[test]
fn a_lock_that_nobody_contended_proves_nothing() {
    for events in [
        "0 acquire 1 | 0 write 1 | 0 release 1 | 1 acquire 2 | 1 release 2",
        "0 acquire 1 | 0 acquire 2",
        "0 acquire 1 | 1 !acquire nil | 0 release 1",
        "0 !acquire nil | 1 !acquire nil",
    ] {
        judged(events, false, "unknown");
    }
    judged("0 acquire 1 | 1 !acquire nil | 0 release 1 | 1 acquire 2", false, "valid");
}

#[test]
fn a_token_may_be_bare_in_a_map_or_left_out_and_locks_may_be_keyed() {
    for write in ["1", "{:token 1 :value 9}", "nil"] {
        judged(&format!("0 acquire {{:token 1}} | 1 acquire 2 | 0 write {write}"), false, "stale-write");
    }
    let keyed = |key| format!("0 :invoke :acquire [{key} nil] | 0 :ok :acquire [{key} 1] | 0 release [{key} 1]");
    judged(&[keyed(7), keyed(8)].join("|"), false, "unknown");
    judged(&[keyed(7), keyed(7)].join("|"), false, "duplicate-token");
}

#[test]
fn a_history_without_tokens_is_refused_with_its_line() {
    for (events, reason) in [
        ("0 acquire nil", "line 1: an acquire that is ok returns its token"),
        ("0 acquire 1.5", "which is an integer"),
        ("0 acquire 1 | 0 write \"x\"", "line 3: a write takes its token"),
        ("0 acquire 1 | 1 write nil", "line 3: a write takes its token"),
        ("0 acquire 1 | 0 :invoke :write 1 | 0 :ok :write false", "must be a fail"),
    ] {
        let error = checker::check(&history(events), Builtin::Lock, &Options::default()).unwrap_err();
        assert!(error.to_string().contains(reason), "{error}");
    }
}

const TOKENS: u64 = 9;

/// Up to 8 operations by three clients on a service that is mostly right.
fn random_history(seed: u64) -> History {
    let rng = &mut ChaCha8Rng::seed_from_u64(seed);
    let (mut events, mut highest, mut left) = (Vec::new(), 0, rng.random_range(3..=8));
    let (mut processes, mut tokens, mut open) = ([0, 1, 2], [None; 3], [const { None::<String> }; 3]);
    while left > 0 || open.iter().any(Option::is_some) {
        let client = rng.random_range(0..3);
        let process = processes[client];
        if let Some(completion) = open[client].take() {
            processes[client] += 3 * u64::from(completion.starts_with(":info"));
            events.push(format!("{process} {completion}"));
        } else if left > 0 {
            left -= 1;
            let f = if tokens[client].is_none() {
                "acquire"
            } else {
                ["write", "renew", "release", "release", "acquire"][rng.random_range(0..5)]
            };
            let mut kind = [":ok", ":ok", ":ok", ":ok", ":fail", ":info"][rng.random_range(0..6)];
            highest += u64::from(f == "acquire" && kind != ":fail");
            let right = if f == "acquire" { highest } else { tokens[client].unwrap() };
            let token = if rng.random_bool(0.12) && f != "release" { rng.random_range(0..=highest + 1) } else { right };
            if f != "acquire" && token != highest && rng.random_bool(0.6) {
                kind = ":fail";
            }
            if f == "acquire" && kind != ":fail" {
                tokens[client] = Some(token);
            }
            let asked = if f == "acquire" { "nil".into() } else { token.to_string() };
            events.push(format!("{process} :invoke :{f} {asked}"));
            open[client] = Some(format!("{kind} :{f} {}", if kind == ":ok" { token.to_string() } else { asked }));
        }
    }
    history(&events.join("|"))
}

fn ends_before(one: &Operation, other: &Operation) -> bool {
    one.output().is_some() && one.interval().1.unwrap() < other.interval().0
}

/// Whether the operations have an order, in real time, in which each grant is higher than the last, and each guarded
/// success has the last token granted. An acquire of unknown outcome is granted any token, or none.
fn keeps_the_fence(left: &[&Operation], highest: Option<u64>) -> bool {
    left.iter().all(|op| op.output().is_none())
        || (0..left.len()).any(|next| {
            let (op, rest) = (left[next], [&left[..next], &left[next + 1..]].concat());
            let mut granted =
                (0..=TOKENS).filter(|&token| Some(token) > highest && op.output().is_none_or(|own| own == token));
            !rest.iter().any(|other| ends_before(other, op))
                && match &*op.input.f {
                    "acquire" => granted.any(|token| keeps_the_fence(&rest, Some(token))),
                    _ => op.input.value.as_u64() == highest && keeps_the_fence(&rest, highest),
                }
        })
}

/// Counts the clients that had not let go of their token when a higher one was granted.
fn overtaken(ops: &[Operation]) -> u64 {
    let grants =
        || ops.iter().filter(|op| &*op.input.f == "acquire").filter_map(|op| Some((op, op.output()?.as_u64()?)));
    let is_overtaken = |&(grant, token): &(&Operation, u64)| {
        let lets_go = |op: &&Operation| {
            let is_own = op.process == grant.process && (&*op.input.f == "acquire" || op.outcome == Outcome::Info);
            ends_before(grant, op) && (is_own || (&*op.input.f == "release" && op.input.value == token))
        };
        let end = ops.iter().find(lets_go).map_or(usize::MAX, |op| op.interval().0);
        grants().any(|(later, higher)| higher > token && later.interval().1.unwrap() < end)
    };
    grants().filter(is_overtaken).count() as u64
}

#[test]
fn the_checker_agrees_with_a_search_of_every_order() {
    let mut seen = BTreeMap::<String, usize>::new();
    for seed in 0..4000 {
        let history = random_history(seed);
        let matters = |op: &&Operation| match &*op.input.f {
            "acquire" => op.outcome != Outcome::Fail,
            f => f != "release" && op.output().is_some(),
        };
        let is_fenced = keeps_the_fence(&history.operations().iter().filter(matters).collect_vec(), None);
        let (plain, exclusive) = (check(&history, false, true), check(&history, true, true));
        assert_eq!(plain.verdict, if is_fenced { Verdict::Valid } else { Verdict::Invalid }, "seed {seed}: {plain}");
        let overlaps = overtaken(history.operations());
        assert_eq!(exclusive.verdict == Verdict::Valid, is_fenced && overlaps == 0, "seed {seed}: {exclusive}");
        assert!(!is_fenced || plain.summary.figures["overlaps"] == overlaps, "seed {seed}: {plain}");
        let kinds = exclusive.anomalies.into_iter().map(|anomaly| anomaly.kind);
        kinds.chain([exclusive.verdict.to_string()]).for_each(|kind| *seen.entry(kind).or_default() += 1);
    }
    assert!(seen.len() == 8 && seen.values().all(|&count| count >= 10), "{seen:?}");
}
