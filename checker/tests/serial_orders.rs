//! The transaction checker against brute force, and against a database whose level is known.

#[path = "support/database.rs"]
mod database;
#[path = "support/definitions.rs"]
mod definitions;
#[path = "support/views.rs"]
mod views;

use checker::Consistency::{self, *};
use checker::{Builtin, History, Options, Reader, Report, Stream, Verdict};
use database::{ELLE, Event, Isolation, MicroOp, Shape, simulate, write_history};
use definitions::{OF_READS, OF_WRITES};
use rand::seq::{IteratorRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use std::collections::{BTreeMap, HashSet};

const WITH_ORDERS: [Consistency; 6] = [
    SnapshotIsolation,
    Serializable,
    StrongSessionSnapshotIsolation,
    StrongSessionSerializable,
    StrongSnapshotIsolation,
    StrictSerializable,
];

/// Those levels, with the plainest ones that one graph decides.
const WITH_CYCLES: [Consistency; 9] = [
    ReadUncommitted,
    ReadCommitted,
    SnapshotIsolation,
    RepeatableRead,
    Serializable,
    StrongSessionSnapshotIsolation,
    StrongSessionSerializable,
    StrongSnapshotIsolation,
    StrictSerializable,
];

struct Txn {
    event: Event,
    call: usize,
    ret: usize,
}

/// Each key's writes, in order.
type Store = BTreeMap<usize, Vec<u64>>;

/// Tries every order of begins and commits.
struct BruteForce {
    txns: Vec<Txn>,
    has_lists: bool,
    level: Consistency,
}

/// The processes from this one on make final reads, each at a node of its own.
const FIRST_FINAL_READER: usize = 1000;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Progress {
    Waiting,
    Began(Store),
    Committed,
}

impl BruteForce {
    fn new(events: &[Event], has_lists: bool, level: Consistency) -> BruteForce {
        let invoked = |ret: usize| (0..ret).rfind(|&call| events[call].process == events[ret].process).unwrap();
        let ends = (0..events.len()).filter(|&ret| matches!(events[ret].kind, "ok" | "info"));
        BruteForce {
            txns: ends.map(|ret| Txn { event: events[ret].clone(), call: invoked(ret), ret }).collect(),
            has_lists,
            level,
        }
    }

    fn must_precede(&self, earlier: &Txn, later: &Txn) -> bool {
        let is_kept = match self.level {
            StrictSerializable | StrongSnapshotIsolation => true,
            StrongSessionSerializable | StrongSessionSnapshotIsolation => earlier.event.process == later.event.process,
            _ => false,
        };
        let is_final = later.event.process >= FIRST_FINAL_READER;
        (is_kept || is_final) && earlier.event.kind == "ok" && earlier.ret < later.call
    }

    /// The store afterwards, if the reads are right.
    fn run(&self, txn: &Txn, mut store: Store) -> Option<Store> {
        for step in &txn.event.steps {
            match step {
                MicroOp::Write { key, value } => store.entry(*key).or_default().push(*value),
                MicroOp::Read { key, values } if txn.event.kind == "ok" => {
                    let all = store.get(key).map_or(&[][..], Vec::as_slice);
                    let shown = if self.has_lists { all } else { &all[all.len().saturating_sub(1)..] };
                    (shown == values).then_some(())?;
                }
                MicroOp::Read { .. } => {}
            }
        }
        Some(store)
    }

    fn commit(&self, txn: &Txn, snapshot: &Store, mut store: Store) -> Option<Store> {
        let after = self.run(txn, snapshot.clone())?;
        for (key, values) in after.into_iter().filter(|(key, values)| snapshot.get(key) != Some(values)) {
            (store.insert(key, values).as_ref() == snapshot.get(&key)).then_some(())?;
        }
        Some(store)
    }

    fn can_finish(&self, progress: &[Progress], store: &Store, tried: &mut HashSet<(Vec<Progress>, Store)>) -> bool {
        if !tried.insert((progress.to_vec(), store.clone())) {
            return false;
        }
        let uncommitted = || self.txns.iter().zip(progress).filter(|(_, progress)| **progress != Progress::Committed);
        let advance = |(number, txn): (usize, &Txn)| {
            let (next, store) = match &progress[number] {
                Progress::Waiting if uncommitted().any(|(other, _)| self.must_precede(other, txn)) => return None,
                Progress::Waiting if self.level.implies(Serializable) => {
                    (Progress::Committed, self.run(txn, store.clone())?)
                }
                Progress::Waiting => {
                    (Progress::Began(store.clone()), self.run(txn, store.clone()).map(|_| store.clone())?)
                }
                Progress::Began(snapshot) => (Progress::Committed, self.commit(txn, snapshot, store.clone())?),
                Progress::Committed => return None,
            };
            let mut progress = progress.to_vec();
            progress[number] = next;
            Some(self.can_finish(&progress, &store, tried))
        };
        uncommitted().all(|(txn, _)| txn.event.kind != "ok")
            || self.txns.iter().enumerate().filter_map(advance).any(|can| can)
    }

    fn is_valid(&self) -> bool {
        self.can_finish(&vec![Progress::Waiting; self.txns.len()], &Store::new(), &mut HashSet::new())
    }
}

fn damage(events: &mut [Event], has_lists: bool, rng: &mut ChaCha8Rng) {
    let event = &mut events[rng.random_range(0..events.len())];
    let place = rng.random_range(0..event.steps.len());
    match (event.kind, &mut event.steps[place]) {
        ("ok", MicroOp::Read { values, .. }) => match rng.random_range(0..4) {
            _ if !has_lists => *values = Vec::from_iter(Some(rng.random_range(0..4)).filter(|&value| value > 0)),
            0 => values.push(rng.random_range(1..4)),
            1 => values.reverse(),
            2 => values.retain(|_| rng.random_bool(0.5)),
            _ => drop(values.pop()),
        },
        ("ok" | "info", _) if rng.random_bool(0.3) => event.kind = "fail",
        _ => {}
    }
}

fn model(shape: Shape) -> Builtin {
    if shape.has_lists { Builtin::ListAppend } else { Builtin::RwRegister }
}

fn options(level: Consistency) -> Options {
    let mut options = Options::default();
    options.consistency = Some(level.into());
    options.allow_empty = true;
    options
}

fn assert_witnesses_stand_alone(history: &History, report: &Report, model: Builtin, level: Consistency) {
    for anomaly in &report.anomalies {
        let mut text = Vec::new();
        history.witness(&anomaly.witness).write_json(&mut text).unwrap();
        let again = checker::check(&History::parse(&text, None).unwrap(), model, &options(level)).unwrap();
        let is_unwritten = |found: &checker::Anomaly| found.kind == "unwritten-value";
        let invents = again.anomalies.iter().any(is_unwritten) && !report.anomalies.iter().any(is_unwritten);
        assert!(
            again.verdict == Verdict::Invalid && !invents,
            "{anomaly}\n{again}\n{}",
            String::from_utf8_lossy(&text)
        );
    }
}

/// Has each read return some transaction's last write, which leaves the verdict to the order of the writes.
fn scramble(events: &mut [Event], rng: &mut ChaCha8Rng) {
    let last_write = |event: &Event, wanted: usize| {
        event.steps.iter().rev().find_map(|step| match *step {
            MicroOp::Write { key, value } if key == wanted && event.kind != "fail" && event.kind != "invoke" => {
                Some(value)
            }
            _ => None,
        })
    };
    for place in (0..events.len()).filter(|&place| events[place].kind == "ok").collect::<Vec<_>>() {
        for step in 0..events[place].steps.len() {
            let MicroOp::Read { key, .. } = events[place].steps[step] else { continue };
            let others = events.iter().enumerate().filter(|&(other, _)| other != place);
            let values: Vec<u64> = others.filter_map(|(_, event)| last_write(event, key)).collect();
            if !values.is_empty() && last_write(&events[place], key).is_none() {
                events[place].steps[step] =
                    MicroOp::Read { key, values: vec![values[rng.random_range(0..values.len())]] };
            }
        }
    }
}

fn small_history(seed: u64, rng: &mut ChaCha8Rng) -> (Shape, Vec<Event>) {
    let isolations = [Isolation::Strict, Isolation::StaleReads(3), Isolation::Snapshots, Isolation::ReadCommitted];
    let shape = Shape {
        transactions: rng.random_range(2..=6),
        clients: rng.random_range(1..=6),
        keys: rng.random_range(1..=4),
        most_steps: rng.random_range(1..=4),
        info: 0.1,
        has_lists: rng.random_bool(0.5),
        isolation: isolations[rng.random_range(0..5).min(3)],
        ..ELLE
    };
    let mut events = Vec::new();
    simulate(shape, seed, |event| events.push(event.clone()));
    if !shape.has_lists && rng.random_bool(0.5) {
        scramble(&mut events, rng);
    } else {
        (0..rng.random_range(0..5)).for_each(|_| damage(&mut events, shape.has_lists, rng));
    }
    (shape, events)
}

/// Checks the events, written as `text`, at a random level. It must rule out just the levels that brute force does.
fn check_against_brute_force(text: &[u8], events: &[Event], shape: Shape, seed: u64, rng: &mut ChaCha8Rng) -> Report {
    let shown = || format!("seed {seed}\n{}", String::from_utf8_lossy(text));

    let history = History::parse(text, None).unwrap();
    let wanted = WITH_CYCLES[rng.random_range(0..WITH_CYCLES.len())];
    let report =
        checker::check(&history, model(shape), &options(wanted)).unwrap_or_else(|error| panic!("{error}: {}", shown()));
    let ruled_out = &report.summary.ruled_out;
    for level in WITH_ORDERS {
        let is_valid = BruteForce::new(events, shape.has_lists, level).is_valid();
        assert_eq!(!ruled_out.contains(&level), is_valid, "{level}: {report}\n{}", shown());
    }
    assert_eq!(report.verdict == Verdict::Invalid, ruled_out.contains(&wanted), "{wanted}: {report}\n{}", shown());
    assert_witnesses_stand_alone(&history, &report, model(shape), wanted);
    // To try every order takes long, so only some of the histories get that.
    let txns = BruteForce::new(events, shape.has_lists, wanted).txns;
    if txns.len() <= 5 && seed.is_multiple_of(4) {
        let level = Consistency::of_transactions().choose(rng).unwrap();
        let report = checker::check(&history, model(shape), &options(level)).unwrap();
        assert_eq!(report.verdict == Verdict::Invalid, ruled_out.contains(&level), "{report}\n{}", shown());
        assert_witnesses_stand_alone(&history, &report, model(shape), level);
        assert_eq!(
            satisfied_among(&report, &OF_READS),
            definitions::kept(&txns, shape.has_lists, &OF_READS),
            "{}",
            shown()
        );
    }
    report
}

fn satisfied_among(report: &Report, levels: &[Consistency]) -> Vec<Consistency> {
    assert!(report.summary.undecided.is_empty(), "{report}");
    levels.iter().copied().filter(|level| report.summary.satisfied.contains(level)).collect()
}

/// Checks a history at every level. Gives the kinds of anomaly, each with the model.
fn compare_with_definitions(seed: u64, most: usize) -> Vec<(String, bool)> {
    let (shape, events) = views::with_random_views(seed, most, &mut ChaCha8Rng::seed_from_u64(seed));
    let mut text = Vec::new();
    events.iter().for_each(|event| event.write(&mut text, shape.has_lists).unwrap());
    let history = History::parse(&text, None).unwrap();
    let shown = format!("seed {seed}\n{}", String::from_utf8_lossy(&text));

    let levels = [&OF_WRITES[..], &OF_READS].concat();
    let kept =
        definitions::kept(&BruteForce::new(&events, shape.has_lists, Serializable).txns, shape.has_lists, &levels);
    let is_weakest = |level: Consistency| {
        levels.iter().all(|other| kept.contains(other) || *other == level || !level.implies(*other))
    };
    let mut kinds = Vec::new();
    for &level in
        levels.iter().filter(|&&level| level == ReadUncommitted || !kept.contains(&level) && is_weakest(level))
    {
        let report =
            checker::check(&history, model(shape), &options(level)).unwrap_or_else(|error| panic!("{error}: {shown}"));
        assert_eq!(satisfied_among(&report, &levels), kept, "{report}\n{shown}");
        let verdict = if kept.contains(&level) { Verdict::Valid } else { Verdict::Invalid };
        assert_eq!(report.verdict, verdict, "{level}: {report}\n{shown}");
        assert_witnesses_stand_alone(&history, &report, model(shape), level);
        kinds.extend(report.anomalies.into_iter().map(|anomaly| (anomaly.kind, shape.has_lists)));
    }
    kinds
}

#[test]
fn every_weaker_level_agrees_with_its_definition() {
    let found: HashSet<_> = (0..4000).into_par_iter().flat_map_iter(|seed| compare_with_definitions(seed, 5)).collect();
    let kinds = "observed-transaction-vanishes fractured-read unseen-conflict causality-violation causality-violation-process \
                 long-fork G-cursor G-monotonic G-MSR G-single-item G-update G0-process G1c-process G0-realtime G1c-realtime";
    for (kind, has_lists) in kinds.split(' ').flat_map(|kind| [(kind, true), (kind, false)]) {
        assert!(found.contains(&(kind.into(), has_lists)), "no {kind} with lists {has_lists} in {found:?}");
    }
}

/// Gives the kinds of anomaly, or "valid".
fn compare(seed: u64) -> Vec<String> {
    let rng = &mut ChaCha8Rng::seed_from_u64(seed);
    let (shape, events) = small_history(seed, rng);
    let mut text = Vec::new();
    events.iter().for_each(|event| event.write(&mut text, shape.has_lists).unwrap());
    let report = check_against_brute_force(&text, &events, shape, seed, rng);
    assert_ne!(report.verdict, Verdict::Unknown, "seed {seed}: {report}");
    let kinds = report.anomalies.into_iter().map(|anomaly| anomaly.kind);
    kinds.chain(report.summary.ruled_out.is_empty().then(|| "valid".into())).collect()
}

fn agree(seeds: std::ops::Range<u64>) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for kind in seeds.into_par_iter().flat_map_iter(compare).collect::<Vec<_>>() {
        *counts.entry(kind).or_default() += 1;
    }
    counts
}

