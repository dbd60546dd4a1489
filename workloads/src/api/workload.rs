//! What the clients do, and how it is judged.

use super::cluster::Cluster;
use super::session::{Answer, Session};
use super::site::Site;
use anyhow::Result;
use async_trait::async_trait;
use checker::Checker;
use checker::events::{Outcome, Request};
use nemesis::Stop;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use reports::Settings;
use serde_json::Value;
use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

/// What the clients do, and how it is judged.
pub trait Workload: Send + Sync {
    /// What `--workload` calls it.
    fn name(&self) -> &str;

    /// The load of one run.
    fn load(&self, setup: &Setup) -> Result<Load>;

    /// What judges the history.
    fn checker(&self) -> Box<dyn Checker>;

    /// A run in which one of these never succeeded proved nothing. By default that holds for every
    /// kind of operation that was tried.
    fn functions(&self) -> Vec<String> {
        Vec::new()
    }

    /// What `check --model` calls its checker, if it has a name there.
    fn model(&self) -> Option<String> {
        None
    }

    /// Whether a partition tests anything only if the nodes talk to each other. For unique ids it is the very
    /// point that they need not.
    fn nodes_must_talk(&self) -> bool {
        self.checker().as_builtin() != Some(checker::Builtin::UniqueIds)
    }

    /// Whether its clients `acquire` locks with leases, so that `pause` should stop a holder.
    fn takes_leases(&self) -> bool {
        self.checker().as_builtin() == Some(checker::Builtin::Lock)
    }

    /// Whether it moves shards itself, so that the nemesis must not.
    fn reconfigures(&self) -> bool {
        false
    }
}

/// What a workload is told of a run.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Setup {
    /// What was asked for.
    pub settings: Settings,
    /// The operations that the target's client knows, if it says.
    pub operations: Option<Vec<String>>,
    /// How the target spreads its keys over shards, if it has any.
    pub sharding: Option<Sharding>,
    /// The value of each of the target's knobs.
    pub knobs: BTreeMap<String, u64>,
    /// What the target's locks are like.
    pub locks: Locks,
}

impl Setup {
    /// A knob's value, or 0 if the target has no such knob.
    pub fn knob(&self, name: &str) -> u64 {
        self.knobs.get(name).copied().unwrap_or(0)
    }

    /// Whether the target's client knows this operation.
    pub fn supports(&self, f: &str) -> bool {
        self.operations.as_ref().is_none_or(|known| known.iter().any(|known| known == f))
    }
}

/// What a target's locks are like.
#[derive(Clone, Copy, Debug, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Locks {
    /// The lease that an `acquire` asks for, which a paused holder must outlast. The default is 2 seconds.
    #[serde(with = "humantime_serde")]
    pub lease: Duration,
    /// Whether it promises that two clients never hold one at once, however long a holder is paused.
    pub exclusive: bool,
}

impl Default for Locks {
    fn default() -> Locks {
        Locks { lease: Duration::from_secs(2), exclusive: false }
    }
}

/// How a target spreads its keys over shards.
#[derive(Clone, Copy)]
pub struct Sharding {
    /// The number of shards.
    pub shards: u32,
    /// A key's shard, given the number of shards.
    pub hash: fn(&str, u32) -> u32,
}

impl Sharding {
    /// The shard that holds this key.
    pub fn shard_of(&self, key: &str) -> u32 {
        (self.hash)(key, self.shards)
    }
}

/// Where one run's requests come from.
#[non_exhaustive]
pub enum Load {
    /// The harness runs `--concurrency` clients at `--rate`, and asks this what they are to do.
    Clients(Box<dyn Generator>),
    /// The workload does everything itself.
    Driven(Box<dyn Driver>),
}

impl Load {
    /// Clients whose next request a function gives.
    pub fn from_fn(next: impl FnMut(&mut Client) -> Request + 'static) -> Load {
        Load::with_final_reads(Vec::new(), next)
    }

    /// Clients whose next request a function gives, and these [final reads](Generator::final_reads).
    pub fn with_final_reads(final_reads: Vec<Request>, next: impl FnMut(&mut Client) -> Request + 'static) -> Load {
        Load::Clients(Box::new(FromFn { next, final_reads }))
    }
}

struct FromFn<F> {
    next: F,
    final_reads: Vec<Request>,
}

#[async_trait(?Send)]
impl<F: FnMut(&mut Client) -> Request> Generator for FromFn<F> {
    async fn next(&mut self, client: &mut Client) -> Result<Request> {
        Ok((self.next)(client))
    }

    async fn final_reads(&mut self) -> Result<Vec<Request>> {
        Ok(self.final_reads.clone())
    }
}

