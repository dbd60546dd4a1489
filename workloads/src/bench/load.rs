//! The clients of a benchmark, in a closed loop or at a fixed rate.

use crate::{Cluster, Outcome, Request, Seat, Session};
use anyhow::{Result, bail};
use futures_util::stream::{FuturesUnordered, StreamExt, TryStreamExt};
use rand::distr::{Alphanumeric, SampleString, weighted::WeightedIndex};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use reports::Samples;
use serde::{Deserialize, Serialize};
use std::cell::{Cell, RefCell};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use tokio::sync::Semaphore;

/// The same as YCSB's.
const ZIPF_EXPONENT: f64 = 0.99;

/// What else is going on, for the latencies that are kept apart.
#[derive(Clone, Copy, PartialEq)]
pub enum Period {
    Plain,
    Calm,
    Moving,
}

/// What the clients of one process are to do.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct LoadSpec {
    pub keys: u32,
    pub is_zipfian: bool,
    /// Whether all the keys are in the shard that moves.
    pub only_moving: bool,
    pub value_size: usize,
    pub share_of_reads: f64,
    pub rate: f64,
    /// Each process has a stream of random numbers of its own.
    pub stream: u64,
}

pub struct Load {
    spec: LoadSpec,
    pub keys: Vec<String>,
    /// For each key, whether it is in the shard that moves.
    moves: Vec<bool>,
    popularity: Option<WeightedIndex<f64>>,
    pub value: String,
    rng: RefCell<ChaCha8Rng>,
    /// What the clients have done since this was last taken.
    pub samples: RefCell<Samples>,
    pub period: Cell<Period>,
}

/// When each operation is due at a fixed rate.
struct Pacer {
    start: Instant,
    rate: f64,
    taken: Cell<u64>,
    due: Arc<Semaphore>,
}

impl Pacer {
    /// A thread keeps time, because tokio's timers would add up to a millisecond to every latency.
    fn start(rate: f64) -> Pacer {
        let (start, due) = (Instant::now(), Arc::new(Semaphore::new(0)));
        let waiting: Weak<Semaphore> = Arc::downgrade(&due);
        std::thread::spawn(move || {
            let mut released = 0;
            while let Some(due) = waiting.upgrade() {
                let count = (start.elapsed().as_secs_f64() * rate) as usize + 1;
                due.add_permits(count - std::mem::replace(&mut released, count));
                drop(due);
                std::thread::sleep(Duration::from_secs_f64(count as f64 / rate).saturating_sub(start.elapsed()));
            }
        });
        Pacer { start, rate, taken: Cell::new(0), due }
    }

    fn take(&self) -> Instant {
        self.start + Duration::from_secs_f64(self.taken.replace(self.taken.get() + 1) as f64 / self.rate)
    }

    async fn next(&self) -> Instant {
        self.due.acquire().await.expect("it is never closed").forget();
        self.take()
    }
}

impl Load {
    pub fn new(spec: LoadSpec, moves: impl Fn(&str) -> bool) -> Load {
        let keys = (0u64..).map(|number| format!("key{number}")).filter(|key| !spec.only_moving || moves(key));
        let keys: Vec<String> = keys.take(spec.keys as usize).collect();
        let weights = (1..=spec.keys).map(|rank| f64::from(rank).powf(-ZIPF_EXPONENT));
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        let value = Alphanumeric.sample_string(&mut rng, spec.value_size);
        rng.set_stream(spec.stream);
        Load {
            moves: keys.iter().map(|key| moves(key)).collect(),
            keys,
            popularity: spec.is_zipfian.then(|| WeightedIndex::new(weights).expect("the weights are positive")),
            value,
            spec,
            rng: RefCell::new(rng),
            samples: RefCell::default(),
            period: Cell::new(Period::Plain),
        }
    }

    /// Draws a key, and gives its place in `keys`.
    fn choose(&self) -> usize {
        let rng = &mut *self.rng.borrow_mut();
        match &self.popularity {
            Some(popularity) => rng.sample(popularity),
            None => rng.random_range(0..self.keys.len()),
        }
    }

    fn request(&self, key: usize) -> Request {
        let reads = self.rng.borrow_mut().random_bool(self.spec.share_of_reads);
        if reads { Request::new("get", ()) } else { Request::new("put", &*self.value) }.on(&self.keys[key])
    }

    fn record(&self, key: usize, due: Instant, has_worked: bool) {
        let samples = &mut *self.samples.borrow_mut();
        let nanoseconds = due.elapsed().as_nanos() as u64;
        *(if has_worked { &mut samples.ok } else { &mut samples.errors }) += 1;
        samples.latency.0 += nanoseconds;
        match self.period.get() {
            Period::Calm if !self.moves[key] => samples.calm.0 += nanoseconds,
            Period::Moving if !self.moves[key] => samples.moving.0 += nanoseconds,
            _ => {}
        }
    }

