//! Files whose lines are out of order, cut short or without substance. Each is read whole and as a long stream.

#[path = "support/generate.rs"]
#[allow(dead_code, reason = "other tests use the rest")]
mod generate;

use checker::{Builtin, Error, History, Options, Order, Reader, Report, Stream, Verdict};
use generate::*;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

/// The stream forgets all that it can, and must still agree with the check of the whole file.
#[track_caller]
fn check(text: &str, model: Builtin) -> Result<Report, Error> {
    let options = &Options::default();
    let whole = History::parse(text.as_bytes(), None).and_then(|history| checker::check(&history, model, options));
    let streamed = || {
        let mut stream = Stream::new(&model, Reader::default(), options).with_least_memory();
        for piece in text.as_bytes().chunks(text.len() / 12 + 1) {
            stream.feed(piece)?;
            stream.look()?;
        }
        Ok(stream.finish()?.report)
    };
    let outline =
        |outcome: &Result<Report, Error>| outcome.as_ref().map(|report| report.verdict).map_err(Error::to_string);
    assert_eq!(outline(&streamed()), outline(&whole), "{text}");
    whole
}

#[track_caller]
fn verdict(text: &str) -> Verdict {
    check(text, Builtin::CasRegister).unwrap().verdict
}

fn events(ops: &[Op]) -> Vec<Value> {
    to_json(ops).lines().map(|line| line.parse().unwrap()).collect()
}

fn text(events: &[Value]) -> String {
    events.iter().map(|event| format!("{event}\n")).collect()
}

/// A correct history, and its twin with a stale read near the end.
fn twins(seed: u64) -> [(Vec<Op>, Verdict); 2] {
    let correct = generate(Shape { ops: 120, info: 0.03, fail: 0.03, ..REGISTER }, seed);
    let mut broken = correct.clone();
    let first = broken.iter().find(|op| op.f == "write" && op.end == End::Ok).unwrap().value.clone();
    broken.iter_mut().rfind(|op| op.f == "read" && op.end == End::Ok).unwrap().value = first;
    [(correct, Verdict::Valid), (broken, Verdict::Invalid)]
}

#[test]
fn pairs_that_are_written_on_completion_get_the_verdict_of_their_times() {
    for (mut ops, expected) in (0..10).flat_map(twins) {
        ops.sort_by_key(|op| op.ret);
        let pairs: Vec<Value> = ops.chunks(1).flat_map(events).collect();
        assert_eq!(verdict(&text(&pairs)), expected);
    }
}

#[test]
fn joined_logs_get_the_verdict_of_their_times_or_a_refusal_that_says_why() {
    for (ops, expected) in (0..10).flat_map(twins) {
        for logs in [2, 5] {
            let mut events = events(&ops);
            events.sort_by_key(|event| event["process"].as_u64().unwrap() % logs);
            match check(&text(&events), Builtin::CasRegister) {
                Ok(report) => assert_eq!(report.verdict, expected),
                Err(error) => assert!(error.to_string().contains("--order time"), "{error}"),
            }
            let mut reader = Reader::default();
            reader.order = Order::Time;
            let history = reader.parse(text(&events).as_bytes()).unwrap();
            assert_eq!(checker::check(&history, Builtin::CasRegister, &Options::default()).unwrap().verdict, expected);
        }
    }
}

#[test]
fn times_that_are_taken_a_little_before_their_lines_are_written_change_no_verdict() {
    for (seed, (ops, expected)) in (0..).zip((0..10).flat_map(twins)) {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let mut events = events(&ops);
        for event in events.iter_mut().filter(|event| event["type"] == "invoke") {
            event["time"] = json!(event["time"].as_i64().unwrap() - rng.random_range(0..150));
        }
        assert_eq!(verdict(&text(&events)), expected);
    }
}

fn event(process: u64, kind: &str, f: &str, value: impl Into<Value>, time: impl Into<Value>) -> Value {
    json!({"process": process, "type": kind, "f": f, "key": 0, "value": value.into(), "time": time.into()})
}

