//! The definitions of `docs/log.md`, word for word and with no regard for speed, against the checker.

use crate::broker::{self, End, Op, Shape, Step};
use crate::*;
use checker::{Reader, Stream};
use itertools::{Itertools, iproduct};
use rand::seq::{IndexedMutRandom, IndexedRandom};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::collections::BTreeMap;

/// One message in one step of the operation `op`.
#[derive(Clone, Copy)]
struct Fact {
    op: usize,
    key: u64,
    offset: Option<i64>,
    value: u64,
}

impl Fact {
    fn is_of(&self, other: &Fact) -> bool {
        (self.key, self.value) == (other.key, other.value)
    }
}

struct Oracle<'a> {
    ops: &'a [Op],
    sends: Vec<Fact>,
    polls: Vec<Fact>,
    /// The polls, and the committed sends that have an offset.
    log: Vec<Fact>,
    kinds: BTreeSet<&'static str>,
    is_in_doubt: bool,
}

impl<'a> Oracle<'a> {
    fn judge(ops: &'a [Op], marks: bool, level: Option<Consistency>) -> Oracle<'a> {
        let mut oracle =
            Oracle { ops, sends: vec![], polls: vec![], log: vec![], kinds: BTreeSet::new(), is_in_doubt: false };
        for (op, step) in ops.iter().enumerate().flat_map(|(op, all)| all.steps.iter().map(move |step| (op, step))) {
            match *step {
                Step::Send { key, offset, value } => oracle.sends.push(Fact { op, key, offset, value }),
                Step::Poll(ref polled) => {
                    for (&key, pairs) in polled {
                        oracle.polls.extend(pairs.iter().map(|&(offset, value)| Fact {
                            op,
                            key,
                            offset: Some(offset),
                            value,
                        }));
                    }
                }
            }
        }
        let placed = oracle.sends.iter().filter(|send| oracle.has_committed(send.op) && send.offset.is_some());
        oracle.log = placed.chain(&oracle.polls).copied().collect();
        oracle.is_in_doubt = !oracle.polls.iter().any(|poll| oracle.is_ok(poll.op));
        let found = [oracle.messages(), oracle.consumers(), oracle.producers(), oracle.cycles(level)].concat();
        oracle.kinds.extend(found);
        oracle.losses(marks);
        oracle
    }

    fn is_ok(&self, op: usize) -> bool {
        self.ops[op].end == End::Ok
    }

    fn precedes(&self, earlier: usize, later: usize) -> bool {
        self.is_ok(earlier) && self.ops[earlier].ret < self.ops[later].call
    }

    /// The successful polls of any message of an operation.
    fn readers(&self, op: usize) -> Vec<usize> {
        let pairs = iproduct!(self.sends.iter().filter(|send| send.op == op), &self.polls);
        pairs.filter(|(send, poll)| send.is_of(poll) && self.is_ok(poll.op)).map(|(_, poll)| poll.op).collect()
    }

    fn has_committed(&self, op: usize) -> bool {
        self.is_ok(op) || (self.ops[op].end == End::Info && !self.readers(op).is_empty())
    }

    fn lowest_offset(&self, message: &Fact) -> Option<i64> {
        self.log.iter().filter(|other| other.is_of(message)).filter_map(|other| other.offset).min()
    }

    fn messages(&self) -> Vec<&'static str> {
        let mut kinds = Vec::new();
        for (one, other) in iproduct!(&self.log, &self.log).filter(|(one, other)| one.key == other.key) {
            kinds.extend((one.offset == other.offset && one.value != other.value).then_some("inconsistent-offsets"));
            kinds.extend((one.offset != other.offset && one.value == other.value).then_some("duplicate"));
        }
        for poll in &self.polls {
            let Some(send) = self.sends.iter().find(|send| send.is_of(poll)) else {
                kinds.push("unwritten-value");
                continue;
            };
            let has_failed = self.ops[send.op].end == End::Fail;
            kinds.extend(has_failed.then_some("G1a"));
            kinds.extend((!has_failed && self.ops[poll.op].ret < self.ops[send.op].call).then_some("future-read"));
            kinds.extend((send.op == poll.op).then_some("precommitted-read"));
        }
        kinds
    }

    /// The `assign`s and `subscribe`s of a client that did not fail, between two of its operations.
    fn moves(&self, from: usize, to: usize) -> impl Iterator<Item = &Op> {
        self.ops[from..to]
            .iter()
            .filter(move |op| op.process == self.ops[to].process && op.steps.is_empty() && op.end != End::Fail)
    }