#[test]
fn every_level_with_an_order_agrees_with_brute_force() {
    let counts = agree(0..20_000);
    println!("{counts:?}");
    let kinds = [
        "valid",
        "G1a",
        "G1b",
        "G1c",
        "G-single-item",
        "G2-item",
        "lost-update",
        "internal",
        "G1c-realtime",
        "G-single-item-process",
        "G-single-item-realtime",
        "snapshot-isolation-cycle-exists",
        "strong-snapshot-isolation-cycle-exists",
    ];
    kinds.iter().for_each(|&kind| assert!(counts.contains_key(kind), "no {kind} in {counts:?}"));
}

/// A read of every key, as after all the acknowledged transactions in some order, now and then without one of them.
fn final_read(events: &[Event], shape: Shape, rng: &mut ChaCha8Rng) -> Vec<MicroOp> {
    let mut committed: Vec<&Event> = events.iter().filter(|event| event.kind == "ok" && rng.random_bool(0.9)).collect();
    if rng.random_bool(0.5) {
        committed.shuffle(rng);
    }
    let read = |wanted: usize| {
        let written = |step: &MicroOp| match *step {
            MicroOp::Write { key, value } if key == wanted => Some(value),
            _ => None,
        };
        let mut values: Vec<u64> = committed.iter().flat_map(|event| &event.steps).filter_map(written).collect();
        values.drain(..if shape.has_lists { 0 } else { values.len().saturating_sub(1) });
        MicroOp::Read { key: wanted, values }
    };
    (0..shape.keys).map(read).collect()
}

