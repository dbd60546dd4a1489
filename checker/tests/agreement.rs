//! The graph check, the searches, brute force and porcupine-rs must agree on every history.

#[path = "support/generate.rs"]
mod generate;
#[path = "support/peer.rs"]
mod peer;

use checker::{Builtin, Call, Format, History, Limits, Method, Model, Options, Report, Verdict};
use generate::*;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// What an operation does, written as plainly as can be.
fn step(state: &Value, f: &str, value: &Value) -> Option<Value> {
    let text = |value: &Value| value.as_str().unwrap_or("").to_owned();
    match f {
        "read" => (value == state).then(|| state.clone()),
        "get" => (text(value) == text(state)).then(|| state.clone()),
        "delete" => Some(Value::Null),
        "write" | "put" => Some(value.clone()),
        "append" => Some(json!(text(state) + &text(value))),
        _ => (value[0] == *state).then(|| value[1].clone()),
    }
}

/// Tries every order.
fn brute_force(left: &[&Op], state: &Value) -> bool {
    let Some(first_end) = left.iter().filter(|op| op.end == End::Ok).map(|op| op.ret).min() else { return true };
    (0..left.len()).filter(|&at| left[at].call < first_end).any(|at| {
        step(state, left[at].f, &left[at].value)
            .is_some_and(|next| brute_force(&[&left[..at], &left[at + 1..]].concat(), &next))
    })
}

struct Plain;

impl Model for Plain {
    type State = Value;
    type Input = Call;
    type Output = Value;

    fn initial(&self) -> Value {
        Value::Null
    }

    fn step(&self, state: &Value, call: &Call, output: Option<&Value>) -> impl IntoIterator<Item = Value> {
        step(state, &call.f, output.unwrap_or(&call.value))
    }

    fn is_read_only(&self, call: &Call, _: Option<&Value>) -> bool {
        matches!(&*call.f, "read" | "get")
    }
}

fn check(history: &History, strings: bool, always_search: bool) -> Report {
    let mut options = Options::default();
    (options.always_search, options.allow_empty) = (always_search, true);
    checker::check(history, if strings { Builtin::Kv } else { Builtin::CasRegister }, &options).unwrap()
}

/// Changes one operation at random, which may or may not make the history invalid.
fn corrupt(ops: &mut [Op], seed: u64) {
    let rng = &mut ChaCha8Rng::seed_from_u64(!seed);
    let [victim, donor, second] = [(); 3].map(|()| rng.random_range(0..ops.len()));
    let result = |op: &Op| if op.f == "cas" { op.value[1].clone() } else { op.value.clone() };
    let (donor, second, victim) = (result(&ops[donor]), result(&ops[second]), &mut ops[victim]);
    match (victim.f, rng.random_range(0..4)) {
        ("get", 0 | 1) => victim.value = json!([donor.as_str().unwrap_or(""), second.as_str().unwrap_or("")].concat()),
        ("get" | "read", _) => victim.value = donor,
        ("cas", 0..3) => (victim.value[0], victim.end) = (donor, End::Ok),
        (_, roll) => victim.end = [End::Ok, End::Fail, End::Fail, End::Info][roll],
    }
}

fn to_history(ops: &[Op]) -> History {
    History::parse(to_json(ops).as_bytes(), Some(Format::Json)).unwrap()
}

