//! A stream against the check of the whole file.

#[path = "support/generate.rs"]
mod generate;

use checker::{Builtin, Checker, Error, History, Judged, NilReads, Options, Reader, Report, Stream, Verdict};
use generate::*;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};
use std::io::Write;

fn whole(text: &str, model: Builtin, options: &Options) -> Result<Report, Error> {
    checker::check(&History::parse(text.as_bytes(), None)?, model, options)
}

/// Feeds pieces of up to `most` bytes, and looks after each.
fn streamed(text: &str, model: Builtin, options: &Options, most: usize, rng: &mut ChaCha8Rng) -> Result<Judged, Error> {
    let mut stream = Stream::new(&model, Reader::default(), options).with_least_memory();
    let mut rest = text.as_bytes();
    while !rest.is_empty() {
        let piece = rest.split_off(..rng.random_range(1..=most).min(rest.len())).unwrap();
        stream.feed(piece)?;
        stream.look()?;
    }
    stream.finish()
}

fn random_shape(rng: &mut ChaCha8Rng) -> Shape {
    Shape {
        strings: rng.random_bool(0.5),
        ops: rng.random_range(2..90),
        keys: rng.random_range(1..4),
        clients: rng.random_range(1..6),
        values: rng.random_bool(0.3).then_some(4),
        info: *[0.0, 0.05, 0.15].choose(rng).unwrap(),
        fail: *[0.0, 0.1].choose(rng).unwrap(),
        deletes: *[0.0, 0.0, 0.15].choose(rng).unwrap(),
        swaps: *[0.0, 0.0, 0.5].choose(rng).unwrap(),
    }
}

/// Changes that may or may not make the history invalid.
fn disturb(ops: &mut [Op], rng: &mut ChaCha8Rng) {
    let last = ops.iter().map(|op| op.ret).max().unwrap();
    for number in 0..rng.random_range(0..3) {
        let other = ops.choose(rng).unwrap().clone();
        let op = &mut ops[rng.random_range(0..ops.len())];
        match rng.random_range(0..5) {
            0 | 1 if op.f == other.f => op.value = other.value,
            0 | 1 if matches!(op.f, "read" | "get") => op.value = Value::Null,
            2 => op.end = *[End::Ok, End::Fail, End::Info].choose(rng).unwrap(),
            // It stays open for long, and then ends in any way.
            _ => {
                op.process = 1000 + number;
                op.ret = rng.random_range(op.ret..=last.max(op.ret)) / 100 * 100 + 1 + number as u64;
                op.end = *[op.end, op.end, End::Fail, End::Info].choose(rng).unwrap();
            }
        }
    }
}

/// The same events with their keys in pairs or with none, and perhaps without the `info`s.
fn restyled(json: &str, shape: Shape, rng: &mut ChaCha8Rng) -> String {
    let style = rng.random_range(0..3);
    let drops_infos = rng.random_bool(0.3);
    let mut generations = std::collections::HashMap::<u64, u64>::new();
    let restyle = |line: &str| {
        let mut event: Value = line.parse().unwrap();
        let process = event["process"].as_u64().unwrap();
        let generation = generations.entry(process).or_default();
        event["process"] = json!(process + *generation * 10_000);
        *generation += u64::from(event["type"] == "info");
        if style == 1 || (style == 2 && shape.keys == 1) {
            let key = event.as_object_mut().unwrap().remove("key");
            event["value"] = if style == 1 { json!([key, event["value"]]) } else { event["value"].take() };
        }
        (!drops_infos || event["type"] != "info").then(|| format!("{event}\n"))
    };
    json.lines().filter_map(restyle).collect()
}

