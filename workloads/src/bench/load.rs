//! The clients of a benchmark, in a closed loop or at a fixed rate.

use super::args::Args;
use crate::{Cluster, Outcome, Request, Seat, Session};
use anyhow::{Result, bail};
use futures_util::stream::{FuturesUnordered, StreamExt, TryStreamExt};
use hdrhistogram::Histogram;
use rand::distr::{Alphanumeric, SampleString, weighted::WeightedIndex};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use reports::Measurement;
use std::cell::{Cell, RefCell};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use tokio::sync::Semaphore;

/// YCSB's.
const ZIPF_EXPONENT: f64 = 0.99;

/// What else is going on, for the latencies that are kept apart.
#[derive(Clone, Copy, PartialEq)]
pub enum Period {
    Plain,
    Calm,
    Moving,
}

struct Tally {
    latency: Histogram<u64>,
    sums: Measurement,
}

pub struct Load {
    keys: Vec<String>,
    popularity: Option<WeightedIndex<f64>>,
    value: String,
    share_of_reads: f64,
    rate: f64,
    rng: RefCell<ChaCha8Rng>,
    tally: RefCell<Tally>,
    pub period: Cell<Period>,
}

/// When each operation is due at a fixed rate.
struct Schedule {
    start: Instant,
    rate: f64,
    taken: Cell<u64>,
    due: Arc<Semaphore>,
}

impl Schedule {
    /// A thread keeps time, because tokio's timers would add up to a millisecond to every latency.
    fn start(rate: f64) -> Schedule {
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
        Schedule { start, rate, taken: Cell::new(0), due }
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
    pub fn new(args: &Args, may_use: impl Fn(&str) -> bool) -> Load {
        let keys = (0..).map(|number| format!("key{number}")).filter(|key| may_use(key));
        let weights = (1..=args.keys).map(|rank| f64::from(rank).powf(-ZIPF_EXPONENT));
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        Load {
            keys: keys.take(args.keys as usize).collect(),
            popularity: args.is_zipfian().then(|| WeightedIndex::new(weights).expect("the weights are positive")),
            value: Alphanumeric.sample_string(&mut rng, args.value_size.as_u64() as usize),
            share_of_reads: args.share_of_reads(),
            rate: args.rate,
            rng: RefCell::new(rng),
            tally: RefCell::new(Tally { latency: Measurement::histogram(), sums: Measurement::new("", 0) }),
            period: Cell::new(Period::Plain),
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = String> {
        self.keys.iter().cloned()
    }

    pub fn value(&self) -> &str {
        &self.value
    }

    fn request(&self) -> Request {
        let rng = &mut *self.rng.borrow_mut();
        let rank = match &self.popularity {
            Some(popularity) => rng.sample(popularity),
            None => rng.random_range(0..self.keys.len()),
        };
        let key = &self.keys[rank];
        if rng.random_bool(self.share_of_reads) {
            Request::new("get", ()).on(key)
        } else {
            Request::new("put", &*self.value).on(key)
        }
    }

    fn record(&self, due: Instant) {
        let (Tally { latency, sums }, nanoseconds) = (&mut *self.tally.borrow_mut(), due.elapsed().as_nanos() as u64);
        *latency += nanoseconds;
        match self.period.get() {
            Period::Plain => {}
            Period::Calm => sums.calm += nanoseconds,
            Period::Moving => sums.moving += nanoseconds,
        }
    }

    /// Runs until `until` ends. What is under way or overdue then counts with the time that it has
    /// waited, so that a stall at the end shows too.
    pub async fn run<T>(&self, sessions: &mut [Box<dyn Session>], until: impl Future<Output = T>) -> T {
        let schedule = (self.rate > 0.0).then(|| Schedule::start(self.rate));
        let open = vec![Cell::new(None); sessions.len()];
        let client = async |(session, open): (&mut Box<dyn Session>, &Cell<Option<Instant>>)| {
            loop {
                let due = if let Some(schedule) = &schedule { schedule.next().await } else { Instant::now() };
                open.set(Some(due));
                // Every key holds the one value, so a system cannot look fast by returning nothing.
                let request = self.request();
                let outcome = session.call(&request).await.outcome;
                let worked = matches!(outcome, Outcome::Ok(value) if request.f == "put" || value == *self.value);
                open.set(None);
                self.record(due);
                if worked {
                    self.tally.borrow_mut().sums.ok += 1;
                } else {
                    self.tally.borrow_mut().sums.errors += 1;
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
            }
        };
        let clients: FuturesUnordered<_> = sessions.iter_mut().zip(&open).map(client).collect();
        let outcome = tokio::select! {
            outcome = until => outcome,
            _ = clients.collect::<()>() => unreachable!("clients never end"),
        };

        open.iter().filter_map(Cell::get).for_each(|due| self.record(due));
        if let Some(schedule) = schedule {
            for _ in 0..schedule.due.available_permits() {
                self.record(schedule.take());
                self.tally.borrow_mut().sums.unsent += 1;
            }
        }
        outcome
    }

    /// Moves the counts so far into `measured`, and returns the latencies.
    pub fn collect(&self, measured: &mut Measurement) -> Histogram<u64> {
        let Tally { latency, sums } =
            self.tally.replace(Tally { latency: Measurement::histogram(), sums: Measurement::new("", 0) });
        measured.ok += sums.ok;
        measured.errors += sums.errors;
        measured.unsent += sums.unsent;
        measured.calm += sums.calm;
        measured.moving += sums.moving;
        latency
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
    use clap::{Args as _, FromArgMatches};

    fn load(flags: &str) -> Load {
        let matches =
            Args::augment_args(clap::Command::new("bench")).no_binary_name(true).get_matches_from(flags.split(' '));
        Load::new(&Args::from_arg_matches(&matches).unwrap(), |_| true)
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
        let latency = load.collect(&mut Measurement::new("", 0));
        assert!(latency.count_between(100_000_000, u64::MAX / 2) >= 100);
    }

    #[test]
    fn mixes_and_distributions_have_their_shares() {
        let share = |flags, wanted: fn(&Request) -> bool| {
            let load = load(flags);
            (0..20_000).filter(|_| wanted(&load.request())).count() as f64 / 20_000.0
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
