//! Puts each final read to every node, so that a replica which has diverged for good always shows.

use super::callers::Callers;
use crate::session::{Answer, Seat};
use crate::workload::Run;
use futures_util::future::join_all;
use reports::DoubtKind;
use reports::events::{Mishap, Notice, Outcome, Request};
use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;
use std::time::Duration;
use tokio::time::{Instant, sleep};

const MOST_SESSIONS_PER_NODE: usize = 8;

pub(super) struct FinalReads<'a> {
    run: &'a Run<'a>,
    callers: &'a Rc<Callers>,
    requests: Vec<Request>,
    /// A long run has many keys, so this bounds a standstill and not the whole.
    patience: Duration,
    /// The positions of the requests that no node has answered in this round.
    unread: RefCell<BTreeSet<usize>>,
    last_success: Cell<Instant>,
}

/// The reads that one node has yet to answer.
struct Sweep {
    /// `None` where sessions find their own way.
    node: Option<String>,
    queue: RefCell<VecDeque<usize>>,
    last_success: Cell<Instant>,
    /// The latest read that did not succeed.
    last_failure: RefCell<Option<Answer>>,
}

impl Sweep {
    fn blames_client(&self) -> bool {
        self.last_failure.borrow().as_ref().is_some_and(|answer| answer.source.mishap.is_some())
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
        };
        let sweeps: Vec<Sweep> = nodes.into_iter().map(sweep).collect();

        let per_node =
            (self.run.site.settings.concurrency / sweeps.len()).clamp(1, MOST_SESSIONS_PER_NODE).min(all.len());
        let seats = (0..per_node * sweeps.len()).zip(sweeps.iter().cycle());
        join_all(seats.map(|(number, sweep)| self.read(number, sweep))).await;
        if self.unread.borrow().is_empty() {
            sweeps.iter().for_each(|sweep| self.remark_on(sweep));
        }
        sweeps
    }

    async fn read(&self, number: usize, sweep: &Sweep) {
        let mut seat = Seat::new(self.run.cluster, number);
        seat.node = sweep.node.clone().unwrap_or(seat.node);
        let mut caller = self.callers.caller(self.run, seat);
        let next = || sweep.queue.borrow_mut().pop_front();
        while let Some(position) = next() {
            caller.get_ready().await;
            let answer = caller.call(self.run, &self.requests[position]).await;
            if let Outcome::Ok(_) = answer.outcome {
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
        if answer.source.mishap == Some(Mishap::Malformed) {
            return false;
        }
        if !self.unread.borrow().is_empty() {
            return self.last_success.get().elapsed() < self.patience;
        }
        // Others have answered everything. A node that plainly refuses may just not be one that serves reads.
        let grace = if let Outcome::Fail(_) = answer.outcome { self.patience / 10 } else { self.patience / 2 };
        sweep.last_success.get().elapsed() < grace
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
