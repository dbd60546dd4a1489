//! The `watch` model, on one history for each anomaly, and against an oracle that tries every log.

use checker::{Builtin, History, Options, Report, Verdict, WatchResponse};
use itertools::Itertools;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

/// An operation that starts and ends at these places among the events.
#[derive(Clone, Debug)]
struct Op {
    process: usize,
    f: &'static str,
    key: Option<&'static str>,
    value: Value,
    outcome: &'static str,
    result: Value,
    is_final: bool,
    start: usize,
    end: usize,
}

fn ok(process: usize, f: &'static str, key: Option<&'static str>, value: Value, result: Value) -> Op {
    Op { process, f, key, value, outcome: "ok", result, is_final: false, start: 0, end: 0 }
}

fn update(value: u64, revision: u64) -> Op {
    ok(0, "update", Some("k/a"), json!(value), json!(revision))
}

fn watch(after: u64, responses: Value) -> Op {
    ok(1, "watch", Some("k/"), json!(after), responses)
}

fn next(responses: Value) -> Op {
    ok(1, "next", Some("k/"), Value::Null, responses)
}

fn compact(revision: u64) -> Op {
    ok(0, "compact", None, json!(revision), Value::Null)
}

/// A response in which each revision has ten times its number as its value.
fn events(revisions: &[u64]) -> Value {
    json!({"events": revisions.iter().map(|revision| json!([revision, "k/a", revision * 10])).collect_vec()})
}

fn history(ops: &[Op]) -> History {
    let lines = ops.iter().flat_map(|op| {
        let line = |kind: &str, value: &Value| {
            let mut line =
                json!({"process": op.process, "type": kind, "f": op.f, "value": value, "final": op.is_final});
            op.key.into_iter().for_each(|key| line["key"] = key.into());
            line
        };
        let result = if op.outcome == "ok" { &op.result } else { &op.value };
        [(op.start, line("invoke", &op.value)), (op.end, line(op.outcome, result))]
    });
    let text = lines.sorted_by_key(|&(place, _)| place).map(|(_, line)| format!("{line}\n")).join("");
    History::parse(text.as_bytes(), None).unwrap()
}

fn in_turn(ops: &[Op]) -> History {
    history(&(0..).zip(ops).map(|(turn, op)| Op { start: 2 * turn, end: 2 * turn + 1, ..op.clone() }).collect_vec())
}

fn check(history: &History) -> Report {
    checker::check(history, Builtin::Watch, &Options::default()).unwrap()
}

fn after_three_updates(ops: &[Op]) -> History {
    in_turn(&[&[update(10, 1), update(20, 2), update(30, 3)], ops].concat())
}

fn kinds(report: &Report) -> Vec<&str> {
    report.anomalies.iter().map(|anomaly| &*anomaly.kind).collect()
}

#[track_caller]
fn assert_witnesses_hold(history: &History, report: &Report) {
    for anomaly in &report.anomalies {
        let again = check(&history.witness(&anomaly.witness));
        assert!(kinds(&again).contains(&&*anomaly.kind), "{anomaly}\n{again}\n{history:?}");
    }
}

