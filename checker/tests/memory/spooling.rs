//! Collections, logs and transactions that go to a temporary file, against those that are held whole.

use crate::database::{ELLE, Isolation};
use crate::{alone, broker, collections, database, with_peak};
use checker::Builtin::{self, *};
use checker::{Checker, Consistency, Error, History, Judged, Options, Reader, Report, Stream, Verdict};
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::collections::HashMap;

const MODELS: [Builtin; 11] =
    [Set, SetFull, GSet, Counter, PnCounter, TotalQueue, UniqueIds, Bank, Log, ListAppend, RwRegister];

fn small_history(model: Builtin, rng: &mut ChaCha8Rng) -> Vec<String> {
    let (ops, clients, keys) = (rng.random_range(2..90), rng.random_range(1..6), rng.random_range(1..5));
    let (errors, marks, seed) = (*[0.0, 0.2].choose(rng).unwrap(), rng.random_bool(0.5), rng.random());
    let mut text = Vec::new();
    match model {
        Log => {
            let shape =
                broker::Shape { ops, clients, keys, sends_per_key: 8, errors, assigns: 0.1, marks, ..broker::BUSY };
            broker::write_history(shape, seed, &mut text).unwrap();
        }
        ListAppend | RwRegister => {
            let weaker = [Isolation::Snapshots, Isolation::ReadCommitted, Isolation::StaleReads(2)];
            let isolation = if rng.random_bool(0.6) { Isolation::Strict } else { *weaker.choose(rng).unwrap() };
            let (transactions, has_lists) = (ops as usize, model == ListAppend);
            let shape = database::Shape { transactions, clients, keys, info: errors, has_lists, isolation, ..ELLE };
            database::write_history(database::Shape { writes_per_key: 8, ..shape }, seed, &mut text);
        }
        _ => {
            let (ops_per_key, mistakes) = (*[ops, 15].choose(rng).unwrap(), *[0.0, 0.0, 0.1].choose(rng).unwrap());
            let (reads, nodes) = (rng.random_range(0.0..0.8), rng.random_range(0..3));
            let shape = collections::Shape { model, ops, clients, ops_per_key, reads, errors, mistakes, nodes, marks };
            collections::write_history(shape, seed, &mut text).unwrap();
        }
    }
    String::from_utf8(text).unwrap().lines().map(String::from).collect()
}