#[test]
fn a_stale_read_that_only_the_times_show_is_refused_however_late_it_comes() {
    let late = [
        event(8, "invoke", "write", -1, 1_000_000),
        event(9, "invoke", "read", (), 1_009_000),
        event(8, "ok", "write", -1, 1_001_000),
        event(9, "ok", "read", -2, 1_010_000),
    ];
    let before = [event(8, "invoke", "write", -2, 900_000), event(8, "ok", "write", -2, 900_500)];
    let mut all = [events(&generate(Shape { ops: 100, ..REGISTER }, 1)), before.to_vec(), late.to_vec()].concat();
    let error = check(&text(&all), Builtin::CasRegister).unwrap_err().to_string();
    assert!(
        error.starts_with("line 205: ") && error.contains("valid by its lines and invalid by its times"),
        "{error}"
    );
    all.last_mut().unwrap()["value"] = json!(-1);
    assert_eq!(verdict(&text(&all)), Verdict::Valid);
}

#[test]
fn times_are_compared_across_zones_and_where_only_completions_have_them() {
    let joined = |times: [Value; 4]| {
        let [first, second, third, fourth] = times;
        let read = [event(1, "invoke", "read", (), first), event(1, "ok", "read", (), second)];
        let write = [event(0, "invoke", "write", 1, third), event(0, "ok", "write", 1, fourth)];
        check(&text(&[read, write].concat()), Builtin::Register).map(|report| report.anomalies.len())
    };
    let zoned = |hour| {
        ["10:00:00Z", "10:00:01Z", &format!("{hour}:00:00+02:00"), &format!("{hour}:00:01+02:00")]
            .map(|time| json!(format!("2026-01-01T{time}")))
    };
    assert!(joined(zoned(11)).is_err());
    assert_eq!(joined(zoned(13)).unwrap(), 0);
    for form in ["2026-01-01 10:00:00,_", "2026-01-01 10:00:00._ +0100", "10:00:00._", "1700000000._"] {
        let spelt = |times: [&str; 4]| joined(times.map(|time| json!(form.replace('_', time))));
        assert!(spelt(["300", "400", "100", "200"]).is_err(), "{form}");
        assert_eq!(spelt(["100", "200", "300", "400"]).unwrap(), 0, "{form}");
    }
    assert!(joined([2001, 3000, 1000, 2000].map(Value::from)).is_err(), "the narrowest difference counts");
    assert!(joined([json!(null), json!(40), json!(null), json!(20)]).unwrap_err().to_string().contains("lacks a time"));
}

const WHOLE: [&str; 3] = [
    "0 :invoke :write 12\n0 :ok :write 12\n1 :invoke :read nil\n1 :ok :read 12\n",
    "{:process 0 :type :invoke :f :write :value 12}\n{:process 0 :type :ok :f :write :value 12}\n\
     {:process 1 :type :invoke :f :read}\n{:process 1 :type :ok :f :read :value 12}\n",
    r#"{"process":0,"type":"invoke","f":"write","value":12}
{"process":0,"type":"ok","f":"write","value":12}
{"process":1,"type":"invoke","f":"read"}
{"process":1,"type":"ok","f":"read","value":12}
"#,
];

#[test]
fn a_history_that_was_cut_is_unknown_unless_what_is_left_is_invalid() {
    let zeros = "\0".repeat(4096);
    for whole in WHOLE {
        assert_eq!(verdict(whole), Verdict::Valid);
        for cut in 0..whole.len() {
            for ending in ["\0", &zeros, &format!("{zeros}\n")] {
                let report = check(&format!("{whole}{}{ending}", &whole[..cut]), Builtin::Register).unwrap();
                assert!(report.verdict == Verdict::Unknown && report.notes[0].contains("zero bytes"), "{report}");
            }
        }
        assert_eq!(verdict(&format!("{whole}{}", &whole[..10])), Verdict::Unknown);
        assert_eq!(verdict(&format!("{}{zeros}", whole.replacen("12", "13", 2))), Verdict::Invalid);
        let error = check(&format!("{whole}{zeros}\n{whole}"), Builtin::Register).unwrap_err().to_string();
        assert!(error.starts_with("line 5: there are zero bytes"), "{error}");
    }
    assert_eq!(verdict(&format!("[{}", WHOLE[1])), Verdict::Unknown);
    for (line, expected) in [
        ("2 OK read 7", Verdict::Unknown),
        ("INFO worker - 2 OK read 7", Verdict::Unknown),
        ("INFO retrying (2 OK read 7)", Verdict::Valid),
    ] {
        assert_eq!(verdict(&format!("{}{line}\n", WHOLE[0])), expected, "{line}");
    }
}

