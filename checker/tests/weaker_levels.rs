//! Sequential consistency and the session guarantees on registers and strings.

#[path = "support/sessions.rs"]
mod oracle;

use checker::Consistency::{self, *};
use checker::{Builtin, History, Levels, Options, Reader, Report, Stream, Verdict};
use itertools::Itertools;
use oracle::{KEYS, Op};
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};
use std::collections::BTreeMap;

const GUARANTEES: [Consistency; 4] = [ReadYourWrites, MonotonicReads, MonotonicWrites, WritesFollowReads];

fn event(op: &Op, model: Builtin, kind: &str) -> String {
    let value = |text: &String| if text.is_empty() && model != Builtin::Kv { Value::Null } else { json!(text) };
    let (f, value) = match (&op.finds, &op.writes) {
        (Some(old), Some(new)) => ("cas", json!([value(old), value(new)])),
        (Some(found), None) => ("get", if kind == "ok" { value(found) } else { Value::Null }),
        (None, Some(new)) if new.is_empty() => ("delete", Value::Null),
        (None, new) => (if op.appends { "append" } else { "put" }, json!(new)),
    };
    json!({"process": op.process, "type": kind, "f": f, "key": &"xyz"[op.key..=op.key], "value": value}).to_string()
        + "\n"
}

/// Each operation ends before the next begins.
fn text(ops: &[Op], model: Builtin) -> String {
    ops.iter().map(|op| event(op, model, "invoke") + &event(op, model, if op.is_ok { "ok" } else { "info" })).collect()
}

fn at(levels: impl Into<Levels>) -> Options {
    let mut options = Options::default();
    (options.consistency, options.allow_empty) = (Some(levels.into()), true);
    options
}

/// Each witness must be invalid too.
#[track_caller]
fn check(text: &str, model: Builtin, options: &Options) -> Report {
    let history = History::parse(text.as_bytes(), None).unwrap();
    let report = checker::check(&history, model, options).unwrap();
    for anomaly in &report.anomalies {
        let again = checker::check(&history.witness(&anomaly.witness), model, options).unwrap();
        assert_eq!(again.verdict, Verdict::Invalid, "the witness of {anomaly} in\n{text}");
    }
    report
}

/// Processes are separated by `|`, and run one after another. `x=1` writes, `x+1` appends, `x:1` reads, `x:` finds the
/// initial value, and `x:1=2` is a `cas`. An operation that ends in `?` has an unknown outcome.
fn parse(processes: &str) -> Vec<Op> {
    let op = |process, word: &str| {
        let (is_ok, word) = (!word.ends_with('?'), word.trim_end_matches('?'));
        let (read, writes) = word.split_once(['=', '+']).map_or((word, None), |(read, new)| (read, Some(new.into())));
        let (key, finds) = ("xyz".find(&word[..1]).unwrap(), read.split_once(':').map(|(_, found)| found.into()));
        Op { process, key, finds, writes, appends: word.contains('+'), is_ok }
    };
    let of_process =
        |(process, words): (usize, &str)| words.split_whitespace().map(|word| op(process, word)).collect_vec();
    processes.split('|').enumerate().flat_map(of_process).collect()
}

fn judged(processes: &str, levels: impl Into<Levels>) -> Report {
    let model = if processes.contains('+') { Builtin::Kv } else { Builtin::CasRegister };
    check(&text(&parse(processes), model), model, &at(levels))
}

fn kinds(report: &Report) -> String {
    report.anomalies.iter().map(|anomaly| &anomaly.kind).join(" ")
}