/// A change that may or may not make the history invalid.
fn disturb(lines: &mut Vec<String>, rng: &mut ChaCha8Rng) {
    let place = rng.random_range(0..lines.len());
    let line = &mut lines[place];
    let (old, new) = (rng.random_range(1..9), rng.random_range(1..9));
    match rng.random_range(0..8) {
        0 => *line = line.replace(r#""ok""#, [r#""fail""#, r#""info""#].choose(rng).unwrap()),
        1 => *line = line.replace(r#""info""#, r#""fail""#),
        2 => lines.truncate(place + 1),
        3 if !line.contains("final") => line.insert_str(line.len() - 1, r#","final":true"#),
        // One value is then written twice.
        4 => lines.iter_mut().for_each(|line| *line = line.replace(&format!(",{old}]"), &format!(",{new}]"))),
        _ => {
            let value = line.find(r#""value""#).unwrap()..line.find(r#""key""#).unwrap_or(line.len());
            let last_digits =
                value.filter(|&at| line.as_bytes()[at].is_ascii_digit() && !line[at + 1..].starts_with(",["));
            if let Some(at) = last_digits.choose(rng) {
                line.replace_range(at..=at, &new.to_string());
            }
        }
    }
}

fn spooled(text: &str, model: Builtin, options: &Options, piece: usize) -> Result<Judged, Error> {
    let mut stream = Stream::new(&model, Reader::default(), options).with_least_memory();
    for (number, piece) in text.as_bytes().chunks(piece).enumerate() {
        stream.feed(piece)?;
        // What no look has spooled goes while the next piece is read.
        if number % 3 == 0 {
            stream.look()?;
        }
    }
    stream.finish()
}

/// All that a report says, apart from which of several equal examples it gives.
fn outline(report: &Report) -> impl PartialEq + std::fmt::Debug + use<> {
    let mut kinds: Vec<_> =
        report.anomalies.iter().map(|anomaly| (anomaly.kind.clone(), anomaly.key.clone())).collect();
    kinds.sort();
    (report.verdict, report.ops, kinds, report.summary.lines(), report.notes.clone())
}

fn agree_on_seeds(seeds: std::ops::Range<u64>) {
    let mut verdicts = HashMap::<String, u64>::new();
    for seed in seeds.clone() {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        // A wrong proof of transactions would be a false "valid", so they get more than their share.
        let model = *[&MODELS[..], &[ListAppend, RwRegister]].choose(rng).unwrap().choose(rng).unwrap();
        let mut lines = small_history(model, rng);
        (0..*[0, 1, 1, 3].choose(rng).unwrap()).for_each(|_| disturb(&mut lines, rng));
        let (text, mut options) = (lines.join("\n") + "\n", Options::default());
        options.is_unfinished = rng.random_bool(0.1);
        options.consistency = match model {
            ListAppend | RwRegister if rng.random_bool(0.3) => {
                Consistency::of_transactions().choose(rng).map(Into::into)
            }
            SetFull if rng.random_bool(0.5) => Some(Consistency::StrictSerializable.into()),
            _ => None,
        };
        let whole = History::parse(text.as_bytes(), None).and_then(|history| model.check(&history, &options));
        let (whole, judged) = match (whole, spooled(&text, model, &options, rng.random_range(100..3000))) {
            (Ok(whole), Ok(judged)) => (whole, judged),
            (Err(_), Err(_)) => continue,
            (one, other) => panic!("seed {seed}: {one:?} but {:?}", other.map(|judged| judged.report)),
        };
        assert_eq!(outline(&judged.report), outline(&whole), "seed {seed}, {model}:\n{text}");
        for anomaly in &judged.report.anomalies {
            let shown = judged.overview(&[], |_| true).unwrap();
            let is_shown = |index: &u64| shown.operations().iter().any(|op| op.index == *index);
            let witness = judged.history.witness(&anomaly.witness);
            assert!(anomaly.ops.iter().all(is_shown) && !witness.operations().is_empty(), "seed {seed}: {anomaly}");
        }
        *verdicts.entry(format!("{model} {}", whole.verdict)).or_default() += u64::from(!judged.is_whole());
    }
    for name in MODELS.iter().flat_map(|model| [Verdict::Valid, Verdict::Invalid].map(|is| format!("{model} {is}"))) {
        assert!(verdicts[&name] > (seeds.end - seeds.start) / 500, "{name}: {verdicts:?}");
    }
}

#[test]
fn the_report_is_that_of_the_whole_history() {
    let _alone = alone();
    agree_on_seeds(0..4000);
}

#[test]
#[ignore = "takes minutes; the nightly runs it"]
fn nightly_the_report_is_that_of_the_whole_history() {
    let _alone = alone();
    agree_on_seeds(4000..200_000);
}

fn valid_history(model: Builtin, ops: u64) -> Vec<u8> {
    let (mut text, transactions, has_lists) = (Vec::new(), ops as usize, model == ListAppend);
    match model {
        Log => broker::write_history(broker::Shape { ops, marks: true, ..broker::BUSY }, 1, &mut text).unwrap(),
        ListAppend | RwRegister => {
            database::write_history(database::Shape { transactions, has_lists, ..ELLE }, 1, &mut text)
        }
        _ => {
            let shape = collections::Shape::one_key(model, ops, if model == Set { 0.0 } else { 0.5 });
            // The final read of a set is one event, which is held whole.
            let ops_per_key = if model == Set { 40_000 } else { ops };
            collections::write_history(collections::Shape { ops_per_key, ..shape }, 1, &mut text).unwrap();
        }
    }
    text
}

/// The most that the check of a valid history holds.
fn peak(model: Builtin, ops: u64) -> usize {
    let text = valid_history(model, ops);
    let (judged, peak) = with_peak(|| {
        let mut stream = Stream::new(&model, Reader::default(), &Options::default()).whole_up_to(0);
        stream.feed(&text).and_then(|()| stream.finish()).unwrap()
    });
    assert_eq!(judged.report.verdict, Verdict::Valid, "{model}: {}", judged.report);
    peak
}

#[test]
fn memory_does_not_grow_with_the_history() {
    let _alone = alone();
    for model in [Set, Counter, TotalQueue, Bank, Log, ListAppend, RwRegister] {
        let (short, long) = (peak(model, 200_000), peak(model, 500_000));
        // An operation that was held would take 96 bytes even without its values.
        assert!(long.saturating_sub(short) < 300_000 * 90, "{model}: {short} bytes, and then {long}");
    }
}

#[test]
fn a_history_stays_in_memory_where_no_file_can_be_made() {
    let (_alone, folder) = (alone(), tempfile::tempdir().unwrap());
    for model in [Counter, Log, ListAppend] {
        let stream = Stream::new(&model, Reader::default(), &Options::default()).whole_up_to(0);
        let mut stream = stream.spooling_in(folder.path().join("missing"));
        stream.feed(&valid_history(model, 60_000)).unwrap();
        let report = stream.finish().unwrap().report;
        assert!(report.verdict == Verdict::Valid && (60_000..61_000).contains(&report.ops.total()), "{report}");
    }
}

#[test]
fn an_initial_value_is_the_same_number_however_it_is_written() {
    let _alone = alone();
    let txn = |step: &str| format!("0 :invoke :txn [{step}]\n0 :ok :txn [{step}]\n");
    let mut options = Options::default();
    options.initial = 0.0.into();
    for (steps, verdict) in
        [("[:w :y 1]|[:r :y 1]|[:r :x 0]", Verdict::Valid), ("[:w :x 0]|[:r :x 0]", Verdict::Unknown)]
    {
        let text: String = steps.split('|').map(txn).collect();
        assert_eq!(spooled(&text, RwRegister, &options, 1000).unwrap().report.verdict, verdict, "{steps}");
    }
}
