//! Sessions that share a router send their small gets, or writes, to one node in one request when
//! they are ready at the same moment. A stream costs several times what a get does.

use crate::group::KeyWrite;
use crate::ids::Key;
use crate::limits;
use crate::protocol::{Answer, Refusal, Reply, Request};
use crate::rpc::{Connection, Peer, is_malformed};
use anyhow::{Result, anyhow};
use foldhash::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::{Notify, oneshot};

/// Keeps a full batch well within a frame.
const SMALL_VALUE_BYTES: usize = 4096;
/// Fewer gets than this are not worth a request of their own.
const FEW_GETS: usize = 16;
/// The longest that a small batch waits, since that answer may have been lost.
const LONGEST_WAIT: Duration = Duration::from_millis(4);
/// The timeout of a batch, by which every caller has given up.
const TIMEOUT: Duration = Duration::from_secs(2);

/// Gets and writes are kept apart, so that no get waits for a disk.
pub(super) struct Batches {
    gets: Outbox<Key>,
    writes: Outbox<KeyWrite>,
}

impl Default for Batches {
    fn default() -> Batches {
        Batches {
            gets: Outbox { queues: Arc::default(), wrap: Request::Gets, small_batch: FEW_GETS },
            // A leader commits one entry at a time, and each costs as much as dozens of writes.
            writes: Outbox { queues: Arc::default(), wrap: Request::Writes, small_batch: limits::BATCH_OPERATIONS },
        }
    }
}

impl Batches {
    /// As [`Connection::call`].
    pub async fn call(&self, peer: Peer, connection: Arc<Connection>, request: &Request) -> Result<Reply> {
        match request {
            Request::Get(key) => return self.gets.post(peer, &connection, key.clone()).await?,
            Request::Write(write) if write.change.values().all(|value| value.len() <= SMALL_VALUE_BYTES) => {
                match self.writes.post(peer, &connection, write.clone()).await? {
                    // Its shard is being slowed. On its own, the write can wait its turn at the node.
                    Ok(Err(Refusal::NotYet(_))) => {}
                    reply => return reply,
                }
            }
            _ => {}
        }
        match Box::pin(connection.call(request)).await {
            Err(error) if request.needs_watches() && is_malformed(&error) => {
                Ok(Err(Refusal::Invalid(format!("{} runs a version of shardkv without watches", peer.address))))
            }
            reply => reply,
        }
    }
}

type Caller = oneshot::Sender<Result<Reply>>;
type Batch<T> = Vec<(T, Caller)>;
type Replies = Vec<(Caller, Result<Reply>)>;

/// What is about to leave for one node, and what is on its way there.
struct Queue<T> {
    waiting: Batch<T>,
    in_flight: usize,
    answered: Arc<Notify>,
}

#[derive(Clone)]
struct Outbox<T> {
    queues: Arc<Mutex<HashMap<Peer, Queue<T>>>>,
    wrap: fn(Vec<T>) -> Request,
    /// A batch smaller than this waits for the answer to the one before it.
    small_batch: usize,
}

impl<T: Clone + Send + Sync + 'static> Outbox<T> {
    fn post(&self, peer: Peer, connection: &Arc<Connection>, operation: T) -> oneshot::Receiver<Result<Reply>> {
        let (caller, reply) = oneshot::channel();
        let mut queues = self.queues.lock().unwrap();
        let queue =
            queues.entry(peer).or_insert_with(|| Queue { waiting: Vec::new(), in_flight: 0, answered: Arc::default() });
        queue.waiting.push((operation, caller));
        if queue.waiting.len() == 1 {
            tokio::spawn(self.clone().send(peer, connection.clone()));
        }
        reply
    }

    fn queue<R>(&self, peer: Peer, act: impl FnOnce(&mut Queue<T>) -> R) -> R {
        act(self.queues.lock().unwrap().get_mut(&peer).expect("a queue stays while it has operations"))
    }

    async fn send(self, peer: Peer, connection: Arc<Connection>) {
        self.gather(peer).await;
        let mut waiting = self.queue(peer, |queue| {
            queue.in_flight += 1;
            std::mem::take(&mut queue.waiting)
        });
        while waiting.len() > limits::BATCH_OPERATIONS {
            let full = waiting.drain(..limits::BATCH_OPERATIONS).collect();
            let delivery = deliver(connection.clone(), full, self.wrap);
            tokio::spawn(async { hand_out(delivery.await) });
        }
        let mut replies = deliver(connection, waiting, self.wrap).await;
        if self.note_answer(peer) && replies.len() >= 2 * self.small_batch {
            // Sessions that are all answered at once ask again at once, so the node and this process would take turns
            // to be idle. With a head start for half of the sessions, both have work.
            hand_out(replies.split_off(replies.len() / 2));
            // One turn for those sessions, and one for their request.
            tokio::task::yield_now().await;
            tokio::task::yield_now().await;
        }
        hand_out(replies);
    }

    /// Lets the other sessions that are ready join in. A small batch also waits for the one before it,
    /// behind which it would only wait at the node.
    async fn gather(&self, peer: Peer) {
        tokio::task::yield_now().await;
        let is_early = |queue: &Queue<T>| queue.in_flight > 0 && queue.waiting.len() < self.small_batch;
        let answered = self.queue(peer, |queue| is_early(queue).then(|| queue.answered.clone().notified_owned()));
        if let Some(answered) = answered {
            let _ = tokio::time::timeout(LONGEST_WAIT, answered).await;
            tokio::task::yield_now().await;
        }
    }

    /// Returns whether nothing is left that waits for any node.
    fn note_answer(&self, peer: Peer) -> bool {
        let mut queues = self.queues.lock().unwrap();
        let Some(queue) = queues.get_mut(&peer) else { return false };
        queue.in_flight -= 1;
        queue.answered.notify_waiters();
        if queue.in_flight == 0 && queue.waiting.is_empty() {
            queues.remove(&peer);
        }
        queues.is_empty()
    }
}

fn hand_out(replies: Replies) {
    for (caller, reply) in replies {
        let _ = caller.send(reply);
    }
}

/// Asks again for the gets whose values did not fit in the answer. It hands out all but the last answer's replies.
async fn deliver<T: Clone>(connection: Arc<Connection>, mut batch: Batch<T>, wrap: fn(Vec<T>) -> Request) -> Replies {
    loop {
        let request = wrap(batch.iter().map(|(operation, _)| operation.clone()).collect());
        let timeout = connection.timing.allow(TIMEOUT, 12);
        let replies: Vec<_> = match tokio::time::timeout(timeout, connection.call::<Reply>(&request)).await {
            Ok(Ok(Ok(Answer::Each(replies)))) if (1..=batch.len()).contains(&replies.len()) => {
                replies.into_iter().map(Ok).collect()
            }
            Ok(Ok(Err(refusal))) => batch.iter().map(|_| Ok(Err(refusal.clone()))).collect(),
            Ok(Err(error)) => batch.iter().map(|_| Err(anyhow!("{error}"))).collect(),
            _ => batch.iter().map(|_| Err(anyhow!("no answer"))).collect(),
        };
        let replies = batch.drain(..replies.len()).map(|(_, caller)| caller).zip(replies).collect();
        batch.retain(|(_, caller)| !caller.is_closed());
        if batch.is_empty() {
            return replies;
        }
        hand_out(replies);
    }
}
