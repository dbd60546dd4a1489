//! Histories in which each transaction sees some of the others, which tell the weaker levels apart.

use super::database::{ELLE, Event, MicroOp, Shape, simulate};
use rand::RngExt;
use rand::seq::IteratorRandom;
use rand_chacha::ChaCha8Rng;

/// Every read is of some transaction's last write to the key, or of its own.
pub fn with_random_views(seed: u64, most: usize, rng: &mut ChaCha8Rng) -> (Shape, Vec<Event>) {
    let shape = Shape {
        transactions: rng.random_range(4..=most),
        clients: rng.random_range(1..=5),
        keys: rng.random_range(2..=4),
        most_steps: rng.random_range(2..=4),
        info: 0.05,
        has_lists: rng.random_bool(0.4),
        ..ELLE
    };
    let mut events = Vec::new();
    simulate(shape, seed, |event| events.push(event.clone()));
    let mut order: Vec<usize> = (0..events.len()).filter(|&place| events[place].kind != "invoke").collect();
    if rng.random_bool(0.3) {
        let other = rng.random_range(1..order.len());
        order.swap(other - 1, other);
    }
    if rng.random_bool(0.15) && events.iter().all(|event| event.kind != "info") {
        as_writers_then_readers(&mut events, &order, rng);
    }
    let commits: Vec<Vec<MicroOp>> = order.iter().map(|&place| events[place].steps.clone()).collect();
    let sees_future = rng.random_bool(0.1);
    for (own, &place) in order.iter().enumerate() {
        let mut view: u32 = rng.random();
        for (number, step) in events[place].steps.iter_mut().enumerate() {
            let MicroOp::Read { key, values } = step else { continue };
            if rng.random_bool(0.15) {
                view = rng.random();
            }
            let written = |steps: &[MicroOp]| -> Vec<u64> {
                let value = |step: &MicroOp| match *step {
                    MicroOp::Write { key: other, value } if other == *key => Some(value),
                    _ => None,
                };
                steps.iter().filter_map(value).collect()
            };
            let earlier_own = written(&commits[own][..number]);
            let may_look_ahead = sees_future && (!shape.has_lists || written(&commits[own]).is_empty());
            let is_seen =
                |&other: &usize| other != own && view & 1 << other != 0 && !written(&commits[other]).is_empty();
            let last_seen = (0..if may_look_ahead { commits.len() } else { own }).rfind(is_seen);
            let end = if earlier_own.is_empty() { last_seen.map_or(0, |last| last + 1) } else { own };
            *values = commits[..end].iter().flat_map(|steps| written(steps)).chain(earlier_own).collect();
            values.drain(..if shape.has_lists { 0 } else { values.len().saturating_sub(1) });
        }
    }
    (shape, events)
}

/// Forks need writers that do nothing else and readers of the same keys, which random steps seldom give.
fn as_writers_then_readers(events: &mut [Event], order: &[usize], rng: &mut ChaCha8Rng) {
    events.iter_mut().for_each(|event| event.steps.clear());
    for (number, &place) in order.iter().enumerate() {
        let first = rng.random_range(0..2);
        events[place].steps = match number + 2 < order.len() {
            true => vec![MicroOp::Write { key: number % 2, value: number as u64 + 1 }],
            false => [first, 1 - first].map(|key| MicroOp::Read { key, values: Vec::new() }).into(),
        };
    }
}

/// A store of registers at three sites, each of which now and then takes in all that another has. The later write wins,
/// unless the store `detects_conflicts`: then a transaction fails if its site lacks a write to a key that it writes.
pub fn at_three_sites(transactions: usize, detects_conflicts: bool, rng: &mut ChaCha8Rng) -> Vec<Event> {
    const KEYS: usize = 30;
    let (mut sites, mut last_value) = ([[0u64; KEYS]; 3], 0);
    let (mut events, mut running) = (Vec::new(), Vec::<Event>::new());
    for _ in 0..transactions {
        let is_idle = |&process: &usize| running.iter().all(|event| event.process != process);
        let process = (0..12).filter(is_idle).choose(rng).unwrap();
        let mut state = sites[process % 3];
        if rng.random_bool(0.2) {
            let other = sites[rng.random_range(0..3)];
            state = std::array::from_fn(|key| state[key].max(other[key]));
        }
        let (snapshot, mut steps) = (state, Vec::new());
        for _ in 0..rng.random_range(1..=4) {
            let key = rng.random_range(0..KEYS);
            steps.push(if rng.random_bool(0.5) {
                MicroOp::Read { key, values: Vec::from_iter(Some(state[key]).filter(|&value| value > 0)) }
            } else {
                last_value += 1;
                state[key] = last_value;
                MicroOp::Write { key, value: last_value }
            });
        }
        let conflicts = |key: usize| state[key] != snapshot[key] && sites.iter().any(|site| site[key] > snapshot[key]);
        let fails = detects_conflicts && (0..KEYS).any(conflicts);
        sites[process % 3] = if fails { snapshot } else { state };
        let asked = |step: &MicroOp| match *step {
            MicroOp::Read { key, .. } => MicroOp::Read { key, values: Vec::new() },
            _ => step.clone(),
        };
        events.push(Event { process, kind: "invoke", steps: steps.iter().map(asked).collect() });
        running.push(Event { process, kind: if fails { "fail" } else { "ok" }, steps });
        // Answers come out of order, so the order of the completions is a poor guess at that of the writes.
        if running.len() > 6 {
            events.push(running.swap_remove(rng.random_range(0..running.len())));
        }
    }
    events.extend(running);
    events
}