    /// `open` holds the time at which the operation under way was due.
    async fn keep_calling(&self, session: &mut dyn Session, pacer: Option<&Pacer>, open: &Cell<Option<Instant>>) {
        loop {
            let due = if let Some(pacer) = pacer { pacer.next().await } else { Instant::now() };
            open.set(Some(due));
            let key = self.choose();
            let request = self.request(key);
            let outcome = session.call(&request).await.outcome;
            // Every key holds the one value, so a system cannot look fast by returning nothing.
            let has_worked = matches!(outcome, Outcome::Ok(value) if request.f == "put" || value == *self.value);
            open.set(None);
            self.record(key, due, has_worked);
            if !has_worked {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        }
    }

    /// Runs until `until` ends. What is under way or overdue then has had no answer, and is kept apart.
    pub async fn run<T>(&self, sessions: &mut [Box<dyn Session>], until: impl Future<Output = T>) -> T {
        if sessions.is_empty() {
            return until.await;
        }
        let pacer = (self.spec.rate > 0.0).then(|| Pacer::start(self.spec.rate));
        let open = vec![Cell::new(None); sessions.len()];
        let clients = sessions.iter_mut().zip(&open);
        let clients: FuturesUnordered<_> =
            clients.map(|(session, open)| self.keep_calling(&mut **session, pacer.as_ref(), open)).collect();
        let outcome = tokio::select! {
            outcome = until => outcome,
            _ = clients.collect::<()>() => unreachable!("clients never end"),
        };

        let samples = &mut *self.samples.borrow_mut();
        let unsent: Vec<Instant> =
            pacer.iter().flat_map(|pacer| (0..pacer.due.available_permits()).map(|_| pacer.take())).collect();
        samples.unsent += unsent.len() as u64;
        for due in open.iter().filter_map(Cell::get).chain(unsent) {
            samples.unanswered.0 += due.elapsed().as_nanos() as u64;
        }
        outcome
    }
}

/// Gives each key the value.
pub async fn store_all(cluster: &dyn Cluster, keys: impl Iterator<Item = String>, value: &str) -> Result<()> {
    let keys = RefCell::new(keys);
    let client = async |number| {
        let mut session = cluster.open(&Seat::new(cluster, number));
        let next = || keys.borrow_mut().next();
        while let Some(key) = next() {
            let request = Request::new("put", value).on(key);
            session.get_ready().await;
            let deadline = Instant::now() + Duration::from_secs(15);
            while let Outcome::Fail(reason) | Outcome::Info(reason) = session.call(&request).await.outcome {
                if Instant::now() > deadline {
                    bail!("cannot store the keys before measuring: {reason}");
                }
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
        Ok(())
    };
    (0..32).map(client).collect::<FuturesUnordered<_>>().try_collect().await
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Answer;
    use crate::bench::Args;
    use clap::{Args as _, FromArgMatches};

    fn load(flags: &str) -> Load {
        let matches =
            Args::augment_args(clap::Command::new("bench")).no_binary_name(true).get_matches_from(flags.split(' '));
        Load::new(Args::from_arg_matches(&matches).unwrap().load_spec(), |_| false)
    }

    /// Answers at once, but for its first request.
    struct Stalls {
        first: Option<Duration>,
        left: std::rc::Rc<Cell<u32>>,
    }

    #[async_trait::async_trait(?Send)]
    impl Session for Stalls {
        async fn call(&mut self, request: &Request) -> Answer {
            if let Some(stall) = self.first.take() {
                tokio::time::sleep(stall).await;
            }
            self.left.set(self.left.get().saturating_sub(1));
            Answer::ok(request.value.clone())
        }
    }

    #[tokio::test]
    async fn at_a_fixed_rate_a_stall_delays_every_operation_that_was_due_during_it() {
        let (load, left) = (load("--mix put --rate 1000"), std::rc::Rc::new(Cell::new(200)));
        let session = Stalls { first: Some(Duration::from_millis(200)), left: left.clone() };
        let all_answered = async {
            while left.get() > 0 {
                tokio::task::yield_now().await;
            }
        };
        load.run(&mut [Box::new(session)], all_answered).await;
        let latency = load.samples.take().latency.0;
        assert!(latency.count_between(100_000_000, u64::MAX / 2) >= 100);
    }

    #[tokio::test]
    async fn an_operation_that_is_cut_off_is_no_answer() {
        let load = load("--mix put");
        let session = Stalls { first: Some(Duration::from_secs(3600)), left: Default::default() };
        load.run(&mut [Box::new(session)], tokio::time::sleep(Duration::from_millis(50))).await;
        let samples = load.samples.take();
        assert_eq!([samples.ok, samples.latency.0.len(), samples.unanswered.0.len()], [0, 0, 1]);
    }

    #[test]
    fn mixes_and_distributions_have_their_shares() {
        let share = |flags, wanted: fn(&Request) -> bool| {
            let load = load(flags);
            (0..20_000).filter(|_| wanted(&load.request(load.choose()))).count() as f64 / 20_000.0
        };
        for (flags, reads) in [("--mix put", 0.0), ("--mix a", 0.5), ("--mix b", 0.95), ("--mix c", 1.0)] {
            assert!((share(flags, |request| request.f == "get") - reads).abs() < 0.02, "{flags}");
        }
        // The sum of 1/n^0.99 up to 10,000 is 10.2.
        let hottest = |request: &Request| request.key.as_deref() == Some("key0");
        assert!((share("--mix a", hottest) - 1.0 / 10.2).abs() < 0.01);
        assert!(share("--mix a --distribution uniform", hottest) < 0.001);
    }
}
