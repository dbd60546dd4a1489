//! Looks for the smallest test that fails reliably. One failure proves that a test can fail, but one
//! pass proves nothing, so the search cuts boldly, and then wins back reliability by repeating steps.
//!
//! A simulated test always ends the same way, so each is run once, and gets its further chances under other seeds.

use super::candidate::Candidate;
use super::proposals;
use anyhow::Result;
use reports::Clues;

/// How often everything is tried before the failure is given up as one that will not return.
const ATTEMPTS: usize = 3;
/// How often a smaller test is tried before it is given up.
const PATIENCE: usize = 3;
/// A plan this short can be read, so it gets shorter only if it then fails twice.
const READABLE_STEPS: usize = 3;
/// This many failures in a row make a test seem reliable.
const STREAK: usize = 6;
/// A test that is this likely to fail is not given up for one that cannot be read.
const FAIRLY_LIKELY: f64 = 0.7;
/// The fresh runs that give the failure rate.
const CONFIRMING_RUNS: usize = 8;
/// A test should take no more seconds than this when its steps are repeated to a readable number.
const BRIEF: f64 = 15.0;
const REPEATS: [usize; 4] = [1, 2, 3, 6];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Phase {
    Locating,
    Reducing,
    Steadying,
    Simplifying,
    Confirming,
}

pub(super) enum Trial {
    Failed(Clues),
    Passed,
    Interrupted,
}

pub(super) trait Runner {
    fn at_once(&self) -> usize;

    /// Whether every run of a candidate ends the same way.
    fn is_exact(&self) -> bool;

    /// What remains of the budget. It is 0 after Ctrl-C.
    fn seconds_left(&self) -> f64;

    /// How long one run is likely to take.
    fn seconds_for(&self, candidate: &Candidate) -> f64;

    /// Runs each candidate once, side by side.
    fn run(&mut self, phase: Phase, candidates: &[Candidate]) -> Result<Vec<Trial>>;
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Score {
    pub failed: usize,
    pub passed: usize,
}

impl Score {
    pub fn runs(self) -> usize {
        self.failed + self.passed
    }

    pub fn rate(self) -> f64 {
        self.failed as f64 / self.runs().max(1) as f64
    }

    /// The rate, drawn towards a half while the runs are few.
    fn estimate(self) -> f64 {
        (self.failed + 1) as f64 / (self.runs() + 2) as f64
    }
}

pub(super) struct Shrunk {
    pub candidate: Candidate,
    /// The score of the runs that were made after the candidate was chosen.
    pub fresh: Score,
}

struct Known {
    candidate: Candidate,
    score: Score,
    /// The clues from the candidate's last failure.
    clues: Option<Clues>,
}

pub(super) struct Search<'a, R> {
    runner: &'a mut R,
    known: Vec<Known>,
    /// Each test that was once the best, with the latest last.
    accepted: Vec<Candidate>,
    /// The most that is ever held back for the later phases.
    most_reserved: f64,
}

impl<'a, R: Runner> Search<'a, R> {
    pub fn new(runner: &'a mut R) -> Self {
        Search { most_reserved: runner.seconds_left() * 0.45, runner, known: Vec::new(), accepted: Vec::new() }
    }

    /// The smallest test that was found, or `None` if the anomaly never returned.
    pub fn shrink(mut self, original: &Candidate, clues: &Clues) -> Result<Option<Shrunk>> {
        let Some(located) = self.locate(original, clues)? else { return Ok(None) };
        let smallest = self.reduce(located)?;
        if self.runner.is_exact() {
            let candidate = self.simplify_exactly(smallest)?;
            return Ok(Some(Shrunk { fresh: self.fresh_score(&candidate, 1)?, candidate }));
        }
        let briefest = self.shorten_for_repeating(smallest)?;
        let steady = self.steady(&briefest, original)?;
        let simplest = self.simplify(steady)?;
        self.confirm(simplest, original).map(Some)
    }

