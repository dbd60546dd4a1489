//! The floor under what a run must get done. Faults that hit a system which serves nothing test nothing.

use reports::{Scope, Settings};
use std::collections::BTreeMap;

/// The floor is the least of these three, in successes a second.
const SHARE_OF_RATE: f64 = 0.02;
const PER_CLIENT: f64 = 3.0;
const AMPLE: f64 = 25.0;
/// The share of the seconds in which something must succeed, so that one burst is not enough.
const SHARE_OF_SECONDS: f64 = 0.2;
/// A kind of operation that was tried this often must succeed.
const FAIR_CHANCE: u64 = 30;

#[derive(Clone, Copy, Default)]
pub(super) struct Attempts {
    pub tried: u64,
    pub succeeded: u64,
}

/// What was served during one stretch of time.
pub(super) struct Service {
    pub start: u64,
    /// Service is counted in slots of a second, or longer at a rate so low that most seconds have no request.
    slot: u64,
    served_slots: u64,
    last_served_slot: Option<u64>,
    by_function: BTreeMap<String, Attempts>,
}

impl Service {
    pub fn new(start: u64, settings: &Settings) -> Service {
        let seconds = if settings.rate > 0.0 { (4.0 / settings.rate).max(1.0) } else { 1.0 };
        Service {
            start,
            slot: (seconds * 1e9) as u64,
            served_slots: 0,
            last_served_slot: None,
            by_function: BTreeMap::new(),
        }
    }

    pub fn take(&mut self, time: u64, f: &str, succeeded: bool) {
        let attempts = self.by_function.entry(f.into()).or_default();
        attempts.tried += 1;
        attempts.succeeded += u64::from(succeeded);
        let slot = Some(time.saturating_sub(self.start) / self.slot);
        if succeeded && slot != self.last_served_slot {
            self.served_slots += 1;
            self.last_served_slot = slot;
        }
    }

    pub fn seconds_until(&self, end: u64) -> f64 {
        end.saturating_sub(self.start) as f64 / 1e9
    }

    /// How the service falls short of the floor, if it does. None is due for the `delay`, in seconds, for which the
    /// plan waited for the system to fail over or to recover.
    pub fn shortfall(&self, end: u64, delay: f64, settings: &Settings, scope: &Scope) -> Option<String> {
        let end = end.saturating_sub((delay * 1e9) as u64);
        let succeeded: u64 = self.by_function.values().map(|attempts| attempts.succeeded).sum();
        let seconds = self.seconds_until(end);
        let of_rate = if settings.rate > 0.0 { SHARE_OF_RATE * settings.rate } else { AMPLE };
        let needed = (of_rate.min(PER_CLIENT * settings.concurrency as f64).min(AMPLE) * seconds) as u64;
        if scope.paced && succeeded < needed {
            return Some(format!("{succeeded} operations succeeded, and at least {needed} must"));
        }
        let slots = end.saturating_sub(self.start) / self.slot;
        if (self.served_slots as f64) < SHARE_OF_SECONDS * slots as f64 {
            let silent = 100 - 100 * self.served_slots / slots;
            return Some(format!("nothing succeeded for {silent}% of the time"));
        }
        let is_required = |f: &String| scope.functions.is_empty() || scope.functions.contains(f);
        let is_starved = |attempts: &Attempts| attempts.tried >= FAIR_CHANCE && attempts.succeeded == 0;
        let (f, attempts) = self.by_function.iter().find(|(f, attempts)| is_required(f) && is_starved(attempts))?;
        Some(format!("none of {} attempts at {f} succeeded", attempts.tried))
    }
}