/// Returns how the history was judged, so that the caller can see that every path was taken.
fn cross_check(seed: u64, sizes: std::ops::Range<u64>) -> String {
    let strings = seed.is_multiple_of(3);
    let values = [None, Some(2), None, Some(3), Some(5)][(seed % 5) as usize];
    let (size, info) =
        (sizes.start + seed / 15 % (sizes.end - sizes.start), [0.0, 0.15, 0.35][(seed / 7 % 3) as usize]);
    let info = if size > 12 { info / 2.0 } else { info };
    let mut ops = generate(
        Shape {
            strings,
            ops: size as usize,
            clients: 2 + (seed / 11 % 5) as usize,
            values,
            info,
            fail: 0.05,
            ..REGISTER
        },
        seed,
    );
    (0..seed % 4).for_each(|round| corrupt(&mut ops, seed * 4 + round));
    let history = to_history(&ops);
    let context = || format!("seed {seed}\n{}", to_json(&ops));

    let valid = if strings {
        porcupine_rs::check_operations(&peer::kv_ops(&history))
    } else {
        porcupine_rs::check_operations(&peer::register_ops(&history))
    };
    if size <= 8 {
        let live: Vec<&Op> = ops.iter().filter(|op| op.end != End::Fail).collect();
        assert_eq!(brute_force(&live, &Value::Null), valid, "brute force, {}", context());
    }
    let expected = if valid { Verdict::Valid } else { Verdict::Invalid };
    let general = checker::check_model(&history, &Plain, &Limits::default()).unwrap();
    assert_eq!(general.anomalies.is_empty(), valid, "general search, {}", context());
    // With no hints from its model, it can run out of memory on a long valid history.
    if size < 20 && general.ops.ok > 0 {
        assert_eq!(general.verdict, expected, "general search, {general}\n{}", context());
    }
    for anomaly in &general.anomalies {
        let again = checker::check_model(&history.witness(&anomaly.witness), &Plain, &Limits::default()).unwrap();
        assert_eq!(again.anomalies[0].culprit, anomaly.culprit, "general witness, {}", context());
    }
    let [chosen, _] = [false, true].map(|always_search| {
        let report = check(&history, strings, always_search);
        assert_eq!(report.verdict, expected, "{report}\n{}", context());
        for anomaly in &report.anomalies {
            assert!(
                anomaly.ops.len() <= 8 && anomaly.ops.contains(&anomaly.culprit.unwrap()),
                "{anomaly:?}\n{}",
                context()
            );
            let by_search = report.keys[0].method == Method::Search;
            let again = check(&history.witness(&anomaly.witness), strings, by_search);
            let same = again
                .anomalies
                .iter()
                .any(|found| if by_search { found.culprit == anomaly.culprit } else { found.kind == anomaly.kind });
            assert!(same, "the witness of\n{anomaly}\nis\n{again}\n{}", context());
            let closed =
                anomaly.cycle.iter().zip(anomaly.cycle.iter().cycle().skip(1)).all(|(edge, next)| edge.to == next.from);
            assert!(
                closed && (anomaly.kind != "stale-read" || !anomaly.cycle.is_empty()),
                "{anomaly:?}\n{}",
                context()
            );
        }
        report
    });
    format!("{:?} {}", chosen.keys[0].method, chosen.anomalies.first().map_or("valid", |anomaly| &anomaly.kind))
}

fn cross_check_many(
    seeds: impl IntoParallelIterator<Item = u64>,
    sizes: std::ops::Range<u64>,
) -> BTreeMap<String, usize> {
    let mut tally = BTreeMap::new();
    for outcome in seeds.into_par_iter().map(|seed| cross_check(seed, sizes.clone())).collect::<Vec<_>>() {
        *tally.entry(outcome).or_default() += 1;
    }
    tally
}

#[test]
fn all_methods_agree_on_small_histories() {
    let tally = cross_check_many(0..20_000, 2..13);
    let kinds = [
        "valid",
        "stale-read",
        "lost-write",
        "duplicate-append",
        "future-read",
        "unwritten-value",
        "failed-write-seen",
        "reordered-writes",
        "circular-writes",
    ];
    for outcome in kinds
        .map(|kind| format!("Graph {kind}"))
        .into_iter()
        .chain(["Search valid".into(), "Search impossible-read".into()])
    {
        assert!(tally.contains_key(&outcome), "no history gave {outcome}: {tally:?}");
    }
}

#[test]
fn all_methods_agree_on_deletes_and_on_strings_with_cas() {
    let is_valid = |seed: u64| {
        let strings = !seed.is_multiple_of(4);
        let shape = Shape {
            strings,
            ops: 3 + (seed / 36 % 12) as usize,
            values: [None, None, Some(3)][(seed % 3) as usize],
            info: 0.15,
            fail: 0.05,
            deletes: 0.25,
            swaps: [0.0, 0.3, 1.0][(seed / 12 % 3) as usize],
            ..REGISTER
        };
        let mut ops = generate(shape, seed);
        (0..seed / 5 % 3).for_each(|round| corrupt(&mut ops, seed * 4 + round));
        // To the plain model, a `cas` from "" is not one from nil.
        ops.iter_mut().filter(|op| op.f == "cas" && op.value[0] == "").for_each(|op| op.value[0] = Value::Null);
        let history = to_history(&ops);
        let valid = checker::check_model(&history, &Plain, &Limits::default()).unwrap().anomalies.is_empty();
        for always_search in [false, true] {
            let report = check(&history, strings, always_search);
            assert_eq!(
                report.verdict,
                if valid { Verdict::Valid } else { Verdict::Invalid },
                "{report}\n{}",
                to_json(&ops)
            );
            for anomaly in &report.anomalies {
                assert_eq!(
                    check(&history.witness(&anomaly.witness), strings, false).verdict,
                    Verdict::Invalid,
                    "seed {seed}"
                );
            }
        }
        valid
    };
    let valid = (0..15_000).into_par_iter().filter(|&seed| is_valid(seed)).count();
    assert!((3000..14_000).contains(&valid), "{valid}");
}

