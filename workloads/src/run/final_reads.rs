//! Puts each final read to every node, so that a replica which has diverged for good always shows, and repeats it
//! while a replica may only be behind.

use super::callers::Callers;
use crate::api::{Answer, Run, Seat};
use futures_util::future::join_all;
use reports::DoubtKind;
use reports::events::{ClientError, Notice, Outcome, Request};
use serde_json::Value;
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::time::Duration;
use tokio::time::{Instant, sleep};

const MOST_SESSIONS_PER_NODE: usize = 8;
/// The pause before reads are repeated starts at the first of these, and doubles up to the second.
const PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(3)];

pub(super) struct FinalReads<'a> {
    run: &'a Run<'a>,
    callers: &'a Rc<Callers>,
    requests: Vec<Request>,
    /// A long run has many keys, so this bounds a standstill and not the whole.
    patience: Duration,
    /// The positions of the requests that no node has answered in this round.
    unread: RefCell<BTreeSet<usize>>,
    last_success: Cell<Instant>,
    /// For each request, the latest answer of each node that has given one. It is kept only if reads may be repeated.
    answers: RefCell<BTreeMap<usize, BTreeMap<String, Value>>>,
}

/// The reads that one node has yet to answer.
struct Sweep {
    /// `None` where sessions find their own way.
    node: Option<String>,
    queue: RefCell<VecDeque<usize>>,
    last_success: Cell<Instant>,
    /// The latest read that did not succeed.
    last_failure: RefCell<Option<Answer>>,
    /// The nodes that have really answered, since a driver may send a read elsewhere.
    answered_by: RefCell<BTreeSet<String>>,
}

impl Sweep {
    fn blames_client(&self) -> bool {
        self.last_failure.borrow().as_ref().is_some_and(|answer| answer.source.client_error.is_some())
    }
}

impl<'a> FinalReads<'a> {
    pub fn new(run: &'a Run, callers: &'a Rc<Callers>, requests: Vec<Request>, patience: Duration) -> Self {
        FinalReads {
            run,
            callers,
            requests,
            patience,
            unread: RefCell::default(),
            last_success: Cell::new(Instant::now()),
            answers: RefCell::default(),
        }
    }

    /// Says what no node would answer, if that is the system's doing.
    pub async fn make(&self) -> Option<String> {
        if self.requests.is_empty() {
            return None;
        }
        let mut sweeps = self.round().await;
        while self.unread.borrow().is_empty() && self.run.cluster.rotate_leaders().await {
            sweeps = self.round().await;
        }
        if self.unread.borrow().is_empty() {
            self.converge(&sweeps).await;
            self.remark_on_redirects(&sweeps);
        }
        let unread = self.unread.borrow();
        let first = &self.requests[*unread.first()?];
        let subject = first.key.as_ref().map_or(first.f.clone(), |key| format!("key {key}"));
        let problem = format!("{} final reads, such as that of {subject}, had not succeeded", unread.len());
        // What has never worked, even before any fault, is as likely to be the client's doing.
        if sweeps.iter().any(Sweep::blames_client) || !self.callers.has_served(&first.f, None) {
            self.run.site.doubt(DoubtKind::Client, format!("{problem}, perhaps through the client's fault"));
            return None;
        }
        Some(problem)
    }

    async fn round(&self) -> Vec<Sweep> {
        let all = 0..self.requests.len();
        self.unread.replace(all.clone().collect());
        self.last_success.set(Instant::now());
        let mut nodes: Vec<Option<String>> = self.run.cluster.read_nodes().into_iter().map(Some).collect();
        nodes.resize(nodes.len().max(1), None);
        let sweep = |node| Sweep {
            node,
            queue: RefCell::new(all.clone().collect()),
            last_success: self.last_success.clone(),
            last_failure: RefCell::default(),
            answered_by: RefCell::default(),
        };
        let sweeps: Vec<Sweep> = nodes.into_iter().map(sweep).collect();
        self.read_all(&sweeps.iter().collect::<Vec<_>>(), all.len()).await;
        if self.unread.borrow().is_empty() {
            sweeps.iter().for_each(|sweep| self.remark_on(sweep));
        }
        sweeps
    }

    /// Repeats the reads on which nodes are behind or disagree, until none are or the patience has run out.
    async fn converge(&self, sweeps: &[Sweep]) {
        let deadline = Instant::now() + self.patience;
        // A node that has answered nothing is not waited for again.
        let sweeps: Vec<&Sweep> = sweeps.iter().filter(|sweep| !sweep.answered_by.borrow().is_empty()).collect();
        let mut pause = PAUSES[0];
        while let unsettled = self.unsettled()
            && !unsettled.is_empty()
            && Instant::now() < deadline
        {
            sleep(pause).await;
            pause = (2 * pause).min(PAUSES[1]);
            for sweep in &sweeps {
                sweep.queue.replace(unsettled.clone());
                sweep.last_success.set(Instant::now());
            }
            self.read_all(&sweeps, unsettled.len()).await;
        }
    }

