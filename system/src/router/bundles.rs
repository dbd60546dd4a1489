//! Sessions that share a router send their small gets, or writes, to one node in one request when
//! they are ready at the same moment. A stream costs several times what a get does.

use crate::duplicates::Ticket;
use crate::group::{Key, Write};
use crate::limits;
use crate::protocol::{Answer, Reply, Request};
use crate::rpc::{Connection, Peer};
use anyhow::{Result, anyhow};
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::{Notify, oneshot};

/// Keeps a full bundle well within a frame.
const SMALL_VALUE_BYTES: usize = 4096;
/// A smaller one waits for the one before it.
const SMALL_BUNDLE: usize = 16;
/// For the bundle before, whose answer may have been lost.
const LONGEST_WAIT: Duration = Duration::from_millis(4);
/// Every caller has given up by then.
const TIMEOUT: Duration = Duration::from_secs(2);

/// Gets and writes are kept apart, so that no get waits for a disk.
pub(super) struct Bundles {
    gets: Outbox<Key>,
    writes: Outbox<(Ticket, Key, Write)>,
}

impl Default for Bundles {
    fn default() -> Bundles {
        Bundles {
            gets: Outbox { lanes: Arc::default(), wrap: Request::Gets },
            writes: Outbox { lanes: Arc::default(), wrap: Request::Writes },
        }
    }
}

impl Bundles {
    /// As [`Connection::call`].
    pub async fn call(&self, peer: Peer, connection: Arc<Connection>, request: &Request) -> Result<Reply> {
        let reply = match request {
            Request::Get(key) => self.gets.post(peer, connection, key.clone()),
            Request::Write(ticket, key, write) if write.values().all(|value| value.len() <= SMALL_VALUE_BYTES) => {
                self.writes.post(peer, connection, (*ticket, key.clone(), write.clone()))
            }
            _ => return Box::pin(connection.call(request)).await,
        };
        reply.await?
    }
}

type Caller = oneshot::Sender<Result<Reply>>;
type Bundle<T> = Vec<(T, Caller)>;

/// What is about to leave for one node, and what is on its way there.
struct Lane<T> {
    waiting: Bundle<T>,
    under_way: usize,
    answered: Arc<Notify>,
}

#[derive(Clone)]
struct Outbox<T> {
    lanes: Arc<Mutex<HashMap<Peer, Lane<T>>>>,
    wrap: fn(Vec<T>) -> Request,
}

impl<T: Clone + Send + Sync + 'static> Outbox<T> {
    fn post(&self, peer: Peer, connection: Arc<Connection>, operation: T) -> oneshot::Receiver<Result<Reply>> {
        let (caller, reply) = oneshot::channel();
        let mut lanes = self.lanes.lock().unwrap();
        let lane =
            lanes.entry(peer).or_insert_with(|| Lane { waiting: Vec::new(), under_way: 0, answered: Arc::default() });
        lane.waiting.push((operation, caller));
        if lane.waiting.len() == 1 {
            tokio::spawn(self.clone().send(peer, connection));
        }
        reply
    }

    fn lane<R>(&self, peer: Peer, act: impl FnOnce(&mut Lane<T>) -> R) -> R {
        act(self.lanes.lock().unwrap().get_mut(&peer).expect("a lane stays while it has operations"))
    }

    async fn send(self, peer: Peer, connection: Arc<Connection>) {
        self.gather(peer).await;
        let mut waiting = self.lane(peer, |lane| {
            lane.under_way += 1;
            std::mem::take(&mut lane.waiting)
        });
        while waiting.len() > limits::BUNDLE_OPERATIONS {
            let full = waiting.drain(..limits::BUNDLE_OPERATIONS).collect();
            tokio::spawn(deliver(connection.clone(), full, self.wrap));
        }
        deliver(connection, waiting, self.wrap).await;
        self.note_answer(peer);
    }

    /// Lets the other sessions that are ready join in. A small bundle also waits for the one before it,
    /// behind which it would only wait at the node.
    async fn gather(&self, peer: Peer) {
        tokio::task::yield_now().await;
        let is_early = |lane: &Lane<T>| lane.under_way > 0 && lane.waiting.len() < SMALL_BUNDLE;
        if let Some(answered) = self.lane(peer, |lane| is_early(lane).then(|| lane.answered.clone().notified_owned())) {
            let _ = tokio::time::timeout(LONGEST_WAIT, answered).await;
            tokio::task::yield_now().await;
        }
    }

    fn note_answer(&self, peer: Peer) {
        let mut lanes = self.lanes.lock().unwrap();
        let Some(lane) = lanes.get_mut(&peer) else { return };
        lane.under_way -= 1;
        lane.answered.notify_waiters();
        if lane.under_way == 0 && lane.waiting.is_empty() {
            lanes.remove(&peer);
        }
    }
}

/// Asks again for the gets whose values did not fit in the answer.
async fn deliver<T: Clone>(connection: Arc<Connection>, mut bundle: Bundle<T>, wrap: fn(Vec<T>) -> Request) {
    while !bundle.is_empty() {
        let request = wrap(bundle.iter().map(|(operation, _)| operation.clone()).collect());
        let replies: Vec<_> = match tokio::time::timeout(
            connection.timing.allow(TIMEOUT, 12),
            connection.call::<Reply>(&request),
        )
        .await
        {
            Ok(Ok(Ok(Answer::Each(replies)))) if (1..=bundle.len()).contains(&replies.len()) => {
                replies.into_iter().map(Ok).collect()
            }
            Ok(Ok(Err(refusal))) => bundle.iter().map(|_| Ok(Err(refusal.clone()))).collect(),
            Ok(Err(error)) => bundle.iter().map(|_| Err(anyhow!("{error}"))).collect(),
            _ => bundle.iter().map(|_| Err(anyhow!("no answer"))).collect(),
        };
        for ((_, caller), reply) in bundle.drain(..replies.len()).zip(replies) {
            let _ = caller.send(reply);
        }
        bundle.retain(|(_, caller)| !caller.is_closed());
    }
}