#[test]
fn each_guarantee_can_be_the_only_one_that_is_broken() {
    for (processes, broken, kind) in [
        ("x=1 x:", ReadYourWrites, "missed-own-write"),
        ("x=1 x=2 x:1", ReadYourWrites, "missed-own-write"),
        ("x=1 | x:1 x:", MonotonicReads, "non-monotonic-read"),
        ("x=1 | x=2 | x:1 x:2 x:1", MonotonicReads, "non-monotonic-read"),
        ("x+1 | x+2 | x:12 x:2", MonotonicReads, "non-monotonic-read"),
        ("x=1 y=2 | y:2 x:", MonotonicWrites, "non-monotonic-write"),
        ("x+1 x+2 | x:2", MonotonicWrites, "non-monotonic-write"),
        ("x=1 | x:1 y=2 | y:2 x:", WritesFollowReads, "missing-dependency"),
        ("x=1 | x:1 y=2 | y:2 z=3 | z:3 x:", WritesFollowReads, "missing-dependency"),
        ("x:1 y=2 | y:2 x=1", WritesFollowReads, "circular-writes"),
        ("x+1 | x:1 x+2 | x:21", WritesFollowReads, "reordered-writes"),
    ] {
        for level in GUARANTEES.into_iter().chain([Sequential]) {
            let report = judged(processes, level);
            let expected = if level.implies(broken) { (Verdict::Invalid, kind) } else { (Verdict::Valid, "") };
            assert_eq!((report.verdict, &*kinds(&report)), expected, "{processes} at {level}: {report}");
            assert!(report.anomalies.iter().all(|anomaly| anomaly.ops.len() <= 8), "{report}");
            assert_eq!(report.summary.satisfied, GUARANTEES.into_iter().filter(|&level| level != broken).collect_vec());
        }
    }
}

#[test]
fn some_histories_keep_every_guarantee_and_are_not_sequential() {
    for (processes, kind) in [
        ("x=1 y: | y=2 x:", "sequential-cycle"),
        ("x=1 | x=2 | x:1 x:2 | x:2 x:1", "sequential-cycle"),
        ("x=1 | y=2 | x:1 y: | y:2 x:", "sequential-cycle"),
        ("x=1 | x:1=2 | x:1=3", "sequential-cycle"),
        ("x+1 | x+2 | x:12 | x:21", "incompatible-order"),
    ] {
        let report = judged(processes, Sequential);
        assert_eq!((&*kinds(&report), &report.summary.satisfied[..]), (kind, &GUARANTEES[..]), "{processes}: {report}");
        assert_eq!(judged(processes, Causal).verdict, Verdict::Unknown);
    }
}

#[test]
fn keys_that_are_each_sequential_need_not_be_so_together() {
    let text = text(&parse("x=1 y: | y=2 x:"), Builtin::Register);
    for (key, verdict) in [(Some("x"), Verdict::Valid), (Some("y"), Verdict::Valid), (None, Verdict::Invalid)] {
        let mut options = at(Sequential);
        options.key = key.map(String::from);
        assert_eq!(check(&text, Builtin::Register, &options).verdict, verdict);
        // A stream must not take the keys apart either.
        let mut stream = Stream::new(&Builtin::Register, Reader::default(), &options).with_least_memory();
        stream.feed(text.as_bytes()).unwrap();
        stream.look().unwrap();
        assert_eq!(stream.finish().unwrap().report.verdict, verdict);
    }
}

#[test]
fn a_list_of_guarantees_must_hold_in_one_order() {
    let processes = "x=2 | x=1 x:2 x:1";
    assert!([ReadYourWrites, MonotonicReads].iter().all(|&level| judged(processes, level).verdict == Verdict::Valid));
    assert_eq!(judged(processes, Levels::from(ReadYourWrites).and(MonotonicReads)).verdict, Verdict::Invalid);
}

#[test]
fn a_write_of_unknown_outcome_binds_only_those_who_saw_it() {
    for processes in ["x=1 x=2? x:1", "x=1? | x: x:1", "x=1? x=2 | x:2 x:1", "x=1 | x:1 x: | x=?"] {
        assert_eq!(judged(processes, Sequential).verdict, Verdict::Valid, "{processes}");
    }
    assert_eq!(kinds(&judged("x=1? | x:1 x:", Sequential)), "non-monotonic-read");
    assert_eq!(kinds(&judged("x:7=1? | x:1", MonotonicReads)), "unwritten-value");
}

#[test]
fn no_level_allows_a_value_that_was_never_written() {
    for level in GUARANTEES.into_iter().chain([Sequential]) {
        assert_eq!(kinds(&judged("x=1 | x:2", level)), "unwritten-value");
        let failed = text(&parse("x=1? | x:1"), Builtin::Kv).replace("info", "fail");
        assert_eq!(kinds(&check(&failed, Builtin::Kv, &at(level))), "failed-write-seen");
    }
}