    /// The positions of the requests whose answers have not converged.
    fn unsettled(&self) -> VecDeque<usize> {
        let Some(convergence) = &self.callers.convergence else { return VecDeque::new() };
        let is_unsettled = |(position, by_node): &(&usize, &BTreeMap<String, Value>)| {
            !convergence.borrow().has_converged(&self.requests[**position], &by_node.values().collect::<Vec<_>>())
        };
        self.answers.borrow().iter().filter(is_unsettled).map(|(&position, _)| position).collect()
    }

    /// Works through the sweeps' queues, each of which holds `reads` requests.
    async fn read_all(&self, sweeps: &[&Sweep], reads: usize) {
        let per_node = (self.run.site.settings.concurrency / sweeps.len()).clamp(1, MOST_SESSIONS_PER_NODE).min(reads);
        let seats = (0..per_node * sweeps.len()).zip(sweeps.iter().cycle());
        join_all(seats.map(|(number, sweep)| self.read(number, sweep))).await;
    }

    async fn read(&self, number: usize, sweep: &Sweep) {
        let mut seat = Seat::new(self.run.cluster, number);
        seat.node = sweep.node.clone().unwrap_or(seat.node);
        seat.is_final = true;
        let mut caller = self.callers.caller(self.run, seat);
        let next = || sweep.queue.borrow_mut().pop_front();
        while let Some(position) = next() {
            caller.get_ready().await;
            let answer = caller.call(self.run, &self.requests[position]).await;
            if let Outcome::Ok(result) = answer.outcome {
                let node = answer.source.node.unwrap_or_default();
                sweep.answered_by.borrow_mut().insert(node.clone());
                if self.callers.convergence.is_some() {
                    self.answers.borrow_mut().entry(position).or_default().insert(node, result);
                }
                self.unread.borrow_mut().remove(&position);
                self.last_success.set(Instant::now());
                sweep.last_success.set(Instant::now());
                continue;
            }
            sweep.queue.borrow_mut().push_back(position);
            let is_worth_retrying = self.is_worth_retrying(sweep, &answer);
            sweep.last_failure.replace(Some(answer));
            if !is_worth_retrying {
                return;
            }
            sleep(Duration::from_millis(100)).await;
        }
    }

    fn is_worth_retrying(&self, sweep: &Sweep, answer: &Answer) -> bool {
        if answer.source.client_error == Some(ClientError::Malformed) {
            return false;
        }
        if !self.unread.borrow().is_empty() {
            return self.last_success.get().elapsed() < self.patience;
        }
        // Others have answered everything. A node that plainly refuses may just not be one that serves reads.
        let grace = if let Outcome::Fail(_) = answer.outcome { self.patience / 10 } else { self.patience / 2 };
        sweep.last_success.get().elapsed() < grace
    }

    fn remark_on_redirects(&self, sweeps: &[Sweep]) {
        let answerers: BTreeSet<String> = sweeps.iter().flat_map(|sweep| sweep.answered_by.take()).collect();
        let bypassed = sweeps.iter().filter(|sweep| sweep.queue.borrow().is_empty()).flat_map(|sweep| &sweep.node);
        let bypassed: Vec<&str> = bypassed.filter(|node| !answerers.contains(*node)).map(String::as_str).collect();
        if !bypassed.is_empty() {
            let explanation = format!(
                "the client sent the final reads of {} to {}, so no other copy was compared",
                bypassed.join(" and "),
                Vec::from_iter(answerers).join(" and ")
            );
            self.run.site.note(Notice::Remark { explanation });
        }
    }

    /// A node that refuses, or never served such reads, may be none that does. Otherwise its copy went unseen.
    fn remark_on(&self, sweep: &Sweep) {
        let queue = sweep.queue.borrow();
        let (Some(node), Some(&first)) = (&sweep.node, queue.front()) else { return };
        let all = self.requests.len();
        let explanation = format!(
            "{node} did not answer {} of the {all} final reads, so its copy was not wholly compared",
            queue.len()
        );
        let refused =
            sweep.last_failure.borrow().as_ref().is_some_and(|answer| matches!(answer.outcome, Outcome::Fail(_)));
        if sweep.blames_client() || (!refused && self.callers.has_served(&self.requests[first].f, Some(node))) {
            self.run.site.doubt(DoubtKind::Incomplete, explanation);
        } else {
            self.run.site.note(Notice::Remark { explanation });
        }
    }
}
