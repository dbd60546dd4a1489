//! Which client made an operation. After an unknown outcome a client carries on under a new process
//! number, which is the old one plus the number of clients.

use super::timeline::Placed;
use checker::Outcome;
use std::collections::{BTreeMap, HashMap};

const MOST_CLIENTS: i64 = 1000;

/// Each process's client.
pub struct Clients(HashMap<i64, i64>);

/// The time during which one process was in use.
struct Life {
    start: u64,
    /// When its last operation was given up, if it was.
    given_up: Option<u64>,
}

impl Clients {
    pub fn counted(ops: &[Placed], count: usize) -> Clients {
        let processes = ops.iter().map(|op| op.operation.process);
        Clients(processes.map(|process| (process, process.rem_euclid(count.max(1) as i64))).collect())
    }

    /// Takes the least number of clients that fits. A client has the number of its first process.
    pub fn guessed(ops: &[Placed]) -> Clients {
        let mut lives = BTreeMap::<i64, Life>::new();
        for op in ops {
            let life = lives.entry(op.operation.process).or_insert(Life { start: op.start, given_up: None });
            life.given_up = op.end.filter(|_| matches!(op.operation.outcome, Outcome::Info));
        }
        let fits = |&count: &i64| {
            lives.iter().all(|(process, life)| {
                let before = lives.get(&process.wrapping_sub(count));
                before.is_none_or(|before| before.given_up.is_some_and(|end| end <= life.start))
            })
        };
        let count = (1..=MOST_CLIENTS).find(fits);
        let mut clients = HashMap::new();
        for &process in lives.keys() {
            let inherited = count.and_then(|count| clients.get(&process.wrapping_sub(count)).copied());
            clients.insert(process, inherited.unwrap_or(process));
        }
        Clients(clients)
    }

    pub fn of(&self, op: &Placed) -> i64 {
        self.0[&op.operation.process]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::{recording::Recording, timeline::Timeline};
    use checker::{History, Report};

    #[test]
    fn a_process_that_follows_an_unknown_outcome_is_the_same_client() {
        let op = |(process, outcome): (i64, &str)| {
            format!(
                "{{:process {process} :type :invoke :f :read}} {{:process {process} :type :{outcome} :f :read :value nil}}\n"
            )
        };
        let events = [(0, "ok"), (1, "info"), (2, "ok"), (4, "info"), (0, "ok"), (7, "ok")].map(op).concat();
        let history = History::parse(events.as_bytes(), None).unwrap();
        let recording = Recording::untimed(&history);
        let ops = Timeline::by_position(&recording, &history, &Report::of(&history)).ops;
        let clients = Clients::guessed(&ops);
        assert_eq!(ops.iter().map(|op| clients.of(op)).collect::<Vec<_>>(), [0, 1, 2, 1, 0, 1]);
    }
}
