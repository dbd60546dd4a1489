//! The predicate checker against brute force, which runs the transactions in every order.

use checker::Consistency::{self, *};
use checker::{Builtin, History, Options, Report, Verdict};
use itertools::Itertools;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use serde_json::{Value, json};
use std::collections::{BTreeMap, HashSet};

const KEYS: usize = 3;
const LEVELS: [Consistency; 10] = [
    ReadCommitted,
    RepeatableRead,
    SnapshotIsolation,
    Serializable,
    StrongSessionReadCommitted,
    StrongSessionSnapshotIsolation,
    StrongSessionSerializable,
    StrongReadCommitted,
    StrongSnapshotIsolation,
    StrictSerializable,
];

/// A row's value, or `None` where there is no row.
type Cell = Option<u64>;
/// Each key's versions, from the one at the start.
type Store = [Vec<Cell>; KEYS];

#[derive(Clone, Copy)]
enum Predicate {
    True,
    Equal(u64),
    Parity(u64),
    Between(u64, u64),
}

impl Predicate {
    /// What a read by it shows of a row.
    fn filter(self, cell: Cell) -> Cell {
        cell.filter(|&value| match self {
            Predicate::True => true,
            Predicate::Equal(wanted) => value == wanted,
            Predicate::Parity(parity) => value % 2 == parity,
            Predicate::Between(least, most) => least <= value && value <= most,
        })
    }

    fn json(self) -> Value {
        match self {
            Predicate::True => json!(true),
            Predicate::Equal(wanted) => json!(["=", wanted]),
            Predicate::Parity(parity) => json!(["mod", 2, parity]),
            Predicate::Between(least, most) => json!(["between", least, most]),
        }
    }
}

#[derive(Clone, Copy)]
enum Step {
    Write(usize, Cell),
    Read(usize, Cell),
    Select(Predicate, [Cell; KEYS]),
}

struct Txn {
    steps: Vec<Step>,
    outcome: &'static str,
    process: usize,
    call: usize,
    ret: usize,
    is_final: bool,
}

impl Txn {
    fn last_write(&self, wanted: usize) -> Option<Cell> {
        self.writes(wanted).next_back()
    }

    fn writes(&self, wanted: usize) -> impl DoubleEndedIterator<Item = Cell> {
        self.steps.iter().filter_map(move |step| match *step {
            Step::Write(key, cell) if key == wanted => Some(cell),
            _ => None,
        })
    }
}

struct Case {
    init: [Cell; KEYS],
    txns: Vec<Txn>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Progress {
    Waiting,
    /// It has the number of versions that each key had when the transaction began.
    Began([usize; KEYS]),
    Committed,
}

struct BruteForce<'a> {
    case: &'a Case,
    level: Consistency,
    tried: HashSet<(Vec<Progress>, Store)>,
}

impl BruteForce<'_> {
    fn allows(case: &Case, level: Consistency) -> bool {
        let waiting = vec![Progress::Waiting; case.txns.len()];
        BruteForce { case, level, tried: HashSet::new() }.can_finish(waiting, case.init.map(|cell| vec![cell]))
    }

    fn must_precede(&self, earlier: &Txn, later: &Txn) -> bool {
        let in_session = self.level.implies(StrongSessionReadCommitted) && earlier.process == later.process;
        let is_kept = later.is_final || in_session || self.level.implies(StrongReadCommitted);
        is_kept && earlier.outcome == "ok" && earlier.ret < later.call
    }

    /// Whether each read of the transaction can have chosen versions from the store that give what it found.
    fn explains(&self, number: usize, store: &Store) -> bool {
        let txn = &self.case.txns[number];
        (0..KEYS).all(|key| {
            let (mut written, mut seen) = (Vec::<Cell>::new(), Vec::<Cell>::new());
            txn.steps.iter().all(|step| {
                let (predicate, found, is_item) = match *step {
                    Step::Write(other, cell) => {
                        written.extend((other == key).then_some(cell));
                        return true;
                    }
                    Step::Read(other, _) if other != key => return true,
                    Step::Read(_, found) => (Predicate::True, found, true),
                    Step::Select(predicate, rows) => (predicate, rows[key], rows[key].is_some()),
                };
                let gives = |cell: &Cell| predicate.filter(*cell) == found;
                let latest = &store[key][store[key].len() - 1];
                // Elle lets a read find a first row unborn, but only if nothing else could have hidden that.
                let others = self.case.txns.iter().enumerate().filter(|&(other, _)| other != number);
                let is_unborn =
                    || found.is_none() && !others.flat_map(|(_, txn)| txn.writes(key)).any(|cell| gives(&cell));
                let is_explained = match self.level {
                    level if level.implies(SnapshotIsolation) => gives(written.last().unwrap_or(latest)),
                    _ if written.iter().chain(&seen).any(gives) => true,
                    RepeatableRead if is_item => gives(latest),
                    _ => store[key].iter().any(gives) || is_unborn(),
                };
                seen.extend(is_item.then_some(found));
                is_explained || txn.outcome != "ok"
            })
        })
    }

    fn can_finish(&mut self, progress: Vec<Progress>, store: Store) -> bool {
        let txns = &self.case.txns;
        let left = (0..txns.len()).filter(|&n| progress[n] != Progress::Committed && txns[n].outcome != "fail");
        let left = left.collect_vec();
        if left.iter().all(|&number| txns[number].outcome == "info") {
            return true;
        }
        let lengths = store.each_ref().map(Vec::len);
        let is_split = self.level.implies(SnapshotIsolation) && !self.level.implies(Serializable);
        self.tried.insert((progress.clone(), store.clone()))
            && left.iter().any(|&number| {
                let txn = &txns[number];
                let can_go = match progress[number] {
                    Progress::Began(then) => {
                        (0..KEYS).all(|key| txn.last_write(key).is_none() || then[key] == lengths[key])
                    }
                    _ => {
                        !left.iter().any(|&other| self.must_precede(&txns[other], txn)) && self.explains(number, &store)
                    }
                };
                can_go && {
                    let (mut progress, mut store) = (progress.clone(), store.clone());
                    let begins = is_split && progress[number] == Progress::Waiting;
                    progress[number] = if begins { Progress::Began(lengths) } else { Progress::Committed };
                    (0..KEYS).filter(|_| !begins).for_each(|key| store[key].extend(txn.last_write(key)));
                    self.can_finish(progress, store)
                }
            })
    }
}