fn agree_on_seeds(seeds: std::ops::Range<u64>) {
    let mut forgotten = [0; 3];
    for seed in seeds.clone() {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let shape = random_shape(rng);
        let mut ops = generate(shape, seed);
        disturb(&mut ops, rng);
        let text = restyled(&to_json(&ops), shape, rng);
        let model = if shape.strings { Builtin::Kv } else { Builtin::CasRegister };
        let mut options = Options::default();
        options.nil_reads = if rng.random_bool(0.1) { NilReads::Unknown } else { NilReads::Unset };
        options.key = rng.random_bool(0.1).then(|| "1".into());
        let most = *[200, 1000, 4000].choose(rng).unwrap();

        let (expected, judged) = match (whole(&text, model, &options), streamed(&text, model, &options, most, rng)) {
            (Ok(expected), Ok(judged)) => (expected, judged),
            (Err(_), Err(_)) => continue,
            (one, other) => panic!("seed {seed}: {one:?} but {:?}", other.map(|judged| judged.report)),
        };
        let outline = |report: &Report| {
            let keys: Vec<_> = report.keys.iter().map(|key| (key.key.clone(), key.verdict)).collect();
            (report.verdict, report.ops, report.anomalies.len(), keys)
        };
        assert_eq!(outline(&judged.report), outline(&expected), "seed {seed}:\n{text}");
        for anomaly in &judged.report.anomalies {
            let witness = judged.history.witness(&anomaly.witness);
            assert_eq!(model.check(&witness, &options).unwrap().verdict, Verdict::Invalid, "seed {seed}: {anomaly}");
        }
        forgotten[expected.verdict as usize] += u64::from(!judged.is_whole());
    }
    let least = (seeds.end - seeds.start) / 8;
    assert!(
        forgotten[Verdict::Valid as usize] > least && forgotten[Verdict::Invalid as usize] > least,
        "{forgotten:?}"
    );
}

#[test]
fn the_verdict_on_each_key_is_that_of_the_whole_file() {
    agree_on_seeds(0..3000);
}

#[test]
#[ignore = "takes minutes; the nightly runs it"]
fn nightly_the_verdict_on_each_key_is_that_of_the_whole_file() {
    agree_on_seeds(3000..200_000);
}

/// One operation after another on one key.
fn in_turn(ops: impl IntoIterator<Item = (&'static str, Value, &'static str)>) -> String {
    let event = |process, kind, f, value: &Value| {
        format!("{}\n", json!({"process": process, "type": kind, "f": f, "key": "k", "value": value}))
    };
    let both = |(process, (f, value, end)): (usize, _)| {
        event(process, "invoke", f, if f == "read" { &Value::Null } else { &value }) + &event(process, end, f, &value)
    };
    ops.into_iter().enumerate().map(both).collect()
}

fn busy(values: std::ops::Range<u64>) -> impl Iterator<Item = (&'static str, Value, &'static str)> {
    values.flat_map(|value| [("write", json!(value), "ok"), ("read", json!(value), "ok")])
}

fn stream_of(text: &str) -> Judged {
    streamed(text, Builtin::CasRegister, &Options::default(), 500, &mut ChaCha8Rng::seed_from_u64(1)).unwrap()
}

#[test]
fn anomalies_that_no_window_shows_alone_are_found() {
    for plant in [plant_flip, plant_drained_pool] {
        let mut ops = generate(Shape { ops: 400, values: Some(5), info: 0.05, ..REGISTER }, 1);
        assert_eq!(stream_of(&to_json(&ops)).report.verdict, Verdict::Valid);
        plant(&mut ops);
        assert_eq!(stream_of(&to_json(&ops)).report.verdict, Verdict::Invalid);
    }
}

#[test]
fn a_long_history_that_shows_nothing_is_unknown() {
    for (f, end) in [("write", "ok"), ("read", "info"), ("read", "fail")] {
        let judged = stream_of(&in_turn((0..200).map(|value| (f, json!(value), end))));
        assert_eq!((judged.report.verdict, judged.is_whole()), (Verdict::Unknown, false), "{f} {end}");
    }
}

