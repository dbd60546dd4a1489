//! A session, and its operations on keys.

use super::pins::Pins;
use crate::controller::Directory;
use crate::duplicates::{Receipt, WriteId};
use crate::group::{KeyWrite, Write, WriteResult};
use crate::instruments::Bug;
use crate::protocol::{Answer, Reply, Request};
use crate::router::{Attempts, Destination, Error, Router};
use crate::rpc::{Credentials, Endpoint};
use crate::{Member, ShardId, cluster::ClusterFile, limits, process};
use bytes::Bytes;
use foldhash::HashMap;
use std::net::UdpSocket;
use std::path::Path;
use std::time::Duration;
use tokio::time::Instant;

/// A session with a cluster. It finds leaders, follows shards as they move, and retries until its
/// timeout. Every operation is linearizable, and a retried write is applied at most once.
///
/// A session does one thing at a time; [`Client::fork`] makes another for concurrent work.
/// Dropping a write's future leaves its outcome unknown, and the session usable.
pub struct Client {
    pub(super) router: Router,
    shards: usize,
    id: u64,
    sequence: u64,
    /// The highest count seen from each shard's duplicate table, and under `None` the controller's.
    counts: HashMap<Option<ShardId>, u64>,
    pub(super) timeout: Duration,
    pub(super) attempts: Attempts,
    bug: Option<Bug>,
    pub(super) last_write: Option<KeyWrite>,
    pub(super) pins: Option<Pins>,
}

impl Client {
    /// Opens a session from a cluster's folder, of which it needs `cluster.toml`, `ca.pem`,
    /// `client.pem` and `client.key`. Nothing is sent yet. Call it within a tokio runtime.
    pub fn open(folder: impl AsRef<Path>) -> Result<Client, Error> {
        let open = || {
            let needs_ipv6 = ClusterFile::load(folder.as_ref())?.nodes.iter().any(|node| node.address.is_ipv6());
            Self::open_on(folder.as_ref(), process::any_socket(needs_ipv6)?, None)
        };
        open().map_err(|error| Error::Refused(format!("{error:#}")))
    }

    /// As [`Client::open`], for a test that chooses the socket to send from and may plant a bug.
    pub fn open_on(folder: &Path, socket: UdpSocket, bug: Option<Bug>) -> anyhow::Result<Client> {
        let cluster = ClusterFile::load(folder)?;
        let endpoint = Endpoint::client(socket, &Credentials::load(folder, "client")?, cluster.timing)?;
        Ok(Self::on_endpoint(&cluster, endpoint, bug))
    }

    pub(crate) fn on_endpoint(cluster: &ClusterFile, endpoint: Endpoint, bug: Option<Bug>) -> Client {
        let router = Router::new(endpoint, Directory::seeded(&cluster.nodes));
        Self::session(router, cluster.shards, cluster.timing.allow(Duration::from_secs(5), 40), bug)
    }

    fn session(router: Router, shards: usize, timeout: Duration, bug: Option<Bug>) -> Client {
        Client {
            router,
            shards,
            id: rand::random(),
            sequence: 0,
            counts: HashMap::default(),
            timeout,
            attempts: Attempts::default(),
            bug,
            last_write: None,
            pins: None,
        }
    }

    /// Another session, which shares this one's connections and routes.
    pub fn fork(&self) -> Client {
        let fresh = Self::session(self.router.clone(), self.shards, self.timeout, self.bug);
        Client { counts: self.counts.clone(), ..fresh }
    }

    /// Sets how long each operation keeps trying. The default is 5 seconds, and more in a cluster that was made for slow links.
    pub fn with_timeout(mut self, timeout: Duration) -> Client {
        self.timeout = timeout;
        self
    }

    /// The value of `key`, if it has one.
    pub async fn get(&mut self, key: &str) -> Result<Option<Bytes>, Error> {
        limits::check(key, []).map_err(Error::Refused)?;
        match self.read(Destination::Owner(key), &Request::Get(key.into())).await? {
            Answer::Value(value) => Ok(value),
            _ => Err(Error::mismatch()),
        }
    }

    /// Sets `key` to `value`.
    pub async fn put(&mut self, key: &str, value: impl Into<Bytes>) -> Result<(), Error> {
        self.write(key, Write::Put(value.into())).await.map(drop)
    }

    /// As [`Client::put`], and returns the revision with which a [`Watch`](crate::Watch) delivers the change.
    pub async fn put_with_revision(&mut self, key: &str, value: impl Into<Bytes>) -> Result<u64, Error> {
        self.put(key, value).await?;
        if !self.attempts.repeat {
            return Ok(self.counts[&Some(ShardId::of(key, self.shards))]);
        }
        // An answer from the duplicate table has the shard's present count, and not the write's own.
        let request = Request::RevisionOf(key.into(), WriteId { client: self.id, sequence: self.sequence, seen: 0 });
        let attempts = self.attempts.clone();
        let answer = self.read(Destination::Owner(key), &request).await;
        self.attempts = attempts;
        match answer {
            Ok(Answer::Revision(Some(revision))) => Ok(revision),
            _ => Err(Error::Unknown("the value was put, but its revision could not be learned".into())),
        }
    }