#[test]
fn each_anomaly_has_a_history_in_which_it_is_the_only_one() {
    let all = || watch(0, json!([events(&[1, 2, 3])]));
    let one_event = |event: Value| watch(3, json!([{"events": [event]}]));
    let pair = ok(0, "update-all", None, json!({"k/a": 40, "k/b": 40}), json!(4));
    let unknown = Op { process: 9, outcome: "info", ..update(40, 4) };
    let cases = [
        ("missed-event", vec![watch(0, json!([events(&[1])])), next(json!([events(&[3])]))]),
        ("resume-gap", vec![watch(1, json!([])), next(json!([events(&[3])]))]),
        ("old-event", vec![watch(2, json!([events(&[2, 3])]))]),
        ("duplicate-event", vec![all(), next(json!([events(&[2])]))]),
        ("reordered-event", vec![watch(0, json!([events(&[1, 3])])), next(json!([events(&[2])]))]),
        (
            "reordered-event",
            vec![
                pair.clone(),
                update(50, 5),
                watch(3, json!([{"events": [[4, "k/a", 40], [5, "k/a", 50], [4, "k/b", 40]]}])),
            ],
        ),
        ("split-revision", vec![pair, watch(3, json!([events(&[4]), {"events": [[4, "k/b", 40]]}]))]),
        ("early-progress", vec![watch(0, json!([events(&[1]), {"progress": 2}, events(&[2, 3])]))]),
        ("stalled-watch", vec![watch(0, json!([events(&[1, 2])])), Op { is_final: true, ..next(json!([])) }]),
        ("false-compaction", vec![compact(1), watch(0, json!([{"compacted": 2}]))]),
        ("false-compaction", vec![watch(2, json!([{"compacted": 2}]))]),
        ("unexpected-event", vec![one_event(json!([4, "k/b", 30]))]),
        ("unexpected-event", vec![one_event(json!([4, "k/a", 40])), unknown.clone()]),
        ("failed-write-seen", vec![Op { outcome: "fail", ..update(40, 4) }, one_event(json!([4, "k/a", 40]))]),
        ("inconsistent-revision", vec![all(), next(json!([{"events": [[4, "k/a", 30]]}]))]),
        ("shared-revision", vec![update(40, 3), watch(3, json!([]))]),
        ("nonmonotonic-revision", vec![update(50, 5), update(40, 4), watch(5, json!([]))]),
        // Only the other watcher shows that the update took effect.
        (
            "missed-event",
            vec![
                unknown,
                update(50, 5),
                Op { process: 2, ..watch(3, json!([events(&[4, 5])])) },
                watch(2, json!([events(&[3, 5])])),
            ],
        ),
    ];
    for (kind, ops) in cases {
        let history = after_three_updates(&ops);
        let report = check(&history);
        assert_eq!(kinds(&report), [kind], "{report}");
        assert_witnesses_hold(&history, &report);
        assert!(report.anomalies[0].ops.len() <= 5, "{report}");
    }
}

#[test]
fn lateness_compaction_and_updates_that_nobody_saw_are_no_anomalies() {
    let late = Op { process: 2, ..watch(0, json!([events(&[1])])) };
    let cases = [
        vec![watch(0, json!([events(&[1, 2, 3]), {"progress": 9}])), late],
        vec![watch(0, json!([{"compacted": 2}])), watch(2, json!([events(&[3])]))],
        vec![compact(2), watch(0, json!([events(&[1]), {"compacted": 2}])), watch(2, json!([events(&[3])]))],
        vec![Op { process: 9, outcome: "info", ..update(40, 4) }, update(50, 5), watch(2, json!([events(&[3, 5])]))],
        vec![Op { outcome: "fail", ..update(40, 4) }, update(40, 4), watch(3, json!([events(&[4])]))],
        vec![Op { is_final: true, ..watch(2, json!([])) }, Op { is_final: true, ..next(json!([events(&[3])])) }],
        [watch(0, json!([{"compacted": 2}])), watch(2, json!([events(&[3])]))]
            .map(|op| Op { is_final: true, ..op })
            .into(),
        // Another key's revisions are its own, and a name without a slash at its end is no prefix.
        vec![
            ok(0, "update", Some("k"), json!(1), json!(1)),
            ok(2, "watch", Some("k"), json!(0), json!([{"events": [[1, "k", 1]]}])),
            watch(2, json!([events(&[3])])),
        ],
    ];
    for ops in cases {
        let report = check(&after_three_updates(&ops));
        assert_eq!(report.verdict, Verdict::Valid, "{report}");
    }
}

#[test]
fn a_history_that_proves_too_little_is_unknown() {
    let other = Op { process: 2, ..watch(0, json!([events(&[1, 2, 3])])) };
    let cases = [
        (vec![], "no watch delivered an event"),
        (vec![watch(0, json!([{"compacted": 3}]))], "no watch delivered an event"),
        (vec![watch(0, json!([events(&[1, 2])]))], "no watcher got as far as revision 3"),
        (vec![other, Op { is_final: true, ..watch(0, json!([events(&[1])])) }], "was still catching up"),
    ];
    for (ops, reason) in cases {
        let report = check(&after_three_updates(&ops));
        assert!(report.verdict == Verdict::Unknown && report.notes[0].contains(reason), "{report}");
    }
    let mut options = Options::default();
    options.is_unfinished = true;
    let cut_off = [watch(0, json!([events(&[1])])), Op { is_final: true, ..next(json!([])) }];
    assert_eq!(
        checker::check(&after_three_updates(&cut_off), Builtin::Watch, &options).unwrap().verdict,
        Verdict::Unknown
    );
}

