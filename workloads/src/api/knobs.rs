//! Limits and shares that vary from run to run, so that short runs reach rare paths.

use anyhow::{Context, Result, ensure};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use reports::Settings;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

/// The plan has stream 0 of the seed, and the clients those from 1 up.
const STREAM: u64 = u64::MAX;

/// One of a target's settings that the seed draws, unless `--knob` fixes it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Knob {
    /// What `--knob` calls it.
    pub name: String,
    /// The seed draws one of these.
    pub choices: Vec<u64>,
    /// What `--knob` takes.
    pub range: RangeInclusive<u64>,
    /// Whether it says how much of something the load does, so that a swarm sets it to 0 or to its greatest choice.
    pub is_feature: bool,
    /// Whether it is a small fault in itself, and so is 0 in a run that asks for no faults.
    pub is_fault: bool,
}

impl Knob {
    /// Each argument is the field of the same name.
    pub fn new(name: &str, choices: &[u64], range: RangeInclusive<u64>) -> Knob {
        Knob { name: name.into(), choices: choices.into(), range, is_feature: false, is_fault: false }
    }

    /// A knob that a swarm may switch off.
    pub fn feature(name: &str, choices: &[u64], most: u64) -> Knob {
        Knob { is_feature: true, ..Knob::new(name, choices, 0..=most) }
    }

    /// A feature that only runs with faults have.
    pub fn fault(name: &str, choices: &[u64], most: u64) -> Knob {
        Knob { is_fault: true, ..Knob::feature(name, choices, most) }
    }

    fn draw(&self, rng: &mut ChaCha8Rng, swarm: bool, has_faults: bool) -> u64 {
        let drawn = self.choices.get(rng.random_range(0..self.choices.len().max(1)));
        let value = match (swarm && self.is_feature, rng.random_range(0..3)) {
            _ if self.is_fault && !has_faults => None,
            (true, 0) => None,
            (true, 1) => self.choices.iter().max(),
            _ => drawn,
        };
        value.copied().unwrap_or(*self.range.start())
    }
}

/// Fixing one knob changes none of the others.
pub fn draw(
    knobs: &[Knob],
    fixed: &BTreeMap<String, u64>,
    settings: &Settings,
    swarm: bool,
) -> Result<BTreeMap<String, u64>> {
    let mut rng = ChaCha8Rng::seed_from_u64(settings.seed);
    rng.set_stream(STREAM);
    let has_faults = !settings.nemesis.is_empty();
    let mut values: BTreeMap<String, u64> =
        knobs.iter().map(|knob| (knob.name.clone(), knob.draw(&mut rng, swarm, has_faults))).collect();
    check(knobs, fixed)?;
    values.extend(fixed.clone());
    Ok(values)
}

/// Refuses a knob that the target lacks, and a value that is out of its range.
pub fn check(knobs: &[Knob], fixed: &BTreeMap<String, u64>) -> Result<()> {
    for (name, &value) in fixed {
        ensure!(!knobs.is_empty(), "this target has no knobs");
        let names = || knobs.iter().map(|knob| &*knob.name).collect::<Vec<_>>().join(", ");
        let knob = knobs.iter().find(|knob| knob.name == *name);
        let range = &knob.with_context(|| format!("there is no knob {name:?}; the knobs are {}", names()))?.range;
        ensure!(range.contains(&value), "the knob {name} must be from {} to {}", range.start(), range.end());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    fn settings(seed: u64, has_faults: bool) -> Settings {
        Settings { seed, nemesis: Vec::from_iter(has_faults.then(|| "kill".into())), ..Settings::default() }
    }

    #[test]
    fn the_seed_draws_what_is_not_fixed_and_only_a_swarm_switches_features_off() {
        let knobs = [Knob::new("size", &[1, 2], 1..=9), Knob::feature("share", &[3, 4], 9)];
        let drawn = |fixed: &BTreeMap<String, u64>, name: &str, swarm| -> Vec<u64> {
            (0..30).map(|seed| draw(&knobs, fixed, &settings(seed, true), swarm).unwrap()[name]).collect()
        };
        let none = BTreeMap::new();
        assert_eq!(BTreeSet::from_iter(drawn(&none, "size", true)), [1, 2].into());
        assert_eq!(BTreeSet::from_iter(drawn(&none, "share", false)), [3, 4].into());
        assert_eq!(BTreeSet::from_iter(drawn(&none, "share", true)), [0, 3, 4].into());

        let fixed = [("size".into(), 7)].into();
        assert_eq!(drawn(&fixed, "size", false), [7; 30]);
        assert_eq!(drawn(&fixed, "share", false), drawn(&none, "share", false));
    }

    #[test]
    fn a_run_without_faults_draws_none() {
        let drawn =
            |has_faults| draw(&[Knob::fault("loss", &[3], 9)], &BTreeMap::new(), &settings(1, has_faults), false);
        assert_eq!([drawn(true).unwrap()["loss"], drawn(false).unwrap()["loss"]], [3, 0]);
    }
}