    /// Adds `suffix` to the end of the value of `key`. A missing key counts as empty.
    pub async fn append(&mut self, key: &str, suffix: impl Into<Bytes>) -> Result<(), Error> {
        self.write(key, Write::Append(suffix.into())).await.map(drop)
    }

    /// Sets `key` to `new` if its value is `expected`, where `None` means missing. Returns whether it did.
    pub async fn cas(&mut self, key: &str, expected: Option<Bytes>, new: impl Into<Bytes>) -> Result<bool, Error> {
        self.write(key, Write::Cas { expected, new: new.into() }).await
    }

    /// Removes `key`. Returns whether it had a value.
    pub async fn delete(&mut self, key: &str) -> Result<bool, Error> {
        self.write(key, Write::Delete).await
    }

    async fn write(&mut self, key: &str, write: Write) -> Result<bool, Error> {
        limits::check(key, write.values()).map_err(Error::Refused)?;
        let request = |id| Request::Write(KeyWrite { id, key: key.into(), change: write.clone() });
        let receipt = |answer| if let Answer::Wrote(receipt) = answer { Some(receipt) } else { None };
        match self.once(Destination::Owner(key), request, receipt).await? {
            WriteResult::Changed => Ok(true),
            WriteResult::Unchanged => Ok(false),
            WriteResult::TooLarge => {
                Err(Error::Refused(format!("the value would be over the limit of {} bytes", limits::VALUE_BYTES)))
            }
        }
    }

    pub(super) fn begin(&mut self) -> Instant {
        self.attempts = Attempts::default();
        Instant::now() + self.timeout.min(Duration::from_secs(u32::MAX.into()))
    }

    /// For requests that change nothing, whose outcome is therefore never unknown.
    pub(super) async fn read(&mut self, to: Destination<'_>, request: &Request) -> Result<Answer, Error> {
        let pinned = self.pins.as_mut().map(|pins| pins.candidates(&self.router, to));
        for node in pinned.into_iter().flatten().flatten() {
            if let Ok(answer) = Box::pin(self.ask(node, request, self.timeout)).await {
                self.attempts = Attempts { node: Some(node), ..Attempts::default() };
                return Ok(self.pin(answer));
            }
        }
        let deadline = self.begin();
        self.router.call(to, request, deadline, &mut self.attempts).await.map(|answer| self.pin(answer))
    }

    /// Has a pinned reader stay with the node that gave this answer.
    fn pin(&mut self, answer: Answer) -> Answer {
        if let (Some(pins), Some(node)) = (&mut self.pins, self.attempts.node) {
            pins.nodes.insert(node.id.group, node);
        }
        answer
    }

    /// One attempt at one node.
    pub(super) async fn ask(&self, node: Member, request: &Request, timeout: Duration) -> Result<Answer, Error> {
        let reply = self.router.endpoint().call::<Reply>(node.into(), request, timeout).await;
        let not_done = |reason: String| Error::NotDone(format!("{}: {reason}", node.id));
        reply.map_err(|error| not_done(error.to_string()))?.map_err(|refusal| not_done(refusal.to_string()))
    }

    /// Sends a change under one id, however many attempts that takes.
    pub(super) async fn once<T>(
        &mut self,
        to: Destination<'_>,
        request: impl Fn(WriteId) -> Request,
        receipt: impl Fn(Answer) -> Option<Receipt<T>>,
    ) -> Result<T, Error> {
        let deadline = self.begin();
        let table = if let Destination::Owner(key) = to { Some(ShardId::of(key, self.shards)) } else { None };
        self.sequence += 1;
        loop {
            let seen = self.counts.get(&table).copied().unwrap_or(0);
            let request = request(WriteId { client: self.id, sequence: self.sequence, seen });
            let answer = self.router.call(to, &request, deadline, &mut self.attempts).await;
            if let Request::Write(write) = request {
                self.last_write = Some(write);
            }
            match receipt(answer.map_err(|error| self.classify(error))?).ok_or_else(Error::mismatch)? {
                Receipt::Done { result, count, repeat } => {
                    self.counts.insert(table, count);
                    self.attempts.repeat = repeat;
                    return Ok(result);
                }
                Receipt::Forgotten { count } => {
                    self.counts.insert(table, count);
                    // With a new stamp the table would take the write for a first attempt.
                    if self.attempts.unknown {
                        let reason = "the store no longer remembers whether it applied this write";
                        return Err(Error::Unknown(reason.into()));
                    }
                    self.attempts.groups.pop();
                }
                Receipt::Superseded => return Err(Error::Unknown("another client has this session's id".into())),
            }
        }
    }

    /// One attempt with an unknown outcome makes every later failure unknown too.
    pub(super) fn classify(&self, error: Error) -> Error {
        let unknown = self.attempts.unknown && self.bug != Some(Bug::TimeoutAsFailure);
        if unknown { Error::Unknown(error.reason()) } else { error }
    }
}
