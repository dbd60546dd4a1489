//! The plan: which fault comes when. It is a pure function of the seed and the settings. Whom a
//! step hits, such as "the leader", is worked out when it runs.

use crate::faults::{self, Fault, Variant};
use anyhow::{Result, ensure};
use rand::{RngExt, SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// The faults of one run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    /// Steps may overlap.
    pub steps: Vec<Step>,
}

/// One fault.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    /// Seconds from the start of the load.
    pub at: f64,
    /// Seconds until it is healed.
    pub lasts: f64,
    /// Such as `partition`.
    pub fault: String,
    /// Such as `leader`.
    pub variant: String,
    /// Seeds the step's own choices.
    #[serde(default)]
    pub pick: u32,
}

/// Deals one fault's variants: each of its sharp ones in every round, and the others in turn.
struct Deck {
    fault: String,
    sharp: Vec<Variant>,
    others: Vec<Variant>,
}

impl Deck {
    fn new(name: &str, available: &[&str], rng: &mut ChaCha8Rng) -> Deck {
        let allowed = faults::named(name)
            .variants
            .iter()
            .filter(|variant| variant.needs.is_none_or(|other| available.contains(&other)));
        let (sharp, mut others): (Vec<Variant>, _) = allowed.partition(|variant| variant.sharp);
        others.shuffle(rng);
        Deck { fault: name.into(), sharp, others }
    }

    fn round(&self, number: usize) -> impl Iterator<Item = (&str, Variant)> {
        let other = self.others.iter().cycle().nth(number);
        self.sharp.iter().chain(other).map(|&variant| (&*self.fault, variant))
    }
}

impl Plan {
    /// A step begins about every `interval`, and every fault gets its first one early.
    /// `sharded` says whether the system has a controller and groups to cut apart.
    pub fn new(seed: u64, requested: &[&str], sharded: bool, limit: Duration, interval: Duration) -> Plan {
        let (rng, limit, interval) =
            (&mut ChaCha8Rng::seed_from_u64(seed), limit.as_secs_f64(), interval.as_secs_f64().max(0.05));
        let mut names = requested.to_vec();
        names.sort_unstable();
        names.dedup();
        let available: Vec<&str> = names.iter().copied().chain(sharded.then_some(faults::SHARDED)).collect();
        let (plain, decks): (Vec<Deck>, Vec<Deck>) = names
            .iter()
            .map(|name| Deck::new(name, &available, rng))
            .partition(|deck| deck.fault == faults::RECONFIGURATION[0]);
        let mut plan = Plan::default();
        let mut add = |at: f64, (fault, variant): (&str, Variant), rng: &mut ChaCha8Rng| {
            let lasts = rng.random_range(variant.lasts.0..=variant.lasts.1);
            let rounded = |seconds: f64| (seconds * 1000.0).round() / 1000.0;
            plan.steps.push(Step {
                at: rounded(at),
                lasts: rounded(lasts),
                fault: fault.into(),
                variant: variant.name.into(),
                pick: rng.random(),
            });
            at + lasts
        };

        let (mut at, mut calm_at) = (1f64.min(limit / 5.0), 0f64);
        for round in (0..).take_while(|_| !decks.is_empty()) {
            let mut hands: Vec<_> = decks.iter().map(|deck| deck.round(round)).collect();
            let mut firsts: Vec<_> = hands.iter_mut().filter_map(Iterator::next).collect();
            let mut rest: Vec<_> = hands.into_iter().flatten().collect();
            firsts.shuffle(rng);
            rest.shuffle(rng);
            let promised = if round == 0 { firsts.len() } else { 0 };
            for (place, card) in firsts.into_iter().chain(rest).enumerate() {
                // A sharp variant needs a working system to aim at, so earlier faults end first.
                at = if card.1.sharp && !card.1.slight { at.max(calm_at + 1.0) } else { at };
                at = if place < promised { at.min(0.85 * limit * (place + 1) as f64 / promised as f64) } else { at };
                if at < limit - 0.5 || place < promised {
                    let end = add(at, card, rng);
                    calm_at = if card.1.slight { calm_at } else { calm_at.max(end) };
                }
                at += if card.1.slight { 0.2 } else { interval * rng.random_range(0.5..1.5) };
            }
            if at >= limit {
                break;
            }
        }
        for deck in plain {
            let mut at = 0.5f64.min(limit / 10.0);
            for card in (0..).flat_map(|round| deck.round(round)) {
                add(at, card, rng);
                at += rng.random_range(0.5..2.0);
                if at >= limit {
                    break;
                }
            }
        }
        plan.steps.sort_by(|one, other| one.at.total_cmp(&other.at));
        plan
    }