#[test]
fn all_methods_agree_on_longer_histories() {
    assert!(cross_check_many(0..1500, 20..45)["Search impossible-read"] > 20);
}

/// In each of these, the operations of the cycle alone would be given another name.
#[test]
fn a_witness_has_what_its_anomalys_name_rests_on() {
    let names = [
        (537, "duplicate-write"),
        (114_462, "stale-read"),
        (150_907, "lost-write"),
        (231_447, "reordered-writes"),
        (494_433, "failed-write-seen"),
    ];
    for (seed, name) in names {
        assert!(cross_check(seed, 2..15).ends_with(name), "seed {seed}");
    }
}

#[test]
#[ignore = "takes minutes; the nightly runs it"]
fn nightly_all_methods_agree_on_a_million_histories() {
    println!("{:#?}", cross_check_many(0..1_000_000, 2..15));
    // On this one porcupine-rs, which has no memory limit, fills the machine.
    let seeds = (0..20_000).into_par_iter().filter(|&seed| seed != 2577);
    println!("{:#?}", cross_check_many(seeds, 20..45));
}

#[test]
fn one_stale_read_in_ten_thousand_has_a_small_witness() {
    for (seed, values) in [(1, None), (2, None), (3, Some(5)), (4, Some(5))] {
        let clean = generate(Shape { ops: 10_000, values, ..REGISTER }, seed);
        let found = (9000..10_000).filter(|&at| clean[at].f == "read").find_map(|at| {
            let mut ops = clean.clone();
            ops[at].value = clean[..at - 30].iter().rfind(|op| op.f == "write").unwrap().value.clone();
            let history = to_history(&ops);
            let anomaly = check(&history, false, false).anomalies.pop()?;
            Some((history.witness(&anomaly.witness), history.operations()[at].index))
        });
        let (witness, read) = found.unwrap();
        assert!(
            witness.operations().len() <= 24 && witness.operations().iter().any(|op| op.index == read),
            "{witness:#?}"
        );
    }
}

#[test]
fn a_search_blames_the_first_operation_that_no_order_allows() {
    // In these a shortcut meets a later one first: two reads that contradict each other, a read
    // that the look-ahead gives up on, and a window that may start from any value.
    for seed in [45_239, 520_817, 668_454, 691_638, 358_537] {
        cross_check(seed, 2..15);
    }
}

#[test]
fn a_witness_keeps_the_cas_that_its_values_came_from() {
    cross_check(7090, 20..45);
}

#[test]
fn anomalies_that_no_local_argument_finds_are_found() {
    for plant in [plant_flip, plant_drained_pool] {
        let mut ops = generate(Shape { ops: 3000, values: Some(5), info: 0.05, ..REGISTER }, 1);
        assert_eq!(check(&to_history(&ops), false, false).verdict, Verdict::Valid);
        plant(&mut ops);
        let history = to_history(&ops);
        let anomaly = check(&history, false, false).anomalies.remove(0);
        let culprit = history.operations().iter().find(|op| Some(op.index) == anomaly.culprit).unwrap();
        assert_eq!(culprit.summary(), "read → 5", "{anomaly}");
        assert!(history.witness(&anomaly.witness).operations().len() < 24, "{anomaly}");
    }
}

#[test]
fn more_open_operations_than_the_register_search_has_bits() {
    let ops = generate(Shape { ops: 400, clients: 400, values: Some(2), ..REGISTER }, 1);
    assert_eq!(check(&to_history(&ops), false, false).verdict, Verdict::Valid);
}