#[test]
fn nothing_is_lost_from_a_queue_whose_drain_was_cut_off() {
    let start = "0 :invoke :enqueue 1\n0 :ok :enqueue 1\n0 :invoke :enqueue 2\n0 :ok :enqueue 2\n\
                 0 :invoke :drain nil\n0 :ok :drain [1]\n";
    assert_eq!(check(start, Builtin::TotalQueue).unwrap().verdict, Verdict::Invalid);
    assert_eq!(check(&format!("{start}\0\0\0\0"), Builtin::TotalQueue).unwrap().verdict, Verdict::Unknown);
}

#[test]
fn a_read_that_is_ok_without_a_value_is_refused_in_every_model() {
    let models =
        [("read", Builtin::Register), ("get", Builtin::Kv), ("read", Builtin::Set), ("dequeue", Builtin::TotalQueue)];
    for (f, model) in models {
        let json = |kind| format!("{}\n", json!({"process": 0, "type": kind, "f": f, "result": 1}));
        let edn = |kind| format!("{{:process 0, :type :{kind}, :f :{f}, :result 1}}\n");
        for text in [json("invoke") + &json("ok"), edn("invoke") + &edn("ok")] {
            let error = check(&text.repeat(2), model).unwrap_err().to_string();
            assert!(error.starts_with(&format!("line 2: this {f} is ok and has no value")), "{error}");
        }
    }
}

#[test]
fn repeated_indexes_give_way_to_positions() {
    let ops = [("write", 1), ("write", 2), ("read", 1)];
    let pair = |(f, value)| {
        ["invoke", "ok"].map(|kind| json!({"index": 3, "process": 0, "type": kind, "f": f, "value": value}))
    };
    let report = check(&text(&ops.map(pair).concat()), Builtin::Register).unwrap();
    assert_eq!(report.anomalies[0].ops, [0, 2, 4]);
}

/// One operation after another, each as `type f value`, with `|` between them.
fn in_turn(ops: &str) -> String {
    let both = |(process, op): (usize, &str)| {
        let (kind, call) = op.split_once(' ').unwrap();
        let asked = if call.starts_with("get") { "get nil" } else { call };
        format!("{process} :invoke :{asked}\n{process} :{kind} :{call}\n")
    };
    ops.split('|').enumerate().map(both).collect()
}

#[test]
fn reads_of_what_nobody_managed_to_write_prove_nothing() {
    let cases = [
        (Builtin::Register, "ok get nil|fail put 1|ok get nil", "|ok put 2|ok get 2"),
        (Builtin::Register, "ok get nil|ok put 1", "|ok delete nil|ok get nil"),
        (Builtin::CasRegister, "info put 1|fail cas [1 2]|ok delete nil|ok get nil", "|ok get 1"),
        (Builtin::CasRegister, "ok write [1 5]|ok read [2 nil]", "|ok write [2 5]|ok read [1 5]"),
        (Builtin::Kv, r#"info append "a"|ok get """#, r#"|ok get "a""#),
        (Builtin::Kv, r#"ok get nil|ok append "a""#, r#"|ok get "a""#),
        (Builtin::MultiRegister, "ok txn [[:r :x nil]]|ok txn [[:w :x 1]]", "|ok txn [[:r :x 1]]"),
        (Builtin::MultiRegister, "ok txn [[:w :x 1]]|ok txn [[:r :y nil]]", "|ok txn [[:r :x 1]]"),
        (Builtin::Mutex, "info acquire nil|ok release nil", "|ok acquire nil"),
    ];
    for (model, empty, more) in cases {
        let report = check(&in_turn(empty), model).unwrap();
        assert!(
            report.verdict == Verdict::Unknown && report.to_string().contains("proves nothing"),
            "{empty}: {report}"
        );
        assert_eq!(check(&in_turn(&format!("{empty}{more}")), model).unwrap().verdict, Verdict::Valid, "{empty}");
    }
}

#[test]
fn values_that_may_name_locks_are_refused_where_the_verdict_depends_on_it() {
    let locks =
        |ops| check(&in_turn(ops), Builtin::Mutex).map(|report| report.verdict).map_err(|error| error.to_string());
    for ops in ["ok acquire :a|ok acquire :b", "ok acquire :a|ok release :b|ok acquire :a"] {
        assert!(locks(ops).unwrap_err().contains("--independent"), "{ops}");
    }
    assert_eq!(locks("ok acquire :a|ok release :a|ok acquire :b"), Ok(Verdict::Valid));
    assert_eq!(locks("ok acquire 0|ok acquire 1"), Ok(Verdict::Invalid), "these name the holders");
}
