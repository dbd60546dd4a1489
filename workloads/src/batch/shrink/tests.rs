//! The search against made-up systems, whose chance to fail is known.

use super::candidate::Candidate;
use super::search::{Phase, Runner, Search, Shrunk, Trial};
use nemesis::ScheduledStep;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use reports::Clues;

const BUDGET: f64 = 600.0;

struct MadeUp<F> {
    chance: F,
    rng: ChaCha8Rng,
    seconds_left: f64,
    /// Kept if it stands for a simulation.
    tried: Option<Vec<Candidate>>,
}

/// Clues that point at the wrong steps.
fn clues(candidate: &Candidate) -> Clues {
    let steps = (0..candidate.steps.len()).collect();
    Clues { steps, from_seconds: candidate.time_limit - 8.0, to_seconds: candidate.time_limit }
}

impl<F: Fn(&Candidate) -> f64> Runner for MadeUp<F> {
    fn at_once(&self) -> usize {
        2
    }

    fn is_exact(&self) -> bool {
        self.tried.is_some()
    }

    fn seconds_left(&self) -> f64 {
        self.seconds_left
    }

    fn seconds_for(&self, candidate: &Candidate) -> f64 {
        candidate.time_limit + 4.0
    }

    fn run(&mut self, _: Phase, candidates: &[Candidate]) -> anyhow::Result<Vec<Trial>> {
        self.seconds_left -= candidates.iter().map(|one| self.seconds_for(one)).fold(0.0, f64::max);
        assert!(self.seconds_left >= 0.0, "it went past its budget");
        self.tried.iter_mut().for_each(|tried| tried.extend_from_slice(candidates));
        let trial =
            |one| if self.rng.random_bool((self.chance)(one)) { Trial::Failed(clues(one)) } else { Trial::Passed };
        Ok(candidates.iter().map(trial).collect())
    }
}

fn shrink(seed: u64, chance: impl Fn(&Candidate) -> f64) -> Option<Shrunk> {
    shrink_steps_of(2.0, seed, chance)
}

fn original(seconds: f64) -> Candidate {
    let step = |number: u32| {
        let mut step = ScheduledStep::default();
        (step.at, step.lasts, step.fault) = (f64::from(number) * 1.5, seconds, format!("f{number}"));
        step
    };
    let steps = (1..40).map(step).collect();
    Candidate { steps, time_limit: 60.0, clients: 32, fault_knobs: [("loss".into(), 3)].into(), rest: 1.0, seed: 0 }
}

fn shrink_steps_of(seconds: f64, seed: u64, chance: impl Fn(&Candidate) -> f64) -> Option<Shrunk> {
    let original = original(seconds);
    let mut runner = MadeUp { chance, rng: ChaCha8Rng::seed_from_u64(seed), seconds_left: BUDGET, tried: None };
    Search::new(&mut runner).shrink(&original, &clues(&original)).unwrap()
}

fn count(candidate: &Candidate, fault: &str) -> i32 {
    candidate.steps.iter().filter(|step| step.fault == fault).count() as i32
}

#[test]
fn two_steps_that_are_needed_together_are_both_kept_with_twice_the_clients_that_they_need() {
    let chance = |one: &Candidate| f64::from(count(one, "f35") * count(one, "f37") > 0 && one.clients >= 8);
    let Shrunk { candidate, fresh } = shrink(1, chance).unwrap();
    assert_eq!(candidate.steps.iter().map(|step| &*step.fault).collect::<Vec<_>>(), ["f35", "f37"]);
    assert_eq!((candidate.clients, candidate.fault_knobs["loss"], fresh.failed, fresh.passed), (16, 0, 8, 0));
    assert!(candidate.time_limit < 8.0);
}

#[test]
fn a_step_that_fails_only_now_and_then_is_repeated_until_the_test_is_reliable() {
    let chance = |one: &Candidate| 1.0 - 0.45f64.powi(count(one, "f36"));
    let results = (0..50).map(|seed| shrink(seed, chance).map(|shrunk| shrunk.candidate));
    let unreliable = results.filter(|result| result.as_ref().is_none_or(|candidate| chance(candidate) < 0.75));
    let unreliable: Vec<_> = unreliable.map(|result| result.map(|candidate| candidate.to_string())).collect();
    assert!(unreliable.len() <= 8, "{unreliable:?}");
}

#[test]
fn a_long_step_is_shortened_before_it_is_repeated() {
    let chance = |one: &Candidate| 1.0 - 0.4f64.powi(count(one, "f36"));
    let results = (0..50).filter_map(|seed| shrink_steps_of(7.0, seed, chance));
    let brief = results.filter(|shrunk| shrunk.candidate.time_limit <= 15.0).count();
    assert!(brief >= 35, "{brief}");
}

#[test]
fn a_failure_that_needs_time_and_no_fault_keeps_its_time() {
    let candidate = shrink(1, |one| f64::from(one.time_limit >= 40.0)).unwrap().candidate;
    assert!(candidate.steps.is_empty() && candidate.time_limit >= 40.0, "{candidate}");
}

#[test]
fn a_failure_that_never_returns_is_given_up() {
    assert!(shrink(1, |_| 0.0).is_none());
}

#[test]
fn a_simulated_test_is_run_once_and_tried_again_under_another_seed() {
    let chance = |one: &Candidate| f64::from(one.seed > 0 && one.steps.iter().any(|step| step.fault == "f7"));
    let mut runner = MadeUp { chance, rng: ChaCha8Rng::seed_from_u64(1), seconds_left: 1e6, tried: Some(Vec::new()) };
    let original = original(2.0);
    let shrunk = Search::new(&mut runner).shrink(&original, &clues(&original)).unwrap().unwrap();
    assert_eq!((shrunk.candidate.steps.len(), shrunk.fresh.failed, shrunk.fresh.passed), (1, 1, 0));
    let tried = runner.tried.unwrap();
    let (confirming, searching) = tried.split_last().unwrap();
    assert_eq!(*confirming, shrunk.candidate);
    assert!((0..searching.len()).all(|place| !searching[..place].contains(&searching[place])));
}
