//! A test that may still fail, and the ways to make it smaller.

use itertools::Itertools;
use nemesis::ScheduledStep;
use std::collections::BTreeMap;

/// The load runs this long before the first step, so that there is something to lose.
const LEAD: f64 = 1.0;
/// The load goes on for this long after the last healing, so that the harm can show.
const TAIL: f64 = 1.5;
/// How long the load of a test without steps lasts.
const BARE: f64 = 3.0;
const SHORTEST_STEP: f64 = 0.3;

/// What differs between the tests that one shrinking tries. Times are in seconds.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Candidate {
    pub steps: Vec<ScheduledStep>,
    pub time_limit: f64,
    pub clients: usize,
    /// The knobs that are small faults in themselves.
    pub fault_knobs: BTreeMap<String, u64>,
    /// The time that the target needs between one fault and the next.
    pub rest: f64,
    pub seed: u64,
}

fn rounded(seconds: f64) -> f64 {
    (seconds * 1e3).round() / 1e3
}

fn rounded_up(seconds: f64) -> f64 {
    (seconds * 10.0 - 1e-6).ceil() / 10.0
}

impl Candidate {
    /// The same test with only the steps that are wanted, each at its old time.
    pub fn keeping(&self, is_wanted: impl Fn(usize, &ScheduledStep) -> bool) -> Candidate {
        let wanted = self.steps.iter().enumerate().filter(|&(place, step)| is_wanted(place, step));
        Candidate { steps: wanted.map(|(_, step)| step.clone()).collect(), ..self.clone() }
    }

    /// The same test without the idle time before, between and after the steps. Steps that overlap stay as they are.
    pub fn tightened(&self) -> Candidate {
        let mut steps = self.steps.clone();
        steps.sort_by(|one, other| one.at.total_cmp(&other.at));
        let mut saved = 0.0;
        let mut end: Option<f64> = None;
        for step in &mut steps {
            let due = end.map_or(LEAD, |end| end + self.rest);
            saved = f64::max(saved, step.at - due);
            step.at = rounded(step.at - saved);
            end = Some(end.unwrap_or(0.0).max(step.at + step.lasts));
        }
        let time_limit = rounded_up(end.map_or(BARE, |end| end + TAIL)).min(self.time_limit);
        Candidate { steps, time_limit, ..self.clone() }
    }

    /// The same test, ending soon after this moment.
    pub fn cut_after(&self, seconds: f64) -> Candidate {
        let time_limit = rounded_up(seconds + TAIL).max(BARE).min(self.time_limit);
        Candidate { time_limit, ..self.keeping(|_, step| step.at <= seconds) }
    }

    /// The steps again and again, which gives a rare failure more chances in one run.
    pub fn repeated(&self, times: usize) -> Candidate {
        let first = self.steps.iter().map(|step| step.at).reduce(f64::min);
        let end = self.steps.iter().map(|step| step.at + step.lasts).fold(0.0, f64::max);
        let period = first.map_or(self.time_limit, |first| end - first + self.rest);
        let mut repeated = Candidate { steps: Vec::new(), ..self.clone() };
        for delay in (0..times).map(|turn| turn as f64 * period) {
            for mut step in self.steps.iter().cloned() {
                step.at = rounded(step.at + delay);
                repeated.steps.push(step);
            }
            repeated.time_limit = rounded_up(self.time_limit + delay);
        }
        repeated
    }

    pub fn with_seed_raised_by(&self, step: u64) -> Candidate {
        Candidate { seed: self.seed.wrapping_add(step), ..self.clone() }
    }

    pub fn with_shorter_steps(&self) -> Candidate {
        let mut shorter = self.clone();
        for step in shorter.steps.iter_mut().filter(|step| step.lasts >= 2.0 * SHORTEST_STEP) {
            step.lasts = rounded(step.lasts / 2.0);
        }
        if shorter == *self { shorter } else { shorter.tightened() }
    }

    /// Two clients are the fewest that can disagree.
    pub fn with_clients_divided_by(&self, divisor: usize) -> Candidate {
        Candidate { clients: (self.clients / divisor).max(2).min(self.clients), ..self.clone() }
    }

    pub fn without_fault_knobs(&self, is_off: impl Fn(&str) -> bool) -> Candidate {
        let mut plainer = self.clone();
        plainer.fault_knobs.iter_mut().filter(|(name, _)| is_off(name)).for_each(|(_, value)| *value = 0);
        plainer
    }
}

impl std::fmt::Display for Candidate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let name = |step: &ScheduledStep| format!("{}/{}", step.fault, step.variant);
        match self.steps.len() {
            0 => write!(f, "no steps")?,
            1..=3 => write!(f, "{}", self.steps.iter().map(name).join(" + "))?,
            count => write!(f, "{count} steps")?,
        }
        write!(f, ", {} s, {} clients", self.time_limit, self.clients)
    }
}