/// Decides what the clients ask. An error from it ends the load, and makes the run unknown.
#[async_trait(?Send)]
pub trait Generator {
    /// One client's next request.
    async fn next(&mut self, client: &mut Client) -> Result<Request>;

    /// What to ask when every fault has been healed. Each is put to every node, until it succeeds.
    async fn final_reads(&mut self) -> Result<Vec<Request>> {
        Ok(Vec::new())
    }

    /// Whether the clients' sessions stay open after the load, for [`Generator::catch_up`].
    fn keeps_sessions(&self) -> bool {
        false
    }

    /// What a client still has to ask in its own session when every fault has been healed, as a watcher that is behind
    /// does. It is called before the final reads, until it gives nothing, or the request's value has stayed the same
    /// for the time to recover.
    fn catch_up(&mut self, _client: &mut Client) -> Option<Request> {
        None
    }

    /// Lets a final read go on for several calls on one session, as when a consumer polls to the end of a log. Given the
    /// results so far, it gives the next request. A read whose last result keeps repeating is ended in time.
    fn follow_up(&self, _read: &Request, _results: &[Value]) -> Option<Request> {
        None
    }

    /// Hears of each success, and gives the result to record, or what is wrong with its shape.
    /// A wrong shape is the client's mistake, and a wrong value is for the checker to find.
    fn accept(&mut self, _request: &Request, result: Value) -> Result<Value, String> {
        Ok(result)
    }

    /// The next step towards a system that can serve, given the last one's result if it succeeded.
    /// These come before the load, and again after the last healing.
    fn preparation(&self, _last: Option<&Value>) -> Option<Request> {
        None
    }
}

/// One client's part in the load.
pub struct Client {
    /// From 0.
    pub number: usize,
    /// It should only read. It is out of the faults' reach, so it sees what a deposed leader says.
    pub is_reader: bool,
    /// How many requests it has made.
    pub issued: u64,
    /// Its last request, and how that ended.
    pub last: Option<(Request, Outcome)>,
    /// How many times a fault had begun, gone on or ended when it came for its present request.
    pub(crate) fault_events: u64,
    clients: usize,
    rng: ChaCha8Rng,
}

impl Client {
    pub(crate) fn new(seed: u64, number: usize, clients: usize) -> Client {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        rng.set_stream(number as u64 + 1);
        let readers = if clients >= 4 { (clients / 8).max(1) } else { 0 };
        Client { number, is_reader: number >= clients - readers, issued: 0, last: None, fault_events: 0, clients, rng }
    }

    /// A positive number that no other request has.
    pub fn unique(&self) -> u64 {
        self.issued * self.clients as u64 + self.number as u64 + 1
    }

    /// A number in the range, which the seed decides.
    pub fn draw(&mut self, range: Range<u64>) -> u64 {
        self.rng.random_range(range)
    }

    /// True with this probability.
    pub fn chance(&mut self, probability: f64) -> bool {
        self.rng.random_bool(probability)
    }
}

/// A load that is not a set of paced clients, such as MapReduce's jobs.
#[async_trait(?Send)]
pub trait Driver {
    /// Gets ready, before the clock and the faults start.
    async fn start(&self, run: &Run) -> Result<()>;

    /// Works until `run.stop`.
    async fn load(&self, run: &Run) -> Result<()>;

    /// Makes the final reads, and says what made no progress for longer than `timeout`, if anything did.
    async fn finish(&self, run: &Run, timeout: Duration) -> Result<Option<String>>;

    /// Gets the system ready to serve again, after the last healing.
    async fn recover(&self, _run: &Run, _patience: Duration) {}
}

/// What a [`Driver`] works with.
#[non_exhaustive]
pub struct Run<'a> {
    /// The settings, the processes and the history.
    pub site: &'a Site,
    /// The system under test.
    pub cluster: &'a dyn Cluster,
    /// Ends the load and the faults.
    pub stop: &'a Stop,
}

impl Run<'_> {
    /// Records that a request is about to be sent.
    pub fn invoke(&self, process: usize, request: &Request) {
        self.site.recorder.invoke(process, request);
    }

    /// Records its answer. After an unknown outcome the process number must not be used again.
    pub fn complete(&self, process: usize, request: &Request, answer: Answer) {
        self.site.recorder.complete(process, request, answer.outcome, answer.source);
    }

    /// Makes a call, and records it.
    pub async fn call(&self, process: usize, session: &mut dyn Session, request: &Request) -> Outcome {
        self.invoke(process, request);
        let answer = session.call(request).await;
        let outcome = answer.outcome.clone();
        self.complete(process, request, answer);
        outcome
    }
}