#[test]
fn a_read_of_a_value_long_forgotten_is_explained_by_its_write() {
    let judged = stream_of(&in_turn(busy(0..500).chain([("read", json!(3), "ok")]).chain(busy(500..600))));
    let anomaly = &judged.report.anomalies[0];
    assert_eq!((&*anomaly.kind, anomaly.ops[0], anomaly.culprit), ("stale-read", 12, Some(2000)), "{anomaly}");
    assert!(judged.history.operations().len() < 8);
    let overview = judged.overview(&[], |_| true).unwrap();
    assert!([12, 1996, 2000].iter().all(|&index| overview.operations().iter().any(|op| op.index == index)));
}

#[test]
fn a_write_that_timed_out_long_ago_may_take_effect_once() {
    let lost = (9000..9010).map(|value| ("write", json!(value), "info"));
    let late = || [("read", json!(9000), "ok")];
    let once: Vec<_> = lost.chain(busy(0..200)).chain(late()).chain(busy(200..400)).collect();
    assert_eq!(stream_of(&in_turn(once.clone())).report.verdict, Verdict::Valid);
    assert_eq!(stream_of(&in_turn(once.into_iter().chain(late()))).report.verdict, Verdict::Invalid);
}

#[test]
fn what_changes_the_meaning_of_earlier_events_brings_them_back() {
    let late_lines = [
        // The completion says what was written.
        r#"{"process":-5,"type":"invoke","f":"write","key":"k","value":null}
           {"process":-6,"type":"invoke","f":"read","key":"k"}
           {"process":-6,"type":"ok","f":"read","value":77}
           {"process":-5,"type":"ok","f":"write","value":77}"#,
        r#"{"process":-5,"type":"invoke","f":"get","key":"k"}
           {"process":-5,"type":"ok","f":"get","value":49}"#,
    ];
    for lines in late_lines {
        let judged = stream_of(&format!("{}{lines}\n", in_turn(busy(0..50))));
        assert_eq!((judged.report.verdict, judged.history.operations().len() > 100), (Verdict::Valid, true), "{lines}");
    }
}

#[test]
fn a_read_is_not_blamed_while_a_write_may_yet_learn_its_value() {
    let mut stream = Stream::new(&Builtin::Register, Reader::default(), &Options::default());
    for lines in ["0 :invoke :write nil\n1 :invoke :read nil\n1 :ok :read 5\n", "0 :ok :write 5\n"] {
        stream.feed(lines.as_bytes()).unwrap();
        stream.look().unwrap();
        assert!(stream.new_anomalies().is_empty());
    }
    assert_eq!(stream.finish().unwrap().report.verdict, Verdict::Valid);
}

#[test]
fn a_key_that_is_too_hard_does_not_hide_an_anomaly_in_another() {
    let event = |process: u32, kind, f, key, value: String| {
        format!("{}\n", json!({"process": process, "type": kind, "f": f, "key": key, "value": value}))
    };
    // Appends at once, no read that pins their order, and then an impossible read.
    let key = |key, appends: u32| {
        let all = |kind| (0..appends).map(move |n| event(n, kind, "append", key, "x".repeat(1 + n as usize)));
        let seen = "x".repeat((appends * (appends + 1) / 2 - 1) as usize);
        let read = [event(0, "invoke", "get", key, String::new()), event(0, "ok", "get", key, seen)];
        all("invoke").chain(all("ok")).chain(read).collect::<String>()
    };
    let mut options = Options::default();
    options.limits.timeout = std::time::Duration::from_secs(2);
    let mut stream = Stream::new(&Builtin::Kv, Reader::default(), &options).with_least_memory();
    stream.feed((key("hard", 30) + &key("harder", 31) + &key("easier", 9)).as_bytes()).unwrap();
    let verdicts: Vec<_> = stream.finish().unwrap().report.keys.iter().map(|key| key.verdict).collect();
    assert_eq!(verdicts, [Verdict::Unknown, Verdict::Unknown, Verdict::Invalid]);
}

