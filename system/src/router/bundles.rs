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
use tokio::sync::oneshot;

/// Keeps a full bundle well within a frame.
const SMALL_VALUE_BYTES: usize = 4096;
/// Every caller has given up by then.
const TIMEOUT: Duration = Duration::from_secs(2);

/// Gets and writes are kept apart, so that no get waits for a disk.
#[derive(Default)]
pub(super) struct Bundles {
    gets: Outbox<Key>,
    writes: Outbox<(Ticket, Key, Write)>,
}

impl Bundles {
    /// As [`Connection::call`].
    pub async fn call(&self, peer: Peer, connection: Arc<Connection>, request: &Request) -> Result<Reply> {
        let reply = match request {
            Request::Get(key) => self.gets.post(peer, connection, key.clone(), Request::Gets),
            Request::Write(ticket, key, write) if write.values().all(|value| value.len() <= SMALL_VALUE_BYTES) => {
                self.writes.post(peer, connection, (*ticket, key.clone(), write.clone()), Request::Writes)
            }
            _ => return Box::pin(connection.call(request)).await,
        };
        reply.await?
    }
}

type Caller = oneshot::Sender<Result<Reply>>;
type Bundle<T> = Vec<(T, Caller)>;

/// What is about to leave for each node.
struct Outbox<T>(Arc<Mutex<HashMap<Peer, Bundle<T>>>>);

impl<T> Default for Outbox<T> {
    fn default() -> Self {
        Outbox(Arc::default())
    }
}

impl<T: Clone + Send + Sync + 'static> Outbox<T> {
    fn post(
        &self,
        peer: Peer,
        connection: Arc<Connection>,
        operation: T,
        wrap: fn(Vec<T>) -> Request,
    ) -> oneshot::Receiver<Result<Reply>> {
        let (caller, reply) = oneshot::channel();
        let mut outbox = self.0.lock().unwrap();
        let waiting = outbox.entry(peer).or_default();
        waiting.push((operation, caller));
        if waiting.len() == 1 {
            let outbox = self.0.clone();
            tokio::spawn(async move {
                // The other sessions that are ready to run join in.
                tokio::task::yield_now().await;
                let mut waiting = outbox.lock().unwrap().remove(&peer).unwrap_or_default();
                while waiting.len() > limits::BUNDLE_OPERATIONS {
                    let full = waiting.drain(..limits::BUNDLE_OPERATIONS).collect();
                    tokio::spawn(deliver(connection.clone(), full, wrap));
                }
                deliver(connection, waiting, wrap).await;
            });
        }
        reply
    }
}

/// Asks again for the gets whose values did not fit in the answer.
async fn deliver<T: Clone>(connection: Arc<Connection>, mut bundle: Bundle<T>, wrap: fn(Vec<T>) -> Request) {
    while !bundle.is_empty() {
        let request = wrap(bundle.iter().map(|(operation, _)| operation.clone()).collect());
        let replies: Vec<_> = match tokio::time::timeout(TIMEOUT, connection.call::<Reply>(&request)).await {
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
