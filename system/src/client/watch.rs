//! Watches on a key.

use super::Client;
use crate::group::Watched;
use crate::protocol::{Answer, Request};
use crate::router::{Destination, Error};
use crate::{Event, limits};
use std::collections::VecDeque;

/// The changes to one key, each once and in order, through leader changes, restarts and shard moves.
///
/// Its whole state is a revision, so nothing is lost if a call fails or is dropped: call it again.
///
/// ```no_run
/// # async fn example(client: system::Client) -> Result<(), system::WatchError> {
/// let mut watch = client.watch("greeting").await?;
/// loop {
///     let event = watch.next().await?;
///     println!("{}: {:?}", event.revision, event.value);
/// }
/// # }
/// ```
pub struct Watch {
    pub(super) client: Client,
    key: String,
    /// Every event up to this revision has been fetched.
    fetched: u64,
    pending: VecDeque<Event>,
}

/// Why a watch gave no event.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WatchError {
    /// The watch has fallen further behind than its shard keeps events. To start afresh, open a new watch and then
    /// read the key.
    #[error("the events up to revision {revision} have been compacted")]
    Compacted {
        /// A watch can start after this revision, until more is compacted.
        revision: u64,
    },
    /// The store refused, or did not answer in time.
    #[error(transparent)]
    Store(#[from] Error),
}

impl Client {
    /// Watches `key` from now on. The watch has a session of its own, with this one's timeout.
    pub async fn watch(&self, key: &str) -> Result<Watch, Error> {
        let mut watch = self.watch_after(key, 0);
        let Watched::Events { upto, .. } = watch.ask(None).await? else { return Err(Error::mismatch()) };
        Ok(Watch { fetched: upto, ..watch })
    }

    /// Watches `key` for the events after `revision`, such as an earlier watch's [`Watch::revision`]. Nothing is sent yet.
    pub fn watch_after(&self, key: &str, revision: u64) -> Watch {
        Watch { client: self.fork(), key: key.into(), fetched: revision, pending: VecDeque::new() }
    }
}

impl Watch {
    /// The key that it watches.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// The revision up to which it has given out every event. It also rises while only other keys change.
    pub fn revision(&self) -> u64 {
        self.pending.front().map_or(self.fetched, |next| next.revision - 1)
    }

    /// Waits for the next event, for as long as the store answers within the timeout.
    pub async fn next(&mut self) -> Result<Event, WatchError> {
        loop {
            if let Some(event) = self.pending.pop_front() {
                return Ok(event);
            }
            self.pending = self.poll().await?.into();
        }
    }

    /// The next events, or none if there were none for about a quarter of a second.
    pub async fn poll(&mut self) -> Result<Vec<Event>, WatchError> {
        if !self.pending.is_empty() {
            return Ok(self.pending.drain(..).collect());
        }
        match self.ask(Some(self.fetched)).await? {
            Watched::Events { events, upto } => {
                self.fetched = self.fetched.max(upto);
                Ok(events)
            }
            Watched::Compacted(revision) => Err(WatchError::Compacted { revision }),
        }
    }

    async fn ask(&mut self, after: Option<u64>) -> Result<Watched, Error> {
        limits::check(&self.key, []).map_err(Error::Refused)?;
        let request = Request::Watch { key: self.key.as_str().into(), after };
        match self.client.read(Destination::Owner(&self.key), &request).await? {
            Answer::Watched(watched) => Ok(watched),
            _ => Err(Error::mismatch()),
        }
    }
}