#[test]
fn an_operation_that_the_model_lacks_is_refused_even_on_an_invalid_key() {
    let stale = [("read", json!(1), "ok")];
    let text = in_turn(busy(0..20).chain(stale).chain(busy(20..40)).chain([("add", json!(1), "ok")]));
    let error = streamed(&text, Builtin::Register, &Options::default(), 300, &mut ChaCha8Rng::seed_from_u64(1));
    assert!(error.err().unwrap().to_string().starts_with("line 163: the register model has no operation"));
}

#[test]
fn any_checker_sees_the_history_as_it_grows() {
    let no_sevens = |history: &History| {
        let mut report = Report::of(history);
        let sevens = history.operations().iter().filter(|op| op.input.value == 7);
        sevens.for_each(|op| report.add(checker::Anomaly::new("seven", op.summary())));
        report
    };
    let mut stream = Stream::new(&no_sevens, Reader::default(), &Options::default());
    stream.feed(in_turn(busy(0..10)).as_bytes()).unwrap();
    stream.look().unwrap();
    assert_eq!((stream.new_anomalies().len(), stream.operations_checked()), (1, 20));
    assert!(stream.new_anomalies().is_empty());
    assert_eq!(stream.finish().unwrap().report.verdict, Verdict::Invalid);
}

#[test]
fn every_format_reads_the_same_byte_by_byte() {
    let texts = [
        "\u{feff}[\n{\n\"process\": 0, \"type\": \"invoke\",\n\"f\": \"write\", \"value\": \"é\"},\n{\"process\":0,\"type\":\"ok\",\"f\":\"write\"}\n]\n",
        "; a } comment\n(#a.Op{:process 0 :type :invoke ; more\n :f :write :value \"\\ud83d\\ude00\"} #_\nx\n{:process 0 :type :ok :f :write})\n; end\n\0\0",
        "A title\n{:process 0 :type :invoke :f :write :value 1}\n{:process 0 :type :ok :f :wri",
        "INFO starting\n{:name \"a test\"}\nINFO - 0 :invoke :write 10\nINFO - 0 :ok :write 10",
        "[{:process 0 :type :invoke :f :read}]\n\nmore\n",
        "{\"process\":0,\"type\":\"invoke\",\"f\":\"read\"}\n\n{\"process\":0,\n{}\n",
    ];
    for text in texts {
        let mut stream = Stream::new(&Builtin::Register, Reader::default(), &Options::default());
        let fed = text.bytes().try_for_each(|byte| stream.feed(&[byte]));
        let in_bytes = fed.and_then(|()| stream.finish()).map(|judged| judged.history);
        assert_eq!(format!("{in_bytes:?}"), format!("{:?}", History::parse(text.as_bytes(), None)));
        assert!(in_bytes.is_err() || in_bytes.is_ok_and(|history| history.operations().len() == 1), "{text}");
    }
}

#[test]
fn one_long_line_is_read_in_pieces() {
    let text = format!("[{}]", in_turn(busy(0..20_000)).trim_end().replace('\n', ","));
    assert_eq!(whole(&text, Builtin::Register, &Options::default()).unwrap().ops.ok, 40_000);
}

#[test]
fn compressed_files_are_read_to_their_last_member() {
    let text = in_turn(busy(0..100));
    let gzip = |part: &str| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(part.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    let zstd = |part: &str| zstd::encode_all(part.as_bytes(), 1).unwrap();
    for (name, compress) in [("history.edn.gz", &gzip as &dyn Fn(&str) -> Vec<u8>), ("history.jsonl.zst", &zstd)] {
        let folder = tempfile::tempdir().unwrap();
        let bytes = [compress(&text[..1000]), compress(&text[1000..])].concat();
        std::fs::write(folder.path().join(name), &bytes).unwrap();
        assert_eq!(History::read(folder.path(), None).unwrap().operations().len(), 200);
        std::fs::write(folder.path().join(name), &bytes[..bytes.len() - 20]).unwrap();
        assert!(History::read(folder.path(), None).is_err(), "{name} is cut short");
    }
}