    /// The client's step before the one at `place`: in the same operation, or else in its last successful one.
    fn before<'f>(&self, facts: &'f [Fact], place: usize) -> Option<&'f Fact> {
        let fact = facts[place];
        let is_own = |other: &Fact| {
            other.op == fact.op || (self.is_ok(other.op) && self.ops[other.op].process == self.ops[fact.op].process)
        };
        let before = facts[..place].iter().rfind(|other| other.key == fact.key && is_own(other))?;
        self.moves(before.op, fact.op).all(|op| op.keys.contains(&fact.key)).then_some(before)
    }

    fn consumers(&self) -> Vec<&'static str> {
        let mut kinds = Vec::new();
        for (place, poll) in self.polls.iter().enumerate() {
            let Some(before) = self.before(&self.polls, place) else { continue };
            let offsets = || self.log.iter().filter(|other| other.key == poll.key).map(|other| other.offset);
            let is_rebalanced = self.ops[before.op..=poll.op]
                .iter()
                .any(|op| op.process == self.ops[poll.op].process && op.rebalanced.contains(&poll.key));
            let starts_again = self.moves(before.op, poll.op).last().is_some_and(|op| op.f == "assign")
                && offsets().min() == Some(poll.offset);
            let is_internal = usize::from(before.op == poll.op);
            if is_rebalanced || starts_again {
            } else if poll.offset <= before.offset {
                kinds.push(["nonmonotonic-poll", "int-nonmonotonic-poll"][is_internal]);
            } else if offsets().any(|offset| before.offset < offset && offset < poll.offset) {
                kinds.push(["poll-skip", "int-poll-skip"][is_internal]);
            }
        }
        kinds
    }

    fn producers(&self) -> Vec<&'static str> {
        let placed = |send: &Fact| Fact { offset: send.offset.or(self.lowest_offset(send)), ..*send };
        let sends = self.sends.iter().filter(|send| self.has_committed(send.op)).map(placed);
        let sends = sends.filter(|send| send.offset.is_some()).collect_vec();
        let kind = |(place, send): (usize, &Fact)| {
            let before = self.before(&sends, place).filter(|before| before.offset > send.offset)?;
            Some(if before.op == send.op { "int-nonmonotonic-send" } else { "nonmonotonic-send" })
        };
        sends.iter().enumerate().filter_map(kind).collect()
    }

    fn cycles(&self, level: Option<Consistency>) -> Vec<&'static str> {
        type Edges = BTreeSet<(usize, usize)>;
        let closure = |mut edges: Edges| {
            for via in 0..self.ops.len() {
                let [into, out] = [true, false].map(|is_into| {
                    edges.iter().filter(|edge| via == if is_into { edge.1 } else { edge.0 }).copied().collect_vec()
                });
                edges.extend(iproduct!(into, out).map(|(into, out)| (into.0, out.1)));
            }
            edges
        };
        let closes = |edges: &Edges, all: Edges| {
            let paths = closure(all);
            edges.iter().any(|&(from, to)| paths.contains(&(to, from)))
        };
        let sends = self.sends.iter().filter(|send| self.has_committed(send.op)).collect_vec();
        let reads =
            iproduct!(&sends, &self.polls).filter(|(send, poll)| send.is_of(poll) && self.has_committed(poll.op));
        let wr: Edges = reads
            .map(|(send, poll)| (send.op, poll.op))
            .filter(|&(from, to)| from != to && self.ops[from].call < self.ops[to].ret)
            .collect();
        let sole_offset = |send: &Fact| {
            let offset = self.lowest_offset(send)?;
            self.log
                .iter()
                .all(|other| (other.key, other.offset) != (send.key, Some(offset)) || other.is_of(send))
                .then_some(offset)
        };
        let ordered = sends.iter().filter_map(|send| Some((send.op, send.key, sole_offset(send)?))).collect_vec();
        let writes = iproduct!(&ordered, &ordered)
            .filter(|(one, other)| one.0 != other.0 && one.1 == other.1 && one.2 < other.2);
        let ww: Edges = writes.map(|(one, other)| (one.0, other.0)).collect();
        let all = 0..self.ops.len();
        let in_time: Edges = iproduct!(all.clone(), all).filter(|&(one, other)| self.precedes(one, other)).collect();

        let flow = if level == Some(Consistency::ReadCommitted) { &wr | &ww } else { wr.clone() };
        let is_late = !closes(&wr, wr.clone()) && closes(&wr, &wr | &in_time);
        let kinds =
            [("G0", level.is_some() && closes(&ww, ww.clone())), ("G1c", closes(&wr, flow)), ("G1c-realtime", is_late)];
        kinds.into_iter().filter_map(|(kind, is_found)| is_found.then_some(kind)).collect()
    }

    /// The keys of an operation's consumer, if the history names them.
    fn keys_at(&self, op: usize) -> Option<&[u64]> {
        self.moves(0, op).last().map(|op| &op.keys[..])
    }

    fn losses(&mut self, marks: bool) {
        let is_poll = |op: &usize| self.ops[*op].steps.iter().any(|step| matches!(step, Step::Poll(_)));
        let polls = (0..self.ops.len()).filter(is_poll).collect_vec();
        for send in self.sends.clone().iter().filter(|send| self.ops[send.op].end != End::Fail) {
            let successful = || self.polls.iter().filter(|poll| poll.key == send.key && self.is_ok(poll.op));
            let (is_polled, offset) = (successful().any(|poll| poll.is_of(send)), self.lowest_offset(send));
            let is_given = |&&op: &&usize| self.keys_at(op).is_none_or(|keys| keys.contains(&send.key));
            let kind = if !self.has_committed(send.op) {
                continue;
            } else if !is_polled && offset.is_some() && successful().any(|poll| poll.offset > offset) {
                Some("lost-write")
            } else if marks {
                let finals = polls.iter().filter(is_given).filter(|&&op| self.ops[op].is_final).collect_vec();
                let end = finals.last().filter(|&&&op| self.is_ok(op) && self.polls.iter().all(|poll| poll.op != op));
                let assured = [vec![send.op], self.readers(send.op)].concat();
                if end.is_some() && successful().any(|poll| poll.is_of(send) && finals.contains(&&poll.op)) {
                    continue;
                }
                end.filter(|&&&end| assured.iter().any(|&op| self.precedes(op, end)))
                    .map(|_| if is_polled { "lost-write" } else { "unseen" })
            } else if is_polled || !self.is_ok(send.op) {
                continue;
            } else {
                let is_final = |&op: &usize| {
                    self.is_ok(op) && self.precedes(send.op, op) && self.sends.iter().all(|send| send.op < op)
                };
                polls.iter().filter(is_given).any(is_final).then_some("unseen")
            };
            self.is_in_doubt |= kind.is_none();
            self.kinds.extend(kind);
        }
    }
}