#[test]
fn bad_input_is_refused_with_its_line() {
    let cases = [
        (next(json!([])), "no open watch"),
        (watch(0, json!({"events": []})), "a list of responses"),
        (watch(0, json!([{"events": [[-1, "k/a", 1]]}])), "a response is"),
        (watch(0, json!([{"compacted": 1}, {"progress": 2}])), "must be the last"),
        (Op { value: json!("now"), ..watch(0, json!([])) }, "is a revision"),
        (Op { key: None, ..watch(0, json!([])) }, "has no key"),
        (Op { result: json!("OK"), ..update(40, 4) }, "is a revision"),
        (ok(0, "update-all", None, json!([1]), json!(4)), "a map from keys"),
        (update(10, 4), "must be unique"),
    ];
    for (op, reason) in cases {
        let history = after_three_updates(&[op, Op { process: 2, ..watch(0, json!([])) }]);
        let error = checker::check(&history, Builtin::Watch, &Options::default()).unwrap_err().to_string();
        assert!(error.contains(reason) && error.contains("line 7"), "{error}");
    }
}

type Event = (u64, String, Value);

fn responses(op: &Op) -> Vec<WatchResponse> {
    if op.f.starts_with("update") || op.outcome != "ok" {
        Vec::new()
    } else {
        WatchResponse::list(&op.result).unwrap_or_default()
    }
}

fn events_of(update: &Op, revision: u64) -> Vec<Event> {
    match update.value.as_object() {
        Some(changes) => changes.iter().map(|(key, value)| (revision, key.clone(), value.clone())).collect(),
        None => vec![(revision, update.key.unwrap().into(), update.value.clone())],
    }
}

/// The updates that took effect, by their revisions.
type Log<'a> = BTreeMap<u64, &'a Op>;

/// When the update was first acknowledged or delivered.
fn first_known(ops: &[Op], update: &Op, revision: u64) -> usize {
    let own = events_of(update, revision);
    let has_it = |response: &WatchResponse| matches!(response, WatchResponse::Events(got) if got.iter().any(|event| own.contains(event)));
    let deliveries = ops.iter().filter(|op| responses(op).iter().any(has_it));
    deliveries.chain((update.outcome == "ok").then_some(update)).map(|op| op.end).min().unwrap_or(usize::MAX)
}

/// Whether the updates can take effect one after another, each after it began and before anyone knew of it.
fn follows_real_time(ops: &[Op], log: &Log) -> bool {
    let mut now = 0;
    log.iter().all(|(&revision, update)| {
        now = update.start.max(now);
        now < first_known(ops, update, revision)
    })
}

fn may_be_compacted(ops: &[Op], revision: u64, by: usize) -> bool {
    let mut requests = ops.iter().filter(|op| op.f == "compact" && op.outcome != "fail");
    !requests.clone().any(|op| op.outcome == "ok")
        || requests.any(|op| op.start < by && op.value.as_u64() >= Some(revision))
}