fn random_step(keys: usize, values: &mut [u64; KEYS], rng: &mut ChaCha8Rng) -> Step {
    let (key, bound) = (rng.random_range(0..keys), rng.random_range(0..4));
    match rng.random_range(0..10) {
        0..3 => {
            values[key] += rng.random_range(1..=2);
            Step::Write(key, Some(values[key]))
        }
        3 | 4 => Step::Write(key, None),
        5 => Step::Read(key, None),
        _ => {
            let all = [
                Predicate::True,
                Predicate::Equal(bound),
                Predicate::Parity(bound % 2),
                Predicate::Between(bound, bound + 2),
            ];
            Step::Select(*all.choose(rng).unwrap(), [None; KEYS])
        }
    }
}

/// Fills in the reads from a snapshot, which may be old or from the future, and now and then from any write at all.
fn answer(case: &mut Case, rng: &mut ChaCha8Rng) {
    let commits = |txn: &&Txn| txn.outcome == "ok" || (txn.outcome == "info" && txn.ret.is_multiple_of(2));
    let (noise, lag) = (*[0.0, 0.0, 0.1, 0.5].choose(rng).unwrap(), *[0.0, 0.3, 1.0].choose(rng).unwrap());
    for number in 0..case.txns.len() {
        let now =
            if rng.random_bool(lag) { rng.random_range(0..2 * case.txns.len() + 1) } else { case.txns[number].call };
        let others = || case.txns.iter().enumerate().filter(|&(other, _)| other != number).map(|(_, txn)| txn);
        let mut view = case.init;
        for txn in others().filter(commits).filter(|txn| txn.ret < now).sorted_by_key(|txn| txn.ret) {
            (0..KEYS).for_each(|key| view[key] = txn.last_write(key).unwrap_or(view[key]));
        }
        let mut steps = case.txns[number].steps.clone();
        for step in &mut steps {
            let mut look = |key: usize| {
                let any = case.txns.iter().flat_map(|txn| txn.writes(key)).chain([None, case.init[key]]).collect_vec();
                if rng.random_bool(noise) { *any.choose(rng).unwrap() } else { view[key] }
            };
            match step {
                Step::Write(key, cell) => view[*key] = *cell,
                Step::Read(key, found) => *found = look(*key),
                Step::Select(predicate, rows) => *rows = std::array::from_fn(|key| predicate.filter(look(key))),
            }
        }
        case.txns[number].steps = steps;
    }
}

fn random_case(has_final_read: bool, rng: &mut ChaCha8Rng) -> Case {
    let (count, keys, has_init) = (rng.random_range(2..=6), rng.random_range(1..=KEYS), rng.random_bool(0.5));
    let init: [Cell; KEYS] =
        std::array::from_fn(|_| (has_init && rng.random_bool(0.7)).then(|| rng.random_range(0..2)));
    let mut values = [1; KEYS];
    let mut times = (0..2 * count).collect_vec();
    times.chunks_mut(rng.random_range(2..=2 * count)).for_each(|some| some.shuffle(rng));
    let mut txns = Vec::<Txn>::new();
    for [call, ret] in times.chunks(2).map(|pair| [pair[0].min(pair[1]), pair[0].max(pair[1])]).sorted() {
        let is_free = |process: &usize| {
            txns.iter().all(|txn| txn.process != *process || (txn.ret < call && txn.outcome != "info"))
        };
        let process = (rng.random_range(0..2)..count + 2).find(is_free).unwrap();
        let steps = (0..rng.random_range(1..=3)).map(|_| random_step(keys, &mut values, rng)).collect();
        let outcome = match rng.random_range(0..12) {
            0 => "fail",
            1 | 2 if !has_final_read => "info",
            _ => "ok",
        };
        txns.push(Txn { steps, outcome, process, call, ret, is_final: false });
    }
    if has_final_read {
        let steps = (0..keys).map(|key| Step::Read(key, None)).collect();
        txns.push(Txn { steps, outcome: "ok", process: 50, call: 2 * count, ret: 2 * count + 1, is_final: true });
    }
    let mut case = Case { init, txns };
    answer(&mut case, rng);
    case
}

