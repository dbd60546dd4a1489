//! Tells a replica that is behind from one that has caught up, so that a final read can be repeated until it has.

use crate::events::{Outcome, Request};
use crate::history::{items, key_name};
use crate::options::Builtin::{self, Bank, Counter, ListAppend, Predicate, RwRegister, Set, SetFull, TotalQueue};
use serde_json::Value;
use std::collections::{HashMap, HashSet};
use std::time::Instant;

/// Follows a run's operations, and tells whether the answers to a final read have caught up with them.
///
/// It decides only when a run stops repeating that read. The verdict comes from the history alone.
pub struct Convergence {
    model: Builtin,
    /// What the acknowledged writes must have left in the system, by key.
    keys: HashMap<String, Expected>,
}

/// Each model uses the fields that suit its data type.
#[derive(Default)]
struct Expected {
    /// What has been put into a set, a list or a queue, and what has left a queue or a register.
    added: HashSet<Value>,
    removed: HashSet<Value>,
    /// How many elements operations with an unknown outcome may have taken.
    perhaps_removed: usize,
    /// A register's writes that may be the last, each with the time of its acknowledgement.
    latest: Vec<(Value, Instant)>,
    sum: Sum,
    accounts: HashMap<String, Sum>,
}

/// The least and the most that a counter or an account can hold.
#[derive(Default)]
struct Sum {
    least: i64,
    most: i64,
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

fn steps<'a>(transaction: &'a Value, f: &'a str) -> impl Iterator<Item = (String, &'a Value)> {
    items(transaction).iter().filter(move |step| step[0] == f).map(|step| (step[1].to_string(), &step[2]))
}

impl Convergence {
    /// Returns `None` for a model under which no read may be behind.
    pub fn under(model: Builtin) -> Option<Convergence> {
        let may_lag =
            matches!(model, Set | SetFull | ListAppend | RwRegister | Predicate | Counter | TotalQueue | Bank);
        may_lag.then(|| Convergence { model, keys: HashMap::new() })
    }

    /// Records an operation that was invoked at `invoked` and has just ended.
    pub fn record(&mut self, request: &Request, invoked: Instant, outcome: &Outcome) {
        let result = match outcome {
            Outcome::Ok(result) => Some(result),
            Outcome::Info(_) => None,
            Outcome::Fail(_) => return,
        };
        let Request { f, value, .. } = request;
        for (key, element) in steps(value, "append").filter(|_| result.is_some()) {
            self.keys.entry(key).or_default().added.insert(element.clone());
        }
        for (key, _) in steps(value, "delete") {
            self.keys.entry(key).or_default().perhaps_removed = 1;
        }
        for (key, written) in
            ["insert", "w", "delete"].into_iter().flat_map(|f| steps(value, f)).filter(|_| result.is_some())
        {
            let Expected { latest, removed, .. } = self.keys.entry(key).or_default();
            removed.extend(latest.extract_if(.., |(_, acknowledged)| *acknowledged < invoked).map(|(old, _)| old));
            latest.push((written.clone(), Instant::now()));
        }
        let key = self.keys.entry(request.key.clone().unwrap_or_default()).or_default();
        match (f.as_str(), result) {
            ("add", _) if self.model == Counter => key.sum.add(value.as_i64().unwrap_or(0), result.is_some()),
            ("add" | "enqueue", Some(_)) => drop(key.added.insert(value.clone())),
            ("dequeue", Some(element)) => drop(key.removed.insert(element.clone())),
            ("drain", Some(elements)) => key.removed.extend(items(elements).iter().cloned()),
            ("dequeue", None) => key.perhaps_removed = key.perhaps_removed.saturating_add(1),
            ("drain", None) => key.perhaps_removed = usize::MAX,
            // The first read that shows any accounts gives their opening balances.
            ("read", Some(Value::Object(balances))) if key.accounts.is_empty() => {
                for (account, balance) in balances {
                    key.accounts.entry(account.clone()).or_default().add(balance.as_i64().unwrap_or(0), true);
                }
            }
            ("transfer", _) => {
                let amount = value["amount"].as_i64().unwrap_or(0);
                for (name, change) in [(&value["from"], amount.saturating_neg()), (&value["to"], amount)] {
                    key.accounts.entry(key_name(name)).and_modify(|sum| sum.add(change, result.is_some()));
                }
            }
            _ => {}
        }
    }

    /// Whether each node's latest answer to a final read has all that was acknowledged, and they agree.
    pub fn has_converged(&self, request: &Request, answers: &[&Value]) -> bool {
        let agree = |one: &Value, other: &Value| match self.model {
            Set | SetFull => HashSet::<&Value>::from_iter(items(one)) == HashSet::from_iter(items(other)),
            // A drain takes what it returns.
            TotalQueue => true,
            _ => one == other,
        };
        answers.iter().all(|answer| !self.is_behind(request, answer) && agree(answer, answers[0]))
    }

    fn is_behind(&self, request: &Request, answer: &Value) -> bool {
        let lags = |key: &str, read: &Value| {
            self.keys.get(key).is_some_and(|key| match self.model {
                RwRegister | Predicate => (read.is_null() && key.perhaps_removed == 0) || key.removed.contains(read),
                Counter => !key.sum.allows(read),
                TotalQueue => key.added.difference(&key.removed).count() > key.perhaps_removed,
                Bank => key.accounts.iter().any(|(account, sum)| !sum.allows(&read[account])),
                _ => !HashSet::<&Value>::from_iter(&key.added).is_subset(&items(read).iter().collect()),
            })
        };
        // The final reads ask for each row by a predicate too, and an index may lag behind its table.
        let is_unlisted = |step: &Value| {
            let lacks_it = |rows: &Value| !items(rows).iter().any(|row| row[0] == step[1] && row[1] == step[2]);
            step[0] == "r" && !step[2].is_null() && steps(answer, "rp").any(|(_, rows)| lacks_it(rows))
        };
        match self.model {
            Predicate if items(answer).iter().any(is_unlisted) => true,
            ListAppend | RwRegister | Predicate => steps(answer, "r").any(|(key, read)| lags(&key, read)),
            _ => matches!(&*request.f, "read" | "drain") && lags(request.key.as_deref().unwrap_or_default(), answer),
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
            (
                Builtin::Predicate,
                vec![txn(json!(["insert", 7, 1])), txn(json!(["delete", 7, null]))],
                "txn",
                [json!([["r", 7, 1]]), json!([["r", 7, null]]), json!([["r", 7, 3]])],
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