/// A history keeps a level and loses nothing just if some execution has its final reads last.
fn compare_with_final_reads(seed: u64) -> Option<String> {
    let rng = &mut ChaCha8Rng::seed_from_u64(seed);
    let (shape, mut events) = small_history(seed, rng);
    events.iter_mut().filter(|event| event.kind == "info").for_each(|event| event.kind = "fail");
    let mut text = Vec::new();
    events.iter().for_each(|event| event.write(&mut text, shape.has_lists).unwrap());
    let load = events.len();
    for process in FIRST_FINAL_READER..FIRST_FINAL_READER + rng.random_range(1..=2) {
        let steps = final_read(&events[..load], shape, rng);
        for kind in ["invoke", "ok"] {
            events.push(Event { process, kind, steps: steps.clone() });
            events[events.len() - 1].write(&mut text, shape.has_lists).unwrap();
            text.truncate(text.len() - "}\n".len());
            text.extend(format!(",\"final\":true,\"node\":\"n{process}\"}}\n").bytes());
        }
    }

    let report = check_against_brute_force(&text, &events, shape, seed, rng);
    report.anomalies.into_iter().next().map(|anomaly| anomaly.kind)
}

#[test]
fn lost_writes_agree_with_brute_force() {
    let firsts: Vec<Option<String>> = (0..5000).into_par_iter().map(compare_with_final_reads).collect();
    for wanted in [None, Some("lost-write"), Some("G0")] {
        assert!(firsts.iter().any(|first| first.as_deref() == wanted), "no {wanted:?}");
    }
}