/// Changes one thing that a history says.
fn spoil(ops: &mut [Op], rng: &mut ChaCha8Rng) {
    let sends = ops.iter().flat_map(|op| &op.steps).filter_map(|step| match *step {
        Step::Send { key, offset, value } => Some((key, (offset.unwrap_or(0), value))),
        Step::Poll(_) => None,
    });
    let other = sends.collect_vec().choose(rng).copied().unwrap_or((0, (0, 99)));
    let op = ops.choose_mut(rng).unwrap();
    let change = rng.random_range(0..12);
    match op.steps.choose_mut(rng) {
        _ if change == 0 && op.f != "assign" => op.end = *[End::Ok, End::Fail, End::Info].choose(rng).unwrap(),
        None if op.is_final => {}
        None => op.keys = vec![rng.random_range(0..2)],
        Some(Step::Send { offset, .. }) => *offset = Some(rng.random_range(0..6)),
        Some(Step::Poll(polled)) if change < 7 => polled.entry(other.0).or_default().push(other.1),
        Some(Step::Poll(polled)) => {
            match polled.values_mut().filter(|pairs| !pairs.is_empty()).collect_vec().choose_mut(rng) {
                Some(pairs) if change == 7 => pairs.reverse(),
                Some(pairs) if change == 8 => {
                    *pairs.choose_mut(rng).unwrap() = (rng.random_range(0..6), rng.random_range(0..6))
                }
                Some(pairs) => _ = pairs.remove(rng.random_range(0..pairs.len())),
                None => op.rebalanced.clear(),
            }
        }
    }
}

/// Has one operation poll from a second, and that from a third, each while the sender may be running. Single changes
/// seldom make a cycle.
fn relay(ops: &mut [Op], rng: &mut ChaCha8Rng) {
    let sent = |op: &Op| {
        op.steps.iter().find_map(|step| match *step {
            Step::Send { key, offset, value } => Some((key, (offset?, value))),
            Step::Poll(_) => None,
        })
    };
    let poll = |op: &Op| op.steps.iter().position(|step| matches!(step, Step::Poll(_)));
    let link = |(from, to): (usize, usize)| {
        let is_possible = from != to && ops[from].call < ops[to].ret;
        Some((from, to, poll(&ops[to]).filter(|_| is_possible)?, sent(&ops[from])?))
    };
    let links = iproduct!(0..ops.len(), 0..ops.len()).filter_map(link).collect_vec();
    let is_backwards = |from: usize, to: usize| ops[to].call <= ops[from].call;
    let chains =
        iproduct!(&links, &links).filter(|(one, next)| one.1 == next.0 && is_backwards(one.0, next.1)).collect_vec();
    for &(_, to, step, (key, pair)) in chains.choose(rng).into_iter().flat_map(|&(one, next)| [one, next]) {
        if let Step::Poll(polled) = &mut ops[to].steps[step] {
            polled.entry(key).or_default().push(pair);
        }
    }
}