fn as_map(rows: [Cell; KEYS]) -> Value {
    rows.iter().enumerate().filter_map(|(key, cell)| Some((key.to_string(), (*cell)?))).collect()
}

fn text_of(case: &Case) -> String {
    let event = |txn: &Txn, kind: &str| {
        let step = |step: &Step| match *step {
            Step::Write(key, None) => json!(["delete", key]),
            Step::Write(key, value) => json!(["w", key, value]),
            Step::Read(key, found) => json!(["r", key, found.filter(|_| kind == "ok")]),
            Step::Select(predicate, rows) => json!(["rp", predicate.json(), (kind == "ok").then(|| as_map(rows))]),
        };
        let steps = txn.steps.iter().map(step).collect_vec();
        json!({"process": txn.process, "type": kind, "f": "txn", "value": steps, "final": txn.is_final})
    };
    let init =
        ["invoke", "ok"].map(|kind| json!({"process": 99, "type": kind, "f": "init", "value": as_map(case.init)}));
    let events =
        case.txns.iter().flat_map(|txn| [(txn.call, event(txn, "invoke")), (txn.ret, event(txn, txn.outcome))]);
    let events = events.sorted_by_key(|(time, _)| *time).map(|(_, event)| event);
    init.into_iter().filter(|_| case.init != [None; KEYS]).chain(events).join("\n") + "\n"
}

fn check(text: &[u8], level: Consistency) -> (History, Report) {
    let mut options = Options::default();
    options.consistency = Some(level.into());
    options.allow_empty = true;
    let history = History::parse(text, None).unwrap();
    let report = checker::check(&history, Builtin::Predicate, &options);
    (history, report.unwrap_or_else(|error| panic!("{error}\n{}", String::from_utf8_lossy(text))))
}

/// Gives the kinds of anomaly, and the verdict.
fn compare(seed: u64) -> Vec<String> {
    let (rng, has_final_read) = (&mut ChaCha8Rng::seed_from_u64(seed), seed.is_multiple_of(5));
    let case = random_case(has_final_read, rng);
    let (text, wanted) = (text_of(&case), *LEVELS.choose(rng).unwrap());
    let (history, report) = check(text.as_bytes(), wanted);
    let shown = || format!("seed {seed} at {wanted}: {report}\n{text}");
    // The one thing that is left open is whose delete a final read found.
    let is_unclear = has_final_read
        && (0..KEYS).any(|key| case.txns.iter().filter(|txn| txn.last_write(key) == Some(None)).count() > 1);
    for level in LEVELS.into_iter().filter(|level| !has_final_read || level.implies(SnapshotIsolation)) {
        let is_allowed = BruteForce::allows(&case, level);
        let [is_out, is_in] =
            [&report.summary.ruled_out, &report.summary.satisfied].map(|levels| levels.contains(&level));
        assert!(if is_allowed { !is_out } else { !is_in }, "{level} allows it: {is_allowed}; {}", shown());
        assert!(is_out || is_in || is_unclear, "{level} is undecided; {}", shown());
    }
    assert_eq!(report.verdict == Verdict::Invalid, report.summary.ruled_out.contains(&wanted), "{}", shown());
    assert!(report.verdict != Verdict::Unknown || is_unclear, "{}", shown());
    for anomaly in &report.anomalies {
        let mut witness = Vec::new();
        history.witness(&anomaly.witness).write_json(&mut witness).unwrap();
        let again = check(&witness, wanted).1;
        assert_eq!(again.verdict, Verdict::Invalid, "{anomaly}\n{}\n{}", String::from_utf8_lossy(&witness), shown());
    }
    report.anomalies.iter().map(|anomaly| anomaly.kind.clone()).chain([report.verdict.to_string()]).collect()
}

fn agree(seeds: std::ops::Range<u64>) -> BTreeMap<String, usize> {
    seeds.into_par_iter().flat_map_iter(compare).collect::<Vec<_>>().into_iter().counts().into_iter().collect()
}

#[test]
fn predicates_agree_with_brute_force() {
    let counts = agree(0..5000);
    println!("{counts:?}");
    let kinds = "valid G1a G1b G1c G-single G-single-item G2 G2-item G-single-process G-single-realtime internal \
                 lost-update lost-write predicate-read-miss snapshot-isolation-cycle-exists serializable-cycle-exists";
    kinds.split(' ').for_each(|kind| assert!(counts.contains_key(kind), "no {kind} in {counts:?}"));
}

#[test]
#[ignore = "takes minutes; the nightly runs it"]
fn nightly_predicates_agree_with_brute_force() {
    let first = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() * 1_000_000;
    println!("{:?}", agree(first..first + 200_000));
}