#[test]
fn what_proves_nothing_or_cannot_be_decided_is_unknown() {
    let mut options = at(Sequential);
    options.allow_empty = false;
    assert_eq!(check(&text(&parse("x=1 | x=2"), Builtin::Kv), Builtin::Kv, &options).verdict, Verdict::Unknown);
    options.limits.timeout = std::time::Duration::ZERO;
    let report = check(&text(&parse("x=1 y: | y=2 x:"), Builtin::Kv), Builtin::Kv, &options);
    assert_eq!((report.verdict, report.summary.satisfied), (Verdict::Unknown, Vec::new()));
}

#[test]
fn a_history_that_is_not_linearizable_names_the_levels_that_it_keeps() {
    let mut options = Options::default();
    options.try_weaker_levels = true;
    let report = |processes| check(&text(&parse(processes), Builtin::Register), Builtin::Register, &options);
    let stale = report("x=1 | x: x:1");
    assert_eq!((&*kinds(&stale), &stale.summary.ruled_out[..]), ("stale-read", &[Linearizable][..]));
    assert!(stale.summary.satisfied.contains(&Sequential));
    assert_eq!(report("x=1 x:").summary.ruled_out, [ReadYourWrites, Pram, Causal, Sequential, Linearizable]);
    assert!(report("x=1 | x:1").summary.lines().is_empty());
}

/// A sequential run in which some reads then get an earlier or a later value, and whose processes are interleaved anew.
fn random_ops(rng: &mut ChaCha8Rng, count: usize, processes: usize, model: Builtin, lies: f64) -> Vec<Op> {
    let (keys, repeats) = (rng.random_range(1..=KEYS), rng.random_bool(0.4));
    let (mut values, mut past) = (<[String; KEYS]>::default(), vec![vec![String::new()]; KEYS]);
    let mut ops = Vec::new();
    for number in 0..count {
        let (key, roll) = (rng.random_range(0..keys), rng.random_range(0..20));
        let new = char::from(b'a' + if repeats { rng.random_range(0..2) } else { number as u8 }).to_string();
        let mut op = Op { process: rng.random_range(0..processes), key, ..Op::default() };
        op.finds = (roll < 12).then(|| values[key].clone());
        op.writes = (roll >= 10).then(|| if roll == 12 && repeats { String::new() } else { new });
        op.appends = roll >= 15 && model == Builtin::Kv;
        op.is_ok = op.writes.is_none() || rng.random_bool(0.8);
        if op.is_ok || rng.random() {
            op.apply(&mut values);
        }
        past[key].extend([values[key].clone()].into_iter().chain(op.writes.clone()));
        ops.push(op);
    }
    for op in &mut ops {
        if let Some(found) = op.finds.as_mut().filter(|_| rng.random_bool(lies)) {
            let mut letters = past[op.key].choose(rng).unwrap().chars().collect_vec();
            letters.shuffle(rng);
            *found = letters.into_iter().collect();
        }
        op.writes.take_if(|new| Some(&*new) == op.finds.as_ref());
    }
    ops.retain(|op| op.is_ok || op.writes.is_some());
    let mut turns = ops.iter().map(|op| op.process).collect_vec();
    turns.shuffle(rng);
    turns.into_iter().map(|process| ops.remove(ops.iter().position(|op| op.process == process).unwrap())).collect()
}

fn agree_on_every_level(seeds: std::ops::Range<u64>) {
    let (mut seen, mut undecided) = (BTreeMap::<(String, bool), u64>::new(), 0);
    for seed in seeds.clone() {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let (model, count) = (*[Builtin::CasRegister, Builtin::Kv].choose(rng).unwrap(), rng.random_range(4..=8));
        let ops = random_ops(rng, count, 3, model, 0.4);
        let text = text(&ops, model);
        let summary = check(&text, model, &at(Sequential)).summary;
        let singles = GUARANTEES.map(|level| (level, oracle::keeps_guarantees(&ops, level.into())));
        for (level, holds) in singles.into_iter().chain([(Sequential, oracle::is_sequential(&ops))]) {
            // A level that nobody asked for gets little effort. Asking for it must then decide it.
            let is_undecided = level != Sequential && summary.undecided.contains(&level);
            let summary = if is_undecided { &check(&text, model, &at(level)).summary } else { &summary };
            undecided += u64::from(is_undecided);
            let list = if holds { &summary.satisfied } else { &summary.ruled_out };
            assert!(list.contains(&level), "seed {seed}: {level} should be {holds}: {summary:?}\n{text}");
            *seen.entry((level.to_string(), holds)).or_default() += 1;
        }
        let Some(levels) = Levels::of(GUARANTEES.into_iter().filter(|_| rng.random_bool(0.6))) else { continue };
        let expected = if oracle::keeps_guarantees(&ops, levels) { Verdict::Valid } else { Verdict::Invalid };
        assert_eq!(check(&text, model, &at(levels)).verdict, expected, "seed {seed}: {levels}\n{text}");
    }
    assert!(seen.len() == 10 && seen.values().all(|&count| count * 50 > seeds.end - seeds.start), "{seen:?}");
    assert!(undecided * 5000 <= seeds.end - seeds.start, "{undecided} were undecided");
    println!("{undecided} were undecided");
}

