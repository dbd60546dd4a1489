//! A few operations as a history of their own, with only the messages that matter.

use super::index::{Index, Role, some};
use crate::history::{Datum, Trimmed, Value, Witness, items, key_name};
use itertools::Itertools;

/// Keeps these operations and messages, with what it takes to put each message where it was.
pub(super) fn fill(index: &Index, witness: &mut Witness, ops: &[u32], messages: &[u32]) {
    let proofs = messages.iter().filter_map(|&message| index.proofs.get(&index.message(message).sender));
    let messages: Vec<u32> = messages.iter().chain(proofs.clone()).copied().collect();
    let senders = messages.iter().filter_map(|&message| some(index.message(message).sender));
    let origins = messages.iter().filter_map(|&message| some(index.message(message).record));
    let origins = origins.map(|record| index.record(record).shown_by);
    let provers = proofs.map(|&proof| index.message(proof).ok_poller);
    let stays = |key: &str, value: &Value| {
        let (key, value) = (index.keys.find(key), Datum::of(value.clone()));
        messages.iter().any(|&kept| Some(index.message(kept).key) == key && index.value(kept) == value)
    };
    let kept = ops.iter().copied().chain(senders).chain(origins).chain(provers).sorted().dedup().collect_vec();
    for (&op, entry) in kept.iter().zip(index.history.fetch(kept.iter().map(|&op| index.op(op).call))) {
        let mut trimmed = Trimmed { input: entry.input.unpack(), outcome: entry.outcome.map(Datum::unpack) };
        if let Some(output) = trimmed.outcome.output().cloned() {
            let output = trim(index.op(op).role, &mut trimmed.input, output, &stays);
            trimmed.outcome = trimmed.outcome.map(|_| output);
        }
        witness.ops.push((entry.call, true));
        witness.trimmed.push(trimmed);
    }
}

type Stays<'a> = &'a dyn Fn(&str, &Value) -> bool;

/// Takes the other messages out of a successful operation, and returns what is left of its result.
fn trim(role: Role, input: &mut Value, mut output: Value, stays: Stays) -> Value {
    if role == Role::PollFrom {
        output.get_mut("msgs").into_iter().for_each(|polled| trim_poll(polled, stays));
    } else if let Some(steps) = output.as_array_mut().filter(|_| matches!(role, Role::Poll | Role::None)) {
        let message = |sent: &Value| sent.get(1).unwrap_or(sent).clone();
        let is_kept = |step: &Value| step[0] != "send" || stays(&key_name(&step[1]), &message(&step[2]));
        let asked = items(input).iter().enumerate().filter(|&(place, _)| steps.get(place).is_none_or(is_kept));
        *input = asked.map(|(_, step)| step.clone()).collect();
        steps.retain(is_kept);
        steps
            .iter_mut()
            .filter(|step| step[0] == "poll")
            .filter_map(|step| step.get_mut(1))
            .for_each(|polled| trim_poll(polled, stays));
    }
    output
}

fn trim_poll(polled: &mut Value, stays: Stays) {
    let Some(by_key) = polled.as_object_mut() else { return };
    by_key.retain(|key, pairs| {
        pairs.as_array_mut().into_iter().for_each(|pairs| pairs.retain(|pair| stays(key, &pair[1])));
        !items(pairs).is_empty()
    });
}
