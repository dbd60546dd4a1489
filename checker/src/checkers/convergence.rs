//! Tells a replica that is behind from one that has caught up, so that a final read can be repeated until it has.

use crate::events::{Outcome, Request};
use crate::history::key_name;
use crate::options::Builtin;
use serde_json::Value;
use std::collections::{HashMap, HashSet};
use std::time::Instant;

/// Follows a run's operations, and tells whether the answers to a final read have caught up with them.
///
/// It decides only when a run stops repeating that read. The verdict comes from the history alone.
pub struct Convergence(Expected);

/// What the acknowledged writes must have left in the system, by key.
enum Expected {
    Sets(HashMap<String, HashSet<Value>>),
    Lists(HashMap<String, HashSet<Value>>),
    Registers(HashMap<String, Register>),
    Counters(HashMap<String, Sum>),
    Queues(HashMap<String, Queue>),
    Banks(HashMap<String, HashMap<String, Sum>>),
}

#[derive(Default)]
struct Register {
    /// The writes that may be the last, each with the time of its acknowledgement.
    latest: Vec<(Value, Instant)>,
    overwritten: HashSet<Value>,
}

/// The least and the most that a counter or an account can hold.
#[derive(Default)]
struct Sum {
    least: i64,
    most: i64,
}

#[derive(Default)]
struct Queue {
    enqueued: HashSet<Value>,
    dequeued: HashSet<Value>,
    /// How many elements operations with an unknown outcome may have taken.
    perhaps_dequeued: usize,
}

impl Register {
    fn write(&mut self, value: &Value, invoked: Instant) {
        let earlier = self.latest.extract_if(.., |(_, acknowledged)| *acknowledged < invoked);
        self.overwritten.extend(earlier.map(|(value, _)| value));
        self.latest.push((value.clone(), Instant::now()));
    }
}

impl Sum {
    fn add(&mut self, amount: i64, is_certain: bool) {
        self.least = self.least.saturating_add(if is_certain { amount } else { amount.min(0) });
        self.most = self.most.saturating_add(if is_certain { amount } else { amount.max(0) });
    }

    fn allows(&self, read: &Value) -> bool {
        (self.least..=self.most).contains(&read.as_i64().unwrap_or(0))
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn steps<'a>(transaction: &'a Value, f: &'a str) -> impl Iterator<Item = (String, &'a Value)> {
    items(transaction).iter().filter(move |step| step[0] == f).map(|step| (step[1].to_string(), &step[2]))
}

fn lacks_any(expected: Option<&HashSet<Value>>, read: &Value) -> bool {
    let read: HashSet<&Value> = items(read).iter().collect();
    expected.is_some_and(|expected| expected.iter().any(|element| !read.contains(element)))
}

impl Convergence {
    /// Returns `None` for a model under which no read may be behind.
    pub fn under(model: Builtin) -> Option<Convergence> {
        Some(Convergence(match model {
            Builtin::Set | Builtin::SetFull => Expected::Sets(HashMap::new()),
            Builtin::ListAppend => Expected::Lists(HashMap::new()),
            Builtin::RwRegister => Expected::Registers(HashMap::new()),
            Builtin::Counter => Expected::Counters(HashMap::new()),
            Builtin::TotalQueue => Expected::Queues(HashMap::new()),
            Builtin::Bank => Expected::Banks(HashMap::new()),
            _ => return None,
        }))
    }

    /// Records an operation that was invoked at `invoked` and has just ended.
    pub fn record(&mut self, request: &Request, invoked: Instant, outcome: &Outcome) {
        let result = match outcome {
            Outcome::Ok(result) => Some(result),
            Outcome::Info(_) => None,
            Outcome::Fail(_) => return,
        };
        let Request { f, value, .. } = request;
        let key = || request.key.clone().unwrap_or_default();
        match (&mut self.0, f.as_str(), result) {
            (Expected::Sets(sets), "add", Some(_)) => drop(sets.entry(key()).or_default().insert(value.clone())),
            (Expected::Lists(lists), _, Some(_)) => {
                for (key, element) in steps(value, "append") {
                    lists.entry(key).or_default().insert(element.clone());
                }
            }
            (Expected::Registers(registers), _, Some(_)) => {
                steps(value, "w").for_each(|(key, value)| registers.entry(key).or_default().write(value, invoked));
            }
            (Expected::Counters(counters), "add", _) => {
                counters.entry(key()).or_default().add(value.as_i64().unwrap_or(0), result.is_some());
            }
            (Expected::Queues(queues), f, result) => {
                let queue = queues.entry(key()).or_default();
                match (f, result) {
                    ("enqueue", Some(_)) => drop(queue.enqueued.insert(value.clone())),
                    ("dequeue", Some(element)) => drop(queue.dequeued.insert(element.clone())),
                    ("drain", Some(elements)) => queue.dequeued.extend(items(elements).iter().cloned()),
                    ("dequeue", None) => queue.perhaps_dequeued = queue.perhaps_dequeued.saturating_add(1),
                    ("drain", None) => queue.perhaps_dequeued = usize::MAX,
                    _ => {}
                }
            }
            // The first read that shows any accounts gives their opening balances.
            (Expected::Banks(banks), "read", Some(Value::Object(balances))) if !balances.is_empty() => {
                let opening = |(account, balance): (&String, &Value)| {
                    let balance = balance.as_i64().unwrap_or(0);
                    (account.clone(), Sum { least: balance, most: balance })
                };
                banks.entry(key()).or_insert_with(|| balances.iter().map(opening).collect());
            }
            (Expected::Banks(banks), "transfer", _) => {
                let amount = value["amount"].as_i64().unwrap_or(0);
                let accounts = banks.entry(key()).or_default();
                for (account, change) in [(&value["from"], amount.saturating_neg()), (&value["to"], amount)] {
                    accounts.get_mut(&key_name(account)).into_iter().for_each(|sum| sum.add(change, result.is_some()));
                }
            }
            _ => {}
        }
    }

