//! Puts each final read to every node, so that a replica which has diverged for good always shows, and repeats it
//! while a replica may only be behind.

use super::worker::{Worker, Workers};
use crate::api::{Answer, Run, Seat};
use checker::events::{ClientError, DoubtKind, Outcome, Request};
use futures_util::future::join_all;
use itertools::Itertools;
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
    workers: &'a Rc<Workers>,
    requests: Vec<Request>,
    /// A long run has many keys, so this bounds the time without progress and not the whole time.
    timeout: Duration,
    /// The positions of the requests that no node has answered in this round.
    unread: RefCell<BTreeSet<usize>>,
    began: Instant,
    last_success: Cell<Instant>,
    /// For each request, the latest answer of each node that has given one. It is kept only if reads may be repeated.
    answers: RefCell<BTreeMap<usize, BTreeMap<String, Value>>>,
}

/// The reads that one node has yet to answer.
struct NodeReads {
    /// `None` where sessions find their own way.
    node: Option<String>,
    queue: RefCell<VecDeque<usize>>,
    last_success: Cell<Instant>,
    /// The latest read that did not succeed.
    last_failure: RefCell<Option<Answer>>,
    /// The nodes that have really answered, since a driver may send a read elsewhere.
    answered_by: RefCell<BTreeSet<String>>,
}

impl NodeReads {
    fn has_client_error(&self) -> bool {
        self.last_failure.borrow().as_ref().is_some_and(|answer| answer.source.client_error.is_some())
    }
}

impl<'a> FinalReads<'a> {
    pub fn new(run: &'a Run, workers: &'a Rc<Workers>, requests: Vec<Request>, timeout: Duration) -> Self {
        FinalReads {
            run,
            workers,
            requests,
            timeout,
            unread: RefCell::default(),
            began: Instant::now(),
            last_success: Cell::new(Instant::now()),
            answers: RefCell::default(),
        }
    }

    /// Says what no node would answer, if that is the system's doing.
    pub async fn make(&self) -> Option<String> {
        if self.requests.is_empty() {
            return None;
        }
        let mut by_node = self.round().await;
        while self.unread.borrow().is_empty() && self.run.cluster.rotate_leaders().await {
            by_node = self.round().await;
        }
        if self.unread.borrow().is_empty() {
            self.converge(&by_node).await;
            self.remark_on_redirects(&by_node);
        }
        let unread = self.unread.borrow();
        let first = &self.requests[*unread.first()?];
        let subject = first.key.as_ref().map_or(first.f.clone(), |key| format!("key {key}"));
        let problem = format!("{} final reads, such as that of {subject}, had not succeeded", unread.len());
        // What has never worked, even before any fault, is as likely to be the client's doing.
        if by_node.iter().any(NodeReads::has_client_error) || !self.workers.has_served(&first.f, None) {
            self.run.site.doubt(DoubtKind::Client, format!("{problem}, perhaps through the client's fault"));
            return None;
        }
        Some(problem)
    }

    async fn round(&self) -> Vec<NodeReads> {
        let all = 0..self.requests.len();
        self.unread.replace(all.clone().collect());
        self.last_success.set(Instant::now());
        let mut nodes: Vec<Option<String>> = self.run.cluster.read_nodes().into_iter().map(Some).collect();
        nodes.resize(nodes.len().max(1), None);
        let node_reads = |node| NodeReads {
            node,
            queue: RefCell::new(all.clone().collect()),
            last_success: self.last_success.clone(),
            last_failure: RefCell::default(),
            answered_by: RefCell::default(),
        };
        let by_node: Vec<NodeReads> = nodes.into_iter().map(node_reads).collect();
        self.read_all(&by_node.iter().collect::<Vec<_>>(), all.len()).await;
        if self.unread.borrow().is_empty() {
            by_node.iter().for_each(|node_reads| self.remark_on(node_reads));
        }
        by_node
    }

    /// Repeats the reads on which nodes are behind or disagree, until none are or the time is up.
    async fn converge(&self, by_node: &[NodeReads]) {
        let deadline = Instant::now() + self.timeout;
        // A node that has answered nothing is not waited for again.
        let by_node: Vec<&NodeReads> =
            by_node.iter().filter(|node_reads| !node_reads.answered_by.borrow().is_empty()).collect();
        let mut pause = PAUSES[0];
        while let unsettled = self.unsettled()
            && !unsettled.is_empty()
            && Instant::now() < deadline
        {
            sleep(pause).await;
            pause = (2 * pause).min(PAUSES[1]);
            for node_reads in &by_node {
                node_reads.queue.replace(unsettled.clone());
                node_reads.last_success.set(Instant::now());
            }
            self.read_all(&by_node, unsettled.len()).await;
        }
    }

    /// The positions of the requests whose answers have not converged.
    fn unsettled(&self) -> VecDeque<usize> {
        let Some(convergence) = &self.workers.convergence else { return VecDeque::new() };
        let is_unsettled = |(position, by_node): &(&usize, &BTreeMap<String, Value>)| {
            !convergence.borrow().has_converged(&self.requests[**position], &by_node.values().collect::<Vec<_>>())
        };
        self.answers.borrow().iter().filter(is_unsettled).map(|(&position, _)| position).collect()
    }

