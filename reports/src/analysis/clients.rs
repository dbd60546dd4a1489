//! Which client made an operation. After an unknown outcome a client carries on under a new process
//! number, which is the old one plus the number of clients.

use super::timeline::Placed;
use super::timings::End;
use std::collections::{BTreeMap, HashMap};

const MOST_CLIENTS: i64 = 1000;

/// Each process's client.
pub struct Clients(HashMap<i64, i64>);

impl Clients {
    pub fn counted(ops: &[Placed], count: usize) -> Clients {
        let processes = ops.iter().map(|op| op.operation.process);
        Clients(processes.map(|process| (process, process.rem_euclid(count.max(1) as i64))).collect())
    }

    /// Takes the least number of clients that fits. A client has the number of its first process.
    pub fn guessed(ops: &[Placed]) -> Clients {
        // When each process was first used, and when its last operation was given up, if it was.
        let mut lives = BTreeMap::<i64, (u64, Option<u64>)>::new();
        for op in ops {
            let (_, given_up) = lives.entry(op.operation.process).or_insert((op.start, None));
            *given_up = op.end.filter(|_| op.outcome == End::Info);
        }
        let fits = |&count: &i64| {
            lives.iter().all(|(process, &(start, _))| {
                let before = lives.get(&process.wrapping_sub(count));
                before.is_none_or(|(_, given_up)| given_up.is_some_and(|end| end <= start))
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
            let who = format!(":process {process} :f :read");
            format!("{{{who} :type :invoke}} {{{who} :type :{outcome} :value nil}}\n")
        };
        let events = [(0, "ok"), (1, "info"), (2, "ok"), (4, "info"), (0, "ok"), (7, "ok")].map(op).concat();
        let history = History::parse(events.as_bytes(), None).unwrap();
        let recording = Recording::untimed(&history);
        let ops = Timeline::new(&recording, &history, &Report::of(&history)).unwrap().ops;
        let clients = Clients::guessed(&ops);
        assert_eq!(ops.iter().map(|op| clients.of(op)).collect::<Vec<_>>(), [0, 1, 2, 1, 0, 1]);
    }
}