#[test]
fn a_cycles_witness_keeps_the_read_that_orders_a_list_when_others_disagree() {
    // In a witness without the element 9, the first read of "x" would be the longest.
    let txns = [
        r#"[["append","x",1],["append","y",1]]"#,
        r#"[["append","x",2],["append","y",2]]"#,
        r#"[["append","x",9]]"#,
        r#"[["r","x",[1,2]],["r","y",[1,2]]]"#,
        r#"[["r","x",[2,1,9]]]"#,
    ];
    let line =
        |(process, steps)| format!("{{\"process\":{process},\"type\":\"ok\",\"f\":\"txn\",\"value\":{steps}}}\n");
    let history = History::parse(txns.iter().enumerate().map(line).collect::<String>().as_bytes(), None).unwrap();
    let level = Consistency::ReadUncommitted;
    let report = checker::check(&history, Builtin::ListAppend, &options(level)).unwrap();
    assert_eq!(report.anomalies[0].kind, "G0", "{report}");
    assert_witnesses_stand_alone(&history, &report, Builtin::ListAppend, level);
}

#[test]
#[ignore = "takes minutes; the nightly runs it"]
fn nightly_every_level_with_an_order_agrees_with_brute_force() {
    let first = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() * 1_000_000;
    println!("{:?}", agree(first..first + 200_000));
    (first..first + 50_000).into_par_iter().for_each(|seed| drop(compare_with_final_reads(seed)));
    (first..first + 10_000).into_par_iter().for_each(|seed| drop(compare_with_definitions(seed, 6)));
}