fn agrees(seeds: std::ops::Range<u64>) {
    let mut counts = BTreeMap::<String, u32>::new();
    for seed in seeds {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let (ops, marks) = (rng.random_range(5..16), rng.random_bool(0.5));
        let shape =
            Shape { ops, clients: 3, keys: 2, sends_per_key: 6, most_steps: 3, errors: 0.15, assigns: 0.1, marks };
        let mut ops = Vec::new();
        broker::simulate(shape, seed, &mut |op, has_ended| ops.extend(has_ended.then(|| op.clone())));
        ops.sort_by_key(|op| op.call);
        let changes = rng.random_range(0..5);
        (0..changes).for_each(|_| if rng.random_bool(0.08) { relay(&mut ops, rng) } else { spoil(&mut ops, rng) });
        let level =
            *[None, None, Some(Consistency::ReadUncommitted), Some(Consistency::ReadCommitted)].choose(rng).unwrap();

        let mut file = Vec::new();
        for (_, op, has_ended) in
            ops.iter().flat_map(|op| [(op.call, op, false), (op.ret, op, true)]).sorted_by_key(|event| event.0)
        {
            broker::write_event(&mut file, op, has_ended, marks).unwrap();
        }
        let (history, options) = (History::parse(&file, None).unwrap(), at(level));
        let (report, oracle) = (check(&history, &options), Oracle::judge(&ops, marks, level));
        let context = || format!("seed {seed} at {level:?}\n{}{report}", String::from_utf8_lossy(&file));
        assert_eq!(kinds(&report), oracle.kinds, "{}", context());
        assert_eq!(report.verdict == Verdict::Unknown, oracle.kinds.is_empty() && oracle.is_in_doubt, "{}", context());
        assert!(changes > 0 || level.is_some() || oracle.kinds.is_empty(), "the broker is correct: {}", context());
        let mut stream = Stream::new(&Builtin::Log, Reader::default(), &options).with_least_memory();
        stream.feed(&file).unwrap();
        assert_eq!(stream.finish().unwrap().report.to_string(), report.to_string(), "spooled: {}", context());
        for anomaly in report.anomalies.iter().unique_by(|anomaly| &anomaly.kind) {
            let again = judge_witness(&history, anomaly, &options);
            assert_eq!(again.verdict, Verdict::Invalid, "the witness of {anomaly}: {}", context());
        }
        oracle
            .kinds
            .iter()
            .map(|kind| kind.to_string())
            .chain([report.verdict.to_string()])
            .for_each(|name| *counts.entry(name).or_default() += 1);
    }
    println!("{counts:?}");
    // There are 17 kinds and three verdicts.
    assert_eq!(counts.len(), 20, "{counts:?}");
}

#[test]
fn the_checker_finds_what_the_definitions_do() {
    agrees(0..3000);
}

#[test]
#[ignore = "takes minutes"]
fn nightly_the_checker_finds_what_the_definitions_do() {
    agrees(3000..200_000);
}

#[test]
fn a_long_history_is_checked_without_being_unpacked() {
    let mut file = Vec::new();
    broker::write_history(Shape { ops: 3000, marks: true, ..broker::BUSY }, 1, &mut file).unwrap();
    let judge = |file: &[u8]| {
        let mut stream = Stream::new(&Builtin::Log, Reader::default(), &at(None)).whole_up_to(0);
        stream.feed(file).unwrap();
        stream.finish().unwrap()
    };
    assert_eq!(judge(&file).report.verdict, Verdict::Valid);

    let events = [("invoke", "[[\"poll\"]]"), ("ok", "[[\"poll\",{\"0\":[[0,5000]]}]]")];
    for (kind, value) in events {
        file.extend(format!(r#"{{"process":9999,"type":"{kind}","f":"poll","value":{value}}}"#).bytes());
    }
    let judged = judge(&file);
    assert!(!judged.is_whole() && kinds(&judged.report).contains("unwritten-value"), "{}", judged.report);
    assert_eq!(judge_witness(&judged.history, &judged.report.anomalies[0], &at(None)).verdict, Verdict::Invalid);
}