/// Whether a server with this log, which hands each watch the log's revisions whole and in order, explains a process.
fn serves(ops: &[Op], log: &Log, process: usize) -> bool {
    let own = ops.iter().filter(|op| op.process == process && matches!(op.f, "watch" | "next")).collect_vec();
    let mut position = 0;
    for op in own.iter().filter(|op| op.outcome == "ok") {
        position = op.value.as_u64().unwrap_or(position);
        for response in responses(op) {
            match response {
                WatchResponse::Events(got) => {
                    let mut rest = &got[..];
                    while !rest.is_empty() {
                        let Some((&revision, update)) = log.range(position + 1..).next() else { return false };
                        let due = events_of(update, revision);
                        match rest.split_off(..due.len()) {
                            Some(got) if due.iter().all(|event| got.contains(event)) => position = revision,
                            _ => return false,
                        }
                    }
                }
                WatchResponse::Progress(revision) if log.range(position + 1..).any(|(&due, _)| due <= revision) => {
                    return false;
                }
                WatchResponse::Progress(revision) => position = position.max(revision),
                WatchResponse::Compacted(revision)
                    if revision > position && may_be_compacted(ops, revision, op.end) => {}
                WatchResponse::Compacted(_) => return false,
            }
        }
    }
    let is_idle =
        |op: &Op| responses(op).iter().all(|got| matches!(got, WatchResponse::Progress(_)) || got.revision() == 0);
    let given_up = own.last().filter(|op| op.is_final && op.outcome == "ok" && is_idle(op));
    given_up
        .is_none_or(|last| log.range(position + 1..).all(|(&due, update)| first_known(ops, update, due) > last.start))
}

/// Tries every way in which the updates of unknown outcome may have taken effect.
fn some_log_explains(ops: &[Op]) -> bool {
    let updates = ops.iter().filter(|op| op.f.starts_with("update") && op.outcome != "fail").collect_vec();
    let named = ops.iter().flat_map(responses).map(|response| response.revision());
    let highest = named.chain(updates.iter().filter_map(|op| op.result.as_u64())).max().unwrap_or(0);
    let choices = |op: &&Op| match op.outcome {
        "ok" => vec![op.result.as_u64()],
        _ => (0..=highest).map(Some).chain([None]).collect(),
    };
    updates.iter().map(choices).multi_cartesian_product().any(|revisions| {
        let log: Log = revisions.iter().zip(&updates).filter_map(|(revision, &op)| Some(((*revision)?, op))).collect();
        log.len() == revisions.iter().flatten().count()
            && follows_real_time(ops, &log)
            && ops.iter().map(|op| op.process).unique().all(|process| serves(ops, &log, process))
    })
}

/// A correct server, and clients whose operations overlap.
struct Simulation {
    rng: ChaCha8Rng,
    log: Vec<Vec<Event>>,
    revision: u64,
    compacted: u64,
    /// Each client's process and, if it has a watch open, that watch's position.
    clients: [(usize, Option<u64>); 3],
    ops: Vec<Op>,
}

impl Simulation {
    fn update(&mut self, process: usize) -> Op {
        let value = self.ops.len();
        let mut op = match self.rng.random_bool(0.3) {
            true => ok(process, "update-all", None, json!({"k/a": value, "k/b": value}), Value::Null),
            false => ok(process, "update", Some("k/a"), json!(value), Value::Null),
        };
        let unknown = self.ops.iter().filter(|op| op.outcome == "info").count();
        op.outcome = ["ok", "ok", "ok", "fail", if unknown < 2 { "info" } else { "ok" }].choose(&mut self.rng).unwrap();
        if op.outcome == "ok" || (op.outcome == "info" && self.rng.random()) {
            self.revision += self.rng.random_range(1..3);
            op.result = self.revision.into();
            self.log.push(events_of(&op, self.revision));
        }
        op
    }

    fn poll(&mut self, client: usize) -> Op {
        let (process, open) = self.clients[client];
        let open = open.filter(|_| self.rng.random_bool(0.8));
        let mut position = open.unwrap_or_else(|| self.rng.random_range(0..=self.revision / 2));
        let (f, value) = if open.is_some() { ("next", Value::Null) } else { ("watch", json!(position)) };
        let mut got = Vec::new();
        if position < self.compacted {
            self.clients[client].1 = None;
            return ok(process, f, Some("k/"), value, json!([{"compacted": self.compacted}]));
        }
        for _ in 0..self.rng.random_range(0..4) {
            let due = self.log.iter().filter(|events| events[0].0 > position).take(self.rng.random_range(1..4));
            let events = due.flatten().cloned().collect_vec();
            let response =
                if events.is_empty() { WatchResponse::Progress(self.revision) } else { WatchResponse::Events(events) };
            position = position.max(response.revision());
            got.push(response);
        }
        self.clients[client].1 = Some(position);
        ok(process, f, Some("k/"), value, json!(got))
    }