    fn locate(&mut self, original: &Candidate, clues: &Clues) -> Result<Option<Candidate>> {
        let mut proposals = proposals::from_clues(original, clues);
        proposals.push(original.clone());
        for attempt in 1..=ATTEMPTS {
            if let Some(found) = self.first_failing(Phase::Locating, &proposals, attempt, 1)? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    fn reduce(&mut self, mut best: Candidate) -> Result<Candidate> {
        let mut patience = 1;
        // In virtual time a plan that can be read already is not worth trying under other seeds.
        while patience <= if self.runner.is_exact() && best.steps.len() <= READABLE_STEPS { 1 } else { PATIENCE } {
            let clues = self.known(&best).and_then(|known| known.clues.as_ref());
            let mut proposals = clues.map(|clues| proposals::from_clues(&best, clues)).unwrap_or_default();
            proposals.extend(proposals::with_fewer_steps(&best));
            proposals.retain(|proposal| proposals::is_smaller(proposal, &best));
            let failures = if best.steps.len() <= READABLE_STEPS { 2 } else { 1 };
            match self.first_failing(Phase::Reducing, &proposals, patience, failures)? {
                Some(smaller) => best = smaller,
                None => patience += 1,
            }
        }
        Ok(best)
    }

    /// A test that fails only now and then will be repeated, and short steps give it more chances in the same time.
    fn shorten_for_repeating(&mut self, mut best: Candidate) -> Result<Candidate> {
        while best.repeated(READABLE_STEPS).time_limit > BRIEF && !self.keeps_failing(Phase::Steadying, &best)? {
            let shorter = [best.with_shorter_steps()];
            match self.first_failing(Phase::Steadying, &shorter, PATIENCE, 1)? {
                Some(shorter) if shorter != best => best = shorter,
                _ => break,
            }
        }
        Ok(best)
    }

    /// Repeats the steps until the test seems reliable, and otherwise takes the likeliest to fail.
    fn steady(&mut self, smallest: &Candidate, original: &Candidate) -> Result<Candidate> {
        let repeated = REPEATS.map(|times| smallest.repeated(times));
        let repeated = repeated.into_iter().filter(|one| one.time_limit <= original.time_limit || one == smallest);
        for candidate in repeated {
            if self.is_needlessly_long(&candidate) {
                break;
            }
            let is_steady = self.keeps_failing(Phase::Steadying, &candidate)?;
            if self.score(&candidate).failed > 0 {
                self.accept(&candidate);
            }
            if is_steady {
                return Ok(candidate);
            }
        }
        let is_measured = |one: &Candidate| one == smallest || self.score(one).runs() >= ATTEMPTS;
        Ok(self.likeliest(is_measured).unwrap_or_else(|| smallest.clone()))
    }

    fn simplify(&mut self, mut best: Candidate) -> Result<Candidate> {
        if self.score(&best).passed > 0 {
            return Ok(best);
        }
        for knob in best.fault_knobs.clone().into_keys() {
            let plainer = best.without_fault_knobs(|name| name == knob);
            best = self.with_margin(&plainer, &plainer, &best)?.unwrap_or(best);
        }
        for divisor in [4, 2] {
            let fewer = best.with_clients_divided_by(divisor);
            if let Some(fewer) = self.with_margin(&fewer, &fewer.with_clients_divided_by(2), &best)? {
                best = fewer;
                break;
            }
        }
        let shorter = best.with_shorter_steps();
        Ok(self.with_margin(&shorter, &shorter.with_shorter_steps(), &best)?.unwrap_or(best))
    }

    /// It needs no margin, since no machine is slower than another in virtual time.
    fn simplify_exactly(&mut self, mut best: Candidate) -> Result<Candidate> {
        let ways: [fn(&Candidate) -> Vec<Candidate>; 3] = [
            |best| vec![best.without_fault_knobs(|_| true)],
            |best| [4, 2].map(|divisor| best.with_clients_divided_by(divisor)).into(),
            |best| vec![best.with_shorter_steps()],
        ];
        for way in ways {
            best = self.first_failing(Phase::Simplifying, &way(&best), 1, 1)?.unwrap_or(best);
        }
        Ok(best)
    }

    /// Accepts `simpler` if a still simpler test keeps failing. One at the very edge would pass on a
    /// machine that is a little slower or faster.
    fn with_margin(&mut self, simpler: &Candidate, beyond: &Candidate, best: &Candidate) -> Result<Option<Candidate>> {
        if simpler == best || !self.keeps_failing(Phase::Simplifying, beyond)? {
            return Ok(None);
        }
        self.first_failing(Phase::Simplifying, std::slice::from_ref(simpler), 1, 1)
    }

    fn is_needlessly_long(&self, candidate: &Candidate) -> bool {
        let will_do =
            |one: &Candidate| one.steps.len() <= READABLE_STEPS && self.score(one).estimate() >= FAIRLY_LIKELY;
        candidate.steps.len() > READABLE_STEPS && self.accepted.iter().any(will_do)
    }

    /// A test that turns out to have been lucky gives way to a likelier one, or to more of itself.
    fn confirm(&mut self, chosen: Candidate, original: &Candidate) -> Result<Shrunk> {
        let mut best = Shrunk { fresh: self.fresh_score(&chosen, CONFIRMING_RUNS)?, candidate: chosen };
        let mut tried = vec![best.candidate.clone()];
        while best.fresh.passed > 0 && tried.len() < ATTEMPTS {
            let is_open = |one: &Candidate| {
                !tried.contains(one) && one.time_limit <= original.time_limit && !self.is_needlessly_long(one)
            };
            let likelier = self.likeliest(is_open).filter(|one| self.score(one).estimate() > best.fresh.estimate());
            let longer = [2, 3].map(|times| best.candidate.repeated(times)).into_iter().find(is_open);
            let Some(candidate) = likelier.or(longer) else { break };
            tried.push(candidate.clone());
            let fresh = self.fresh_score(&candidate, CONFIRMING_RUNS)?;
            if fresh.runs() >= best.fresh.runs() && fresh.rate() > best.fresh.rate() {
                best = Shrunk { candidate, fresh };
            }
        }
        Ok(best)
    }

    fn fresh_score(&mut self, candidate: &Candidate, runs: usize) -> Result<Score> {
        let before = self.score(candidate);
        self.sample(Phase::Confirming, candidate, before.runs() + runs, usize::MAX)?;
        let after = self.score(candidate);
        Ok(Score { failed: after.failed - before.failed, passed: after.passed - before.passed })
    }

    /// Accepts the first that fails `failures` times before it has passed `passes` times.
    fn first_failing(
        &mut self,
        phase: Phase,
        proposals: &[Candidate],
        passes: usize,
        failures: usize,
    ) -> Result<Option<Candidate>> {
        let reseeded: Vec<Candidate>;
        let (proposals, passes, failures) = if self.runner.is_exact() {
            let under = |step| proposals.iter().map(move |proposal| proposal.with_seed_raised_by(step));
            reseeded = (0..passes as u64).flat_map(under).collect();
            (&reseeded[..], 1, 1)
        } else {
            (proposals, passes, failures)
        };
        loop {
            if let Some(found) = proposals.iter().find(|proposal| self.score(proposal).failed >= failures) {
                self.accept(found);
                return Ok(Some(found.clone()));
            }
            let mut open: Vec<Candidate> = Vec::new();
            for proposal in proposals {
                let is_open = self.score(proposal).passed < passes && self.can_afford(phase, proposal);
                if is_open && open.len() < self.runner.at_once() && !open.contains(proposal) {
                    open.push(proposal.clone());
                }
            }
            if open.is_empty() {
                return Ok(None);
            }
            self.run(phase, &open)?;
        }
    }

    fn keeps_failing(&mut self, phase: Phase, candidate: &Candidate) -> Result<bool> {
        self.sample(phase, candidate, STREAK, 1)?;
        Ok(matches!(self.score(candidate), Score { failed: STREAK.., passed: 0 }))
    }

    /// Runs the candidate until it has had so many runs or so many passes.
    fn sample(&mut self, phase: Phase, candidate: &Candidate, runs: usize, passes: usize) -> Result<()> {
        loop {
            let score = self.score(candidate);
            if score.runs() >= runs || score.passed >= passes || !self.can_afford(phase, candidate) {
                return Ok(());
            }
            let count = (runs - score.runs()).min(self.runner.at_once());
            self.run(phase, &vec![candidate.clone(); count])?;
        }
    }

    fn can_afford(&self, phase: Phase, candidate: &Candidate) -> bool {
        let later_runs = match phase {
            Phase::Locating | Phase::Confirming => 0,
            _ if self.runner.is_exact() => 1,
            Phase::Reducing => 2 * (STREAK + CONFIRMING_RUNS),
            Phase::Steadying => CONFIRMING_RUNS,
            Phase::Simplifying => 2 * CONFIRMING_RUNS,
        };
        let seconds = self.runner.seconds_for(candidate);
        let reserved = seconds * later_runs.div_ceil(self.runner.at_once()) as f64;
        seconds + reserved.min(self.most_reserved) <= self.runner.seconds_left()
    }

    fn run(&mut self, phase: Phase, candidates: &[Candidate]) -> Result<()> {
        for (candidate, trial) in candidates.iter().zip(self.runner.run(phase, candidates)?) {
            let place = self.known.iter().position(|known| known.candidate == *candidate).unwrap_or_else(|| {
                self.known.push(Known { candidate: candidate.clone(), score: Score::default(), clues: None });
                self.known.len() - 1
            });
            let known = &mut self.known[place];
            match trial {
                Trial::Failed(clues) => {
                    known.score.failed += 1;
                    known.clues = Some(clues);
                }
                Trial::Passed => known.score.passed += 1,
                Trial::Interrupted => {}
            }
        }
        Ok(())
    }

    fn accept(&mut self, candidate: &Candidate) {
        if !self.accepted.contains(candidate) {
            self.accepted.push(candidate.clone());
        }
    }

    /// The accepted test that is likeliest to fail. Among equals it is the one that was accepted last.
    fn likeliest(&self, is_wanted: impl Fn(&Candidate) -> bool) -> Option<Candidate> {
        let estimate = |candidate| self.score(candidate).estimate();
        let wanted = self.accepted.iter().filter(|candidate| is_wanted(candidate));
        wanted.max_by(|one, other| estimate(one).total_cmp(&estimate(other))).cloned()
    }

    fn known(&self, candidate: &Candidate) -> Option<&Known> {
        self.known.iter().find(|known| known.candidate == *candidate)
    }

    fn score(&self, candidate: &Candidate) -> Score {
        self.known(candidate).map_or(Score::default(), |known| known.score)
    }
}