#[test]
fn a_database_keeps_its_own_level_and_no_stronger() {
    let cases = [
        (Isolation::Strict, StrictSerializable, None),
        (Isolation::StaleReads(200), Serializable, Some(StrongSessionSnapshotIsolation)),
        (Isolation::Snapshots, StrongSnapshotIsolation, Some(RepeatableRead)),
        (Isolation::ReadCommitted, ReadCommitted, Some(SnapshotIsolation)),
        (Isolation::ReadCommitted, MonotonicAtomicView, Some(ConsistentView)),
    ];
    for (isolation, kept, broken) in cases {
        for has_lists in [true, false] {
            let shape = Shape { transactions: 5000, keys: 10, clients: 16, isolation, has_lists, ..ELLE };
            let mut text = Vec::new();
            write_history(shape, 1, &mut text);
            let history = History::parse(&text, None).unwrap();
            let report = checker::check(&history, model(shape), &options(kept)).unwrap();
            assert_eq!(report.verdict, Verdict::Valid, "{shape:?}: {report}");
            let Some(broken) = broken else { continue };
            assert!(report.summary.ruled_out.contains(&broken), "{shape:?}: {:?}", report.summary);

            // A long history is judged as it was read, and only its witnesses are unpacked.
            let model = model(shape);
            let mut stream = Stream::new(&model, Reader::default(), &options(broken)).whole_up_to(1000);
            stream.feed(&text).unwrap();
            let judged = stream.finish().unwrap();
            assert!(!judged.is_whole() && judged.report.verdict == Verdict::Invalid, "{shape:?}");
            assert_witnesses_stand_alone(&judged.history, &judged.report, model, broken);
            let shown = judged.overview(&[], |_| true).unwrap();
            let is_shown = |index: &u64| shown.operations().iter().any(|op| op.index == *index);
            assert!(judged.report.anomalies.iter().flat_map(|anomaly| &anomaly.ops).all(is_shown));
        }
    }
}

#[test]
fn a_store_at_several_sites_keeps_its_own_level_and_no_stronger() {
    for (detects_conflicts, kept, broken) in
        [(false, Causal, ConsistentView), (true, ParallelSnapshotIsolation, Prefix)]
    {
        let mut text = Vec::new();
        let events = views::at_three_sites(3000, detects_conflicts, &mut ChaCha8Rng::seed_from_u64(1));
        events.iter().for_each(|event| event.write(&mut text, false).unwrap());
        let history = History::parse(&text, None).unwrap();
        let check = |level| checker::check(&history, Builtin::RwRegister, &options(level)).unwrap();
        let [valid, invalid] = [kept, broken].map(check);
        assert_eq!([valid.verdict, invalid.verdict], [Verdict::Valid, Verdict::Invalid], "{valid}\n{invalid}");
        assert_witnesses_stand_alone(&history, &invalid, Builtin::RwRegister, broken);
    }
}
