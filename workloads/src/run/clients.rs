//! Turns a generator of requests into a load: paced clients, and final reads.

use super::catching_up::catch_up;
use super::final_reads::FinalReads;
use super::worker::{Worker, Workers};
use crate::api::{Client, Driver, Generator, Run, Seat, Workload};
use anyhow::Result;
use async_trait::async_trait;
use checker::events::{DoubtKind, Outcome, Request};
use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use reports::Settings;
use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;
use tokio::time::{Instant, sleep};

/// Clients that take longer than this to start are worth a word.
const SLOW_START: Duration = Duration::from_secs(3);
const PREPARATION: Duration = Duration::from_secs(30);
/// Timers count in these steps, and fire up to two of them late.
const TICK: Duration = Duration::from_millis(1);
/// A `cas` or a transaction fails now and then in a healthy system. More failures than this mean that it refuses all.
const MOST_FAILURES_IN_A_ROW: u64 = 8;

pub(super) struct Clients {
    pub workers: Rc<Workers>,
    /// Started, and waiting for the load or, after it, for the last healing.
    waiting: RefCell<Vec<(Client, Worker)>>,
    takes_leases: bool,
}

impl Clients {
    pub fn new(generator: Box<dyn Generator>, settings: &Settings, workload: &dyn Workload) -> Clients {
        let workers = Rc::new(Workers::new(generator, settings.concurrency, workload.checker().as_builtin()));
        Clients { workers, waiting: RefCell::default(), takes_leases: workload.takes_leases() }
    }

    async fn prepare(&self, run: &Run<'_>, timeout: Duration) {
        let deadline = Instant::now() + timeout;
        let mut worker = None;
        let mut last = None;
        while Instant::now() < deadline {
            let Some(request) = self.workers.generator.lock().await.preparation(last.as_ref()) else { return };
            let worker = worker.get_or_insert_with(|| self.workers.worker(run, Seat::new(run.cluster, 0)));
            last = if let Outcome::Ok(result) = worker.call(run, &request).await.outcome { Some(result) } else { None };
            sleep(Duration::from_millis(20)).await;
        }
    }

    async fn work(&self, run: &Run<'_>, client: &mut Client, worker: &mut Worker) {
        let settings = &run.site.settings;
        let gap = match settings.rate {
            0.0 => Duration::ZERO,
            rate => Duration::from_secs_f64(settings.concurrency as f64 / rate),
        };
        let mut jitter = ChaCha8Rng::seed_from_u64(client.number as u64);
        let mut due = Instant::now() + gap.mul_f64(jitter.random());
        let (mut is_due, mut failures) = (gap.is_zero(), 0);
        // Even a timer for a time that has passed waits for the next tick.
        while if is_due { !run.stop.is_set() } else { run.stop.until(due).await } {
            tokio::select! {
                biased;
                () = worker.get_ready() => {}
                () = run.stop.wait() => return,
            }
            let mut generator = self.workers.generator.lock().await;
            if run.stop.is_set() {
                return;
            }
            client.fault_events = run.site.recorder.fault_events();
            let request = match generator.next(client).await {
                Ok(request) => request,
                Err(error) => return give_up(run, &error),
            };
            drop(generator);
            let outcome = worker.call(run, &request).await.outcome;
            self.offer_to_pause(run, client, worker, &request, &outcome).await;
            failures = if let Outcome::Fail(_) = outcome { failures + 1 } else { 0 };
            // A system that is down must not fill the history.
            if gap < TICK && (failures > MOST_FAILURES_IN_A_ROW || matches!(outcome, Outcome::Info(_))) {
                sleep(TICK).await;
            }
            // A session that answers at once must not keep the clock and the faults from their turn.
            tokio::task::coop::consume_budget().await;
            client.issued += 1;
            client.last = Some((request, outcome));
            if !gap.is_zero() {
                // A client makes up for a late timer, but does not rush after a longer hold-up.
                let now = Instant::now();
                due = (now - 2 * TICK).max(due + gap.mul_f64(jitter.random_range(0.0..2.0)));
                is_due = due <= now;
            }
        }
    }

    /// Where clients take leases, a pause is aimed at one that has just been granted a lock.
    async fn offer_to_pause(
        &self,
        run: &Run<'_>,
        client: &Client,
        worker: &mut Worker,
        last: &Request,
        outcome: &Outcome,
    ) {
        let Outcome::Ok(result) = outcome else { return };
        if self.takes_leases && last.f != "acquire" {
            return;
        }
        let words = || {
            let lock = last.key.as_deref().unwrap_or("the lock");
            let holding = self.takes_leases.then(|| format!(", which holds {lock} with token {result}"));
            format!("client {}{}", client.number, holding.unwrap_or_default())
        };
        if let Some(resumed) = run.site.client_pauses.take(words) {
            worker.pause(resumed).await;
        }
    }
}

fn give_up(run: &Run, error: &anyhow::Error) {
    run.site.doubt(DoubtKind::Generator, format!("{error:#}"));
    run.stop.now();
}

#[async_trait(?Send)]
impl Driver for Clients {
    async fn start(&self, run: &Run) -> Result<()> {
        let settings = &run.site.settings;
        let began = Instant::now();
        let start = async |number| {
            let client = Client::new(settings.seed, number, settings.concurrency);
            let mut worker =
                self.workers.worker(run, Seat { is_reader: client.is_reader, ..Seat::new(run.cluster, number) });
            worker.get_ready().await;
            (client, worker)
        };
        self.waiting.replace(join_all((0..settings.concurrency).map(start)).await);
        self.workers.starting.take();
        if began.elapsed() > SLOW_START {
            let seconds = began.elapsed().as_secs();
            run.site.remark(format!("the clients took {seconds} s to start, before the clock did"));
        }
        self.prepare(run, PREPARATION).await;
        Ok(())
    }

    async fn load(&self, run: &Run) -> Result<()> {
        // Every session stays until all have stopped, since one that ended sooner would free its locks for the others.
        let mut sessions = self.waiting.take();
        // A set polls only the clients that have something to do.
        let clients: FuturesUnordered<_> =
            sessions.iter_mut().map(|(client, worker)| self.work(run, client, worker)).collect();
        clients.count().await;
        if self.workers.generator.lock().await.keeps_sessions() {
            self.waiting.replace(sessions);
        }
        Ok(())
    }

    async fn recover(&self, run: &Run, timeout: Duration) {
        self.prepare(run, timeout).await;
    }

    async fn finish(&self, run: &Run, timeout: Duration) -> Result<Option<String>> {
        if let Some(problem) = catch_up(run, &self.workers, self.waiting.take(), timeout).await {
            return Ok(Some(problem));
        }
        let requests = self.workers.generator.lock().await.final_reads().await;
        let requests = requests.inspect_err(|error| give_up(run, error)).unwrap_or_default();
        Ok(FinalReads::new(run, &self.workers, requests, timeout).make().await)
    }
}