    fn run(seed: u64) -> Simulation {
        let (rng, clients) = (ChaCha8Rng::seed_from_u64(seed), [(0, None), (1, None), (2, None)]);
        let mut this = Simulation { rng, log: Vec::new(), revision: 0, compacted: 0, clients, ops: Vec::new() };
        let mut free_at = [0; 3];
        for turn in 1..=12 {
            let moment = 100 * turn;
            let free = (0..3).filter(|&client| free_at[client] < moment - 50).collect_vec();
            let client = *free.choose(&mut this.rng).unwrap();
            let process = this.clients[client].0;
            let mut op = match this.rng.random_range(0..20) {
                _ if turn == 1 => ok(process, "update", Some("k/a"), json!("first"), json!(0)),
                0 if turn < 12 => {
                    this.compacted = this.compacted.max(this.revision / 2);
                    Op { process, ..compact(this.compacted) }
                }
                1..11 if turn < 10 => this.update(process),
                _ => this.poll(client),
            };
            // Each takes effect at its moment. The turn's number keeps two events from having one place.
            op.start = this.rng.random_range(free_at[client].max(moment - 100) + 1..moment) * 16 + turn;
            free_at[client] = moment + this.rng.random_range(1..240);
            op.end = free_at[client] * 16 + turn;
            op.is_final = turn == 12;
            if op.outcome == "info" {
                this.clients[client] = (process + 3, None);
            }
            this.ops.push(op);
        }
        this
    }

    /// Changes one thing, which may or may not break a promise.
    fn disturb(&mut self) {
        let (rng, place) = (&mut self.rng, 0..self.ops.len());
        let op = &mut self.ops[rng.random_range(place)];
        let other = rng.random_range(0..=self.revision + 1);
        let mut got = responses(op);
        match (op.f, rng.random_range(0..9)) {
            ("compact", _) | ("watch", 0) => op.value = other.into(),
            ("update" | "update-all", 0..2) if op.outcome == "ok" => op.outcome = "fail",
            ("update" | "update-all", _) => op.result = other.into(),
            (_, _) if got.is_empty() => op.result = json!([{"progress": other}]),
            (_, change) => {
                let at = rng.random_range(0..got.len());
                match &mut got[at] {
                    WatchResponse::Progress(revision) => *revision = other,
                    WatchResponse::Compacted(revision) => *revision = other.max(1),
                    WatchResponse::Events(events) if events.is_empty() => {}
                    WatchResponse::Events(events) => {
                        let [one, two] = [(); 2].map(|()| rng.random_range(0..events.len()));
                        match change {
                            0..3 => drop(events.remove(one)),
                            3 => events.insert(two, events[one].clone()),
                            4 => events.swap(one, two),
                            5 => events[one].0 = other.max(1),
                            6 => events[one].2 = other.into(),
                            7 => events.insert(one, self.log.choose(rng).unwrap()[0].clone()),
                            _ => {
                                let rest = events.split_off(one);
                                got.insert(at + 1, WatchResponse::Events(rest));
                            }
                        }
                    }
                }
                op.result = json!(got);
            }
        }
    }
}

fn agree_on(seeds: std::ops::Range<u64>) {
    let (mut found, mut valid) = (BTreeSet::new(), 0);
    for seed in seeds.clone() {
        let mut simulation = Simulation::run(seed);
        (0..seed % 4).for_each(|_| simulation.disturb());
        let history = history(&simulation.ops);
        let report = check(&history);
        let is_explained = some_log_explains(&simulation.ops);
        assert_eq!(report.verdict != Verdict::Invalid, is_explained, "seed {seed}: {report}\n{:#?}", simulation.ops);
        assert_witnesses_hold(&history, &report);
        found.extend(kinds(&report).into_iter().map(String::from));
        valid += usize::from(report.verdict == Verdict::Valid);
    }
    assert_eq!(found.len(), 14, "{found:?}");
    assert!(valid > seeds.count() / 10, "{valid}");
}

#[test]
fn it_agrees_with_an_oracle_that_tries_every_log() {
    agree_on(0..4000);
}

#[test]
#[ignore = "takes a minute"]
fn nightly_it_agrees_with_the_oracle_on_many_more() {
    agree_on(4000..200_000);
}
