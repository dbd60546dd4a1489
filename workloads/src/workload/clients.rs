//! Turns a generator of requests into a workload: paced clients, recorded, and final reads.

use super::Workload;
use crate::recorder::{Outcome, Request};
use crate::run::Run;
use crate::target::Session;
use anyhow::Result;
use futures_util::future::{LocalBoxFuture, join_all};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::Value;
use std::cell::{Cell, RefCell};
use std::time::Duration;
use tokio::time::{Instant, sleep};

/// One client's part in the load.
pub struct Client {
    pub number: usize,
    /// It only reads, and stays with one node for as long as that answers.
    pub is_reader: bool,
    pub rng: ChaCha8Rng,
    pub issued: u64,
    clients: usize,
}

impl Client {
    pub fn new(seed: u64, number: usize, clients: usize) -> Client {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        rng.set_stream(number as u64 + 1);
        Client { number, is_reader: clients >= 4 && number >= clients - (clients / 8).max(1), rng, issued: 0, clients }
    }

    /// A number that no other request has.
    pub fn unique(&self) -> u64 {
        self.issued * self.clients as u64 + self.number as u64 + 1
    }
}

/// Decides what to ask. It does no I/O.
pub trait Generator {
    fn next(&mut self, client: &mut Client) -> Request;

    fn final_reads(&self) -> Vec<Request>;

    /// Hears of each success.
    fn succeeded(&mut self, _request: &Request, _result: &Value) {}

    /// The next step towards a system that can serve, given the last one's result if it succeeded.
    fn preparation(&self, _last: Option<&Value>) -> Option<Request> {
        None
    }
}

pub struct Clients<G> {
    generator: RefCell<G>,
    /// Each client's process number. After an unknown outcome it takes a new one, since the old
    /// operation may be running still.
    processes: Vec<Cell<usize>>,
}

impl<G: Generator + 'static> Clients<G> {
    pub fn boxed(generator: G, clients: usize) -> Box<dyn Workload> {
        Box::new(Clients { generator: RefCell::new(generator), processes: (0..clients).map(Cell::new).collect() })
    }

    async fn call(&self, run: &Run<'_>, client: usize, session: &mut dyn Session, request: &Request) -> Option<Value> {
        let process = &self.processes[client];
        run.site.recorder.invoke(process.get(), request);
        let (outcome, source) = session.call(request).await;
        run.site.recorder.complete(process.get(), request, &outcome, &source);
        match outcome {
            Outcome::Ok(result) => {
                self.generator.borrow_mut().succeeded(request, &result);
                return Some(result);
            }
            Outcome::Info(_) => process.set(process.get() + self.processes.len()),
            Outcome::Fail(_) => {}
        }
        None
    }

    async fn client(&self, run: &Run<'_>, number: usize) {
        let (settings, clients) = (run.settings, self.processes.len());
        let (mut client, mut jitter) =
            (Client::new(settings.seed, number, clients), ChaCha8Rng::seed_from_u64(number as u64));
        let mut session = run.cluster.open(number, client.is_reader);
        let gap =
            if settings.rate > 0.0 { Duration::from_secs_f64(clients as f64 / settings.rate) } else { Duration::ZERO };
        let mut due = Instant::now() + gap.mul_f64(jitter.random());
        while if gap.is_zero() { !run.stop.is_set() } else { run.stop.until(due).await } {
            let request = self.generator.borrow_mut().next(&mut client);
            client.issued += 1;
            if self.call(run, number, &mut *session, &request).await.is_none() && gap.is_zero() {
                sleep(Duration::from_millis(1)).await;
            }
            // A client that was held up does not rush to make up for it.
            due = Instant::now().max(due + gap.mul_f64(jitter.random_range(0.0..2.0)));
        }
    }
}

impl<G: Generator + 'static> Workload for Clients<G> {
    fn prepare<'a>(&'a self, run: &'a Run, deadline: Instant) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let (mut session, mut last) = (None, None);
            loop {
                let next = self.generator.borrow().preparation(last.as_ref());
                let Some(request) = next.filter(|_| Instant::now() < deadline) else { return Ok(()) };
                last =
                    self.call(run, 0, &mut **session.get_or_insert_with(|| run.cluster.open(0, false)), &request).await;
                sleep(Duration::from_millis(20)).await;
            }
        })
    }

    fn load<'a>(&'a self, run: &'a Run) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(async move {
            // A set polls only the clients that have something to do.
            let clients: futures_util::stream::FuturesUnordered<_> =
                (0..self.processes.len()).map(|number| self.client(run, number)).collect();
            futures_util::StreamExt::count(clients).await;
            Ok(())
        })
    }

    fn finish<'a>(&'a self, run: &'a Run, deadline: Instant) -> LocalBoxFuture<'a, Result<Result<(), String>>> {
        Box::pin(async move {
            let (queue, deadline) = (
                RefCell::new(std::collections::VecDeque::from(self.generator.borrow().final_reads())),
                Cell::new(deadline),
            );
            let patience = deadline.get() - Instant::now();
            let reader = async |number| {
                let mut session = run.cluster.open(number, false);
                let next = || queue.borrow_mut().pop_front_if(|_| Instant::now() < deadline.get());
                while let Some(request) = next() {
                    if self.call(run, number, &mut *session, &request).await.is_some() {
                        // A long run has many keys, and only a standstill is a failure.
                        deadline.set(Instant::now() + patience);
                    } else {
                        queue.borrow_mut().push_back(request);
                        sleep(Duration::from_millis(100)).await;
                    }
                }
            };
            join_all((0..self.processes.len()).map(reader)).await;
            let unread = queue.borrow();
            let first = unread
                .front()
                .map(|request| request.key.as_ref().map_or(request.f.clone(), |key| format!("key {key}")));
            Ok(first.map_or(Ok(()), |first| {
                Err(format!("{} final reads, such as that of {first}, had not succeeded", unread.len()))
            }))
        })
    }
}