    /// Multiplies every time, for a system that takes longer to notice a fault.
    pub fn stretched(mut self, factor: f64) -> Plan {
        self.steps.iter_mut().for_each(|step| (step.at, step.lasts) = (step.at * factor, step.lasts * factor));
        self
    }

    /// Checks a plan that was written or edited by hand against the faults that the target can take.
    pub fn check(&self, possible: &[&str]) -> Result<()> {
        for (number, Step { at, lasts, fault, variant, .. }) in (1..).zip(&self.steps) {
            ensure!(
                possible.contains(&&**fault),
                "step {number}: the fault {fault:?} is not one of {}",
                possible.join(", ")
            );
            let Fault { variants, .. } = faults::named(fault);
            let known: Vec<&str> = variants.iter().map(|variant| variant.name).collect();
            ensure!(
                known.contains(&&**variant),
                "step {number}: the variant {variant:?} is not one of {}",
                known.join(", ")
            );
            ensure!(
                [at, lasts].iter().all(|seconds| (0.0..1e7).contains(*seconds)),
                "step {number}: times must be from 0 to 10,000,000 seconds"
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn everything() -> Vec<&'static str> {
        crate::fault_names().chain(crate::RECONFIGURATION).collect()
    }

    fn plan(seed: u64, faults: &[&str], seconds: u64) -> Plan {
        Plan::new(seed, faults, true, Duration::from_secs(seconds), Duration::from_secs(2))
    }

    #[test]
    fn the_seed_alone_decides_and_every_fault_gets_a_turn() {
        for (seed, seconds) in (0..60).zip([3, 10, 30].into_iter().cycle()) {
            let mut faults = everything();
            let first = plan(seed, &faults, seconds);
            first.check(&faults).unwrap();
            assert!(
                faults
                    .iter()
                    .all(|fault| first.steps.iter().any(|step| step.fault == *fault && step.at < seconds as f64))
            );
            faults.reverse();
            assert_eq!(first, plan(seed, &faults, seconds));
            assert_ne!(first, plan(seed + 1, &faults, seconds));
        }
    }

    #[test]
    fn a_long_run_has_every_variant_and_overlaps() {
        let steps = plan(1, &everything(), 900).steps;
        for fault in everything() {
            for variant in faults::named(fault).variants {
                assert!(
                    steps.iter().any(|step| step.fault == fault && step.variant == variant.name),
                    "{fault} {}",
                    variant.name
                );
            }
        }
        let during = |outer: &Step, fault| {
            steps.iter().any(|step| step.fault == fault && (outer.at..outer.at + outer.lasts).contains(&step.at))
        };
        assert!(steps.iter().any(|step| step.fault == "partition" && during(step, "kill")));
    }

    #[test]
    fn groups_are_cut_apart_wherever_there_are_any_even_if_no_shard_moves() {
        for sharded in [true, false] {
            let plan = Plan::new(1, &["partition"], sharded, Duration::from_secs(900), Duration::from_secs(2));
            assert_eq!(plan.steps.iter().any(|step| step.variant == "groups"), sharded);
        }
    }

    #[test]
    fn moves_are_aimed_only_with_the_faults_that_were_asked_for() {
        let steps = plan(1, &["partition", "reconfig", "migration"], 900).steps;
        assert!(
            steps.iter().any(|step| step.variant == "stall")
                && !steps.iter().any(|step| step.variant.starts_with("kill"))
        );
    }
}