    /// Whether each node's latest answer to a final read has all that was acknowledged, and they agree.
    pub fn has_converged(&self, request: &Request, answers: &[&Value]) -> bool {
        let agree = |one: &Value, other: &Value| match self.0 {
            Expected::Sets(_) => HashSet::<&Value>::from_iter(items(one)) == HashSet::from_iter(items(other)),
            // A drain takes what it returns.
            Expected::Queues(_) => true,
            _ => one == other,
        };
        answers.iter().all(|answer| !self.is_behind(request, answer) && agree(answer, answers[0]))
    }

    fn is_behind(&self, request: &Request, answer: &Value) -> bool {
        let key = request.key.as_deref().unwrap_or_default();
        match (&self.0, request.f.as_str()) {
            (Expected::Sets(sets), "read") => lacks_any(sets.get(key), answer),
            (Expected::Lists(lists), _) => steps(answer, "r").any(|(key, read)| lacks_any(lists.get(&key), read)),
            (Expected::Registers(registers), _) => steps(answer, "r").any(|(key, read)| {
                registers.get(&key).is_some_and(|register| read.is_null() || register.overwritten.contains(read))
            }),
            (Expected::Counters(counters), "read") => counters.get(key).is_some_and(|sum| !sum.allows(answer)),
            (Expected::Queues(queues), "drain") => queues
                .get(key)
                .is_some_and(|queue| queue.enqueued.difference(&queue.dequeued).count() > queue.perhaps_dequeued),
            (Expected::Banks(banks), "read") => {
                banks.get(key).into_iter().flatten().any(|(account, sum)| !sum.allows(&answer[account]))
            }
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn an_answer_that_lacks_an_acknowledged_write_or_differs_from_another_is_asked_for_again() {
        let transfer = json!({"from": 0, "to": 1, "amount": 2});
        let txn = |step: Value| ("txn", json!([step]), Value::Null);
        let cases = [
            (Builtin::Set, vec![("add", json!(1), json!(1))], "read", [json!([]), json!([1]), json!([2, 1])]),
            (
                Builtin::ListAppend,
                vec![txn(json!(["append", 7, 1]))],
                "txn",
                [json!([["r", 7, null]]), json!([["r", 7, [1]]]), json!([["r", 7, [1, 2]]])],
            ),
            (
                Builtin::RwRegister,
                vec![txn(json!(["w", 7, 1])), txn(json!(["w", 7, 2]))],
                "txn",
                [json!([["r", 7, 1]]), json!([["r", 7, 2]]), json!([["r", 7, 3]])],
            ),
            (Builtin::Counter, vec![("add", json!(3), json!(3))], "read", [json!(0), json!(3), json!(4)]),
            (
                Builtin::Bank,
                vec![("read", Value::Null, json!({"0": 5, "1": 0})), ("transfer", transfer.clone(), transfer)],
                "read",
                [json!({"0": 5, "1": 0}), json!({"0": 3, "1": 2}), json!({"0": 2, "1": 3})],
            ),
        ];
        for (model, operations, f, [behind, whole, other]) in cases {
            let mut expected = Convergence::under(model).unwrap();
            for (f, value, result) in operations {
                let invoked = Instant::now() + std::time::Duration::from_secs(1);
                expected.record(&Request::new(f, value), invoked, &Outcome::Ok(result));
            }
            let read = Request::new(f, ());
            assert!(expected.has_converged(&read, &[&whole, &whole]), "{model}");
            assert!(!expected.has_converged(&read, &[&behind, &behind]), "{model}");
            assert!(!expected.has_converged(&read, &[&whole, &other]), "{model}");
        }
    }

    #[test]
    fn a_queue_is_drained_again_until_only_an_unknown_dequeue_can_explain_what_is_missing() {
        let mut expected = Convergence::under(Builtin::TotalQueue).unwrap();
        let drain = Request::new("drain", ());
        let mut after = |f, value: Value, outcome| {
            expected.record(&Request::new(f, value), Instant::now(), &outcome);
            expected.has_converged(&drain, &[&json!([])])
        };
        assert!(!after("enqueue", json!(1), Outcome::Ok(json!(1))));
        assert!(!after("enqueue", json!(2), Outcome::Ok(json!(2))));
        assert!(!after("dequeue", Value::Null, Outcome::Info("timed out".into())));
        assert!(after("drain", Value::Null, Outcome::Ok(json!([2]))));
    }
}