    /// Works through the nodes' queues, each of which holds `reads` requests.
    async fn read_all(&self, by_node: &[&NodeReads], reads: usize) {
        let per_node = (self.run.site.settings.concurrency / by_node.len()).clamp(1, MOST_SESSIONS_PER_NODE).min(reads);
        let seats = (0..per_node * by_node.len()).zip(by_node.iter().cycle());
        join_all(seats.map(|(number, node_reads)| self.read(number, node_reads))).await;
    }

    async fn read(&self, number: usize, node_reads: &NodeReads) {
        let mut seat = Seat::new(self.run.cluster, number);
        seat.node = node_reads.node.clone().unwrap_or(seat.node);
        seat.is_final = true;
        let mut worker = self.workers.worker(self.run, seat);
        let next = || node_reads.queue.borrow_mut().pop_front();
        while let Some(position) = next() {
            let answer = self.call_to_the_end(&mut worker, &self.requests[position]).await;
            if let Outcome::Ok(result) = answer.outcome {
                let node = answer.source.node.unwrap_or_default();
                node_reads.answered_by.borrow_mut().insert(node.clone());
                if self.workers.convergence.is_some() {
                    self.answers.borrow_mut().entry(position).or_default().insert(node, result);
                }
                self.unread.borrow_mut().remove(&position);
                self.last_success.set(Instant::now());
                node_reads.last_success.set(Instant::now());
                continue;
            }
            // Only one node's client can get a lock, and the others are then rightly refused.
            let is_taken = self.requests[position].f == "acquire" && !self.unread.borrow().contains(&position);
            if is_taken && matches!(answer.outcome, Outcome::Fail(_)) {
                node_reads.answered_by.borrow_mut().extend(answer.source.node);
                continue;
            }
            node_reads.queue.borrow_mut().push_back(position);
            let is_worth_retrying = self.is_worth_retrying(node_reads, &answer);
            node_reads.last_failure.replace(Some(answer));
            if !is_worth_retrying {
                return;
            }
            sleep(Duration::from_millis(100)).await;
        }
    }

    /// Makes a read and its follow-ups, and returns the last answer.
    async fn call_to_the_end(&self, worker: &mut Worker, read: &Request) -> Answer {
        let (mut request, mut results, mut last_news) = (read.clone(), Vec::new(), Instant::now());
        loop {
            worker.get_ready().await;
            let answer = worker.call(self.run, &request).await;
            let Outcome::Ok(result) = &answer.outcome else {
                if !results.is_empty() {
                    // The read will start again, so the session must forget how far it had got.
                    worker.start_afresh(self.run);
                }
                return answer;
            };
            let is_news = results.last() != Some(result);
            if is_news {
                results.push(result.clone());
                last_news = Instant::now();
            }
            // Replicas have had their time to catch up once, and not once for each read.
            let is_patient = self.began.elapsed() < self.timeout || last_news.elapsed() < self.timeout / 10;
            match self.workers.generator.lock().await.follow_up(read, &results) {
                Some(next) if is_patient => request = next,
                _ => return answer,
            }
            if !is_news {
                sleep(PAUSES[0]).await;
            }
        }
    }

    fn is_worth_retrying(&self, node_reads: &NodeReads, answer: &Answer) -> bool {
        if answer.source.client_error == Some(ClientError::Malformed) {
            return false;
        }
        if !self.unread.borrow().is_empty() {
            return self.last_success.get().elapsed() < self.timeout;
        }
        // Others have answered everything. A node that plainly refuses may just not be one that serves reads.
        let grace = if let Outcome::Fail(_) = answer.outcome { self.timeout / 10 } else { self.timeout / 2 };
        node_reads.last_success.get().elapsed() < grace
    }

    fn remark_on_redirects(&self, by_node: &[NodeReads]) {
        let answerers: BTreeSet<String> = by_node.iter().flat_map(|node_reads| node_reads.answered_by.take()).collect();
        let asked = by_node.iter().filter(|reads| reads.queue.borrow().is_empty()).flat_map(|reads| &reads.node);
        let bypassed = asked.filter(|node| !answerers.contains(*node)).join(" and ");
        if !bypassed.is_empty() {
            let others = answerers.iter().join(" and ");
            let remark =
                format!("the client sent the final reads of {bypassed} to {others}, so no other copy was compared");
            self.run.site.remark(remark);
        }
    }

    /// A node that refuses, or never served such reads, may be none that does. Otherwise its copy went unseen.
    fn remark_on(&self, node_reads: &NodeReads) {
        let queue = node_reads.queue.borrow();
        let (Some(node), Some(&first)) = (&node_reads.node, queue.front()) else { return };
        let all = self.requests.len();
        let explanation = format!(
            "{node} did not answer {} of the {all} final reads, so its copy was not wholly compared",
            queue.len()
        );
        let refused =
            node_reads.last_failure.borrow().as_ref().is_some_and(|answer| matches!(answer.outcome, Outcome::Fail(_)));
        if node_reads.has_client_error() || (!refused && self.workers.has_served(&self.requests[first].f, Some(node))) {
            self.run.site.doubt(DoubtKind::Incomplete, explanation);
        } else {
            self.run.site.remark(explanation);
        }
    }
}