/// Longer histories make the checker take back its decisions on the order of writes.
fn agree_on_sequential(seeds: std::ops::Range<u64>) {
    let mut valid = 0;
    for seed in seeds.clone() {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let model = *[Builtin::CasRegister, Builtin::CasRegister, Builtin::Kv].choose(rng).unwrap();
        let ops = random_ops(rng, 15, 5, model, 0.2);
        let (text, holds) = (text(&ops, model), oracle::is_sequential(&ops));
        let expected = if holds { Verdict::Valid } else { Verdict::Invalid };
        assert_eq!(check(&text, model, &at(Sequential)).verdict, expected, "seed {seed}\n{text}");
        valid += u64::from(holds);
    }
    assert!((10..90).contains(&(100 * valid / (seeds.end - seeds.start))), "{valid}");
}

#[test]
fn every_level_agrees_with_its_definition() {
    agree_on_every_level(0..2000);
}

#[test]
fn sequential_agrees_with_every_interleaving() {
    agree_on_sequential(0..400);
}

#[test]
#[ignore = "takes minutes"]
fn nightly_the_levels_agree_with_their_definitions_on_many_more_histories() {
    agree_on_every_level(2000..60_000);
    agree_on_sequential(400..20_000);
}

/// Concurrent clients of a store with one log, each of which reads from a copy that lags. A copy catches up with its
/// client's writes only if `waits` is set.
fn lagging_copies(count: usize, model: Builtin, waits: bool) -> String {
    const CLIENTS: usize = 12;
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    let (mut states, mut text) = (vec![<[String; KEYS]>::default()], String::new());
    let (mut copies, mut plans) = ([0; CLIENTS], [const { None::<(Op, &str)> }; CLIENTS]);
    let mut left = count;
    while left > 0 || plans.iter().any(Option::is_some) {
        let process = rng.random_range(0..CLIENTS);
        match plans[process].take() {
            None if left == 0 => {}
            None => {
                left -= 1;
                let writes = rng.random::<bool>().then(|| format!("{left};"));
                let (finds, appends) =
                    (writes.is_none().then(String::new), model == Builtin::Kv && rng.random_bool(0.9));
                let op = Op { process, key: rng.random_range(0..KEYS), finds, writes, appends, is_ok: true };
                text += &event(&op, model, "invoke");
                plans[process] = Some((op, "apply"));
            }
            Some((mut op, "apply")) => {
                if op.writes.is_some() {
                    states.push(states[states.len() - 1].clone());
                    op.apply(states.last_mut().unwrap());
                }
                let newest = states.len() - 1;
                let lag = if op.writes.is_some() && waits { 0 } else { rng.random_range(0..30) };
                copies[process] = copies[process].max(newest.saturating_sub(lag));
                op.finds = op.finds.map(|_| states[copies[process]][op.key].clone());
                plans[process] = Some((op, "ok"));
            }
            Some((op, kind)) => text += &event(&op, model, kind),
        }
    }
    text
}

#[test]
fn long_histories_of_copies_that_lag_are_decided() {
    for model in [Builtin::Register, Builtin::Kv] {
        let summary = check(&lagging_copies(4000, model, true), model, &at(Sequential)).summary;
        assert_eq!((summary.ruled_out, summary.undecided), (vec![Linearizable], Vec::new()));
        let promised = Levels::of(GUARANTEES[1..].iter().copied()).unwrap();
        let text = lagging_copies(4000, model, false);
        assert_eq!(check(&text, model, &at(promised)).verdict, Verdict::Valid);
        assert_eq!(kinds(&check(&text, model, &at(ReadYourWrites))), "missed-own-write");
    }
}
