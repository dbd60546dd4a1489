//! Draws a schedule from a seed. Faults come in rounds, in which each has at least one step.

use crate::plan::fault::{Fault, Variant, crashes};
use crate::plan::role::{self, Role};
use crate::plan::step::{ScheduledStep, rounded};
use crate::plan::when::When;
use rand::{RngExt, SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

/// Seconds from the last healing to a step that needs a working system.
const CALM: f64 = 1.0;
/// Seconds from a mild step to the next.
const AFTER_MILD: f64 = 0.2;
/// The seconds of other steps before the first volley, unless the run is short, and between later ones.
const BEFORE_VOLLEYS: [f64; 2] = [4.0, 6.0];
/// A volley is at least as long as it would be after this many seconds, so that a rare site has time to come.
const SHORTEST_BASIS: f64 = 9.0;
/// A shorter volley could not both learn sites and strike them.
const SHORTEST_VOLLEY: f64 = 3.0;
/// A shorter run needs all its time to give each fault a step.
const SHORTEST_RUN_WITH_VOLLEYS: f64 = 10.0;
/// Seconds that an extra step is given to end in, before an undisturbed step and before the load ends.
const AFTER_EXTRA: f64 = 1.5;
/// The default interval, at which a variant has the extra steps that it asks for, comes this often in a minute.
const INTERVALS_A_MINUTE: f64 = 30.0;

/// What a schedule is a pure function of.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Planning {
    /// Decides every choice.
    pub seed: u64,
    /// They take turns, and each gets its first step early.
    pub faults: Vec<Arc<dyn Fault>>,
    /// Ordinary use, such as shard moves, which goes on beside the faults at a pace of its own.
    pub background: Vec<Arc<dyn Fault>>,
    /// Whether the system has a controller and groups to cut apart.
    pub sharded: bool,
    /// The kinds of node that the system has, if it names any.
    pub roles: Vec<Role>,
    /// How long the load lasts.
    pub limit: Duration,
    /// The usual time from one step to the next.
    pub interval: Duration,
    /// Leaves some variants out, and gives one fault twice its steps. A mix of everything hides bugs,
    /// since one fault often undoes what another has set up.
    pub swarm: bool,
    /// In a swarm, the faults that may be left out altogether, unless one of their variants is always planned.
    pub optional: Vec<String>,
    /// Whether the system's failover time is unknown, so that steps which may depose a leader must wait for one.
    pub awaits_failover: bool,
    /// How long the clients' leases last, if they hold any.
    pub lease: Option<Duration>,
    /// Whether some of the time goes to volleys, which aim crashes at the nodes' sites.
    pub has_volleys: bool,
}

/// One fault's variants: those that come in every round, and the others, which take turns.
struct Rotation<'a> {
    fault: &'a str,
    always: Vec<Variant>,
    in_turn: Vec<Variant>,
    is_doubled: bool,
}

#[derive(Clone, Copy)]
struct Choice<'a> {
    fault: &'a str,
    variant: Variant,
}

impl<'a> Rotation<'a> {
    fn round(&self, number: usize) -> Vec<Choice<'a>> {
        let times = 1 + usize::from(self.is_doubled);
        let turn = |turn| self.always.iter().chain(self.in_turn.iter().cycle().nth(turn));
        (number * times..(number + 1) * times)
            .flat_map(turn)
            .map(|&variant| Choice { fault: self.fault, variant })
            .collect()
    }

    /// A minute's worth.
    fn extra_steps(&self) -> Vec<Choice<'a>> {
        let steps = |&variant: &Variant| vec![Choice { fault: self.fault, variant }; variant.extra_steps];
        self.always.iter().chain(&self.in_turn).flat_map(steps).collect()
    }
}

struct Planner<'a> {
    planning: &'a Planning,
    limit: f64,
    rng: ChaCha8Rng,
    steps: Vec<ScheduledStep>,
    /// When the next step is due.
    start: f64,
    last_healing: f64,
    /// When the latest volley ends.
    after_volley: Option<f64>,
    /// The times at which no extra step may start.
    undisturbed: Vec<Range<f64>>,
}

pub(crate) fn draw(planning: &Planning) -> Vec<ScheduledStep> {
    let limit = planning.limit.as_secs_f64();
    let rng = ChaCha8Rng::seed_from_u64(planning.seed);
    let mut planner = Planner {
        planning,
        limit,
        rng,
        steps: Vec::new(),
        start: 1f64.min(limit / 5.0),
        last_healing: 0.0,
        after_volley: None,
        undisturbed: Vec::new(),
    };
    let is_background = |rotation: &Rotation| planning.background.iter().any(|fault| fault.name() == rotation.fault);
    let (background, faults): (Vec<_>, Vec<_>) = planner.rotations().into_iter().partition(is_background);
    let extra_steps = faults.iter().flat_map(Rotation::extra_steps).collect();
    if !faults.is_empty() {
        let faults = if planning.swarm { planner.swarm(faults) } else { faults };
        planner.add_faults(&faults);
    }
    background.iter().for_each(|rotation| planner.add_background(rotation));
    planner.add_extra_steps(extra_steps);
    planner.steps.sort_by(|one, other| one.at.total_cmp(&other.at));
    if planning.roles.len() > 1 {
        role::deal_out(&planning.roles, &mut planner.steps);
    }
    planner.steps
}

impl<'a> Planner<'a> {
    /// In the order of their names, so that the order in which they were asked for does not matter.
    fn rotations(&mut self) -> Vec<Rotation<'a>> {
        let mut faults: Vec<&dyn Fault> =
            self.planning.faults.iter().chain(&self.planning.background).map(|fault| &**fault).collect();
        faults.sort_by_key(|fault| fault.name());
        faults.dedup_by_key(|fault| fault.name());
        let (sharded, roles) = (self.planning.sharded, self.planning.roles.len());
        let is_possible = |variant: &Variant| {
            let has_company = variant.only_with.is_none_or(|other| faults.iter().any(|fault| fault.name() == other));
            has_company && (variant.suits(sharded, roles) || variant.outlasts_lease && self.planning.lease.is_some())
        };
        let rotation = |fault: &&'a dyn Fault| {
            let possible = fault.variants().into_iter().filter(is_possible);
            let (always, mut in_turn): (Vec<_>, Vec<_>) = possible.partition(|variant| variant.always_planned);
            in_turn.shuffle(&mut self.rng);
            Rotation { fault: fault.name(), always, in_turn, is_doubled: false }
        };
        faults.iter().map(rotation).filter(|rotation| !rotation.round(0).is_empty()).collect()
    }

    fn swarm(&mut self, mut rotations: Vec<Rotation<'a>>) -> Vec<Rotation<'a>> {
        let favourite = rotations[self.rng.random_range(0..rotations.len())].fault;
        rotations.retain(|rotation| {
            let is_optional = rotation.always.is_empty()
                && rotation.extra_steps().is_empty()
                && self.planning.optional.iter().any(|name| name == rotation.fault);
            rotation.fault == favourite || !is_optional || self.rng.random_bool(0.6)
        });
        for rotation in &mut rotations {
            // They are already shuffled.
            rotation.in_turn.truncate(self.rng.random_range(1..=rotation.in_turn.len().max(1)));
            rotation.is_doubled = rotation.fault == favourite;
        }
        rotations
    }

    fn add_faults(&mut self, rotations: &[Rotation]) {
        for round in 0.. {
            let mut firsts = Vec::new();
            let mut rest = Vec::new();
            for choices in rotations.iter().map(|rotation| rotation.round(round)) {
                firsts.push(choices[0]);
                rest.extend(&choices[1..]);
            }
            firsts.shuffle(&mut self.rng);
            rest.shuffle(&mut self.rng);
            for (place, &choice) in (1..).zip(&firsts) {
                // However short the run, every fault gets one step.
                let latest = 0.85 * self.limit * f64::from(place) / firsts.len() as f64;
                self.add_fault(choice, (round == 0).then_some(latest));
                if round > 0 {
                    self.add_volley_if_due(rotations);
                }
            }
            rest.into_iter().for_each(|choice| self.add_fault(choice, None));
            self.add_volley_if_due(rotations);
            if self.start >= self.limit {
                return;
            }
        }
    }

    /// Volleys get as much time as all other steps if there is only `kill`, and twice as much with `power` too. Each
    /// further fault makes their share smaller.
    fn add_volley_if_due(&mut self, rotations: &[Rotation]) {
        let is_crash =
            |name: &&str| self.planning.faults.iter().any(|fault| fault.name() == *name && crashes(&**fault));
        let names: Vec<&str> = rotations.iter().map(|rotation| rotation.fault).filter(is_crash).collect();
        let start = self.start.min(self.last_healing + CALM).max(self.last_healing + AFTER_MILD);
        let since = start - self.after_volley.unwrap_or(0.0);
        let due = if self.after_volley.is_some() { BEFORE_VOLLEYS[1] } else { BEFORE_VOLLEYS[0].min(self.limit / 4.0) };
        let ratio = names.len() as f64 / (rotations.len() - names.len() + 1) as f64;
        let lasts = (since.max(SHORTEST_BASIS) * ratio).min(self.limit - start);
        let is_wanted = self.planning.has_volleys && self.limit >= SHORTEST_RUN_WITH_VOLLEYS;
        if is_wanted && since >= due && lasts >= SHORTEST_VOLLEY {
            let (at, fault, variant) = (rounded(start), names[0].into(), "node".into());
            // Drawing nothing leaves the other steps as they would be without volleys.
            let (pick, when) = (self.rng.clone().random(), Some(When::default()));
            self.steps.push(ScheduledStep {
                at,
                lasts: rounded(lasts),
                fault,
                variant,
                pick,
                when,
                ..Default::default()
            });
            self.start = start + lasts + AFTER_MILD;
            self.after_volley = Some(self.start);
        }
    }

    fn add_fault(&mut self, choice: Choice, promised_by: Option<f64>) {
        let variant = choice.variant;
        if variant.always_planned && !variant.is_mild {
            self.start = self.start.max(self.last_healing + CALM);
        }
        if let Some(latest) = promised_by {
            self.start = self.start.min(latest);
        }
        if self.start < self.limit - 0.5 || promised_by.is_some() {
            let end = self.add(self.start, choice);
            if variant.is_undisturbed {
                self.undisturbed.push(self.start - AFTER_EXTRA..end);
            }
            if !variant.is_mild {
                self.last_healing = self.last_healing.max(end);
            }
        }
        let interval = self.planning.interval.as_secs_f64().max(0.05);
        self.start += if variant.is_brief {
            interval / 2.0
        } else if variant.is_mild {
            AFTER_MILD
        } else {
            interval * self.rng.random_range(0.5..1.5)
        };
    }

    fn add_background(&mut self, rotation: &Rotation) {
        let mut start = 0.5f64.min(self.limit / 10.0);
        for choice in (0..).flat_map(|round| rotation.round(round)) {
            self.add(start, choice);
            start += self.rng.random_range(0.5..2.0);
            if start >= self.limit {
                return;
            }
        }
    }

    /// They are dealt from a shuffled deck, so that each variant gets its share even in a short run.
    fn add_extra_steps(&mut self, mut deck: Vec<Choice>) {
        let gap = self.planning.interval.as_secs_f64().max(0.05) * INTERVALS_A_MINUTE / deck.len().max(1) as f64;
        let mut start = AFTER_EXTRA - gap / 2.0;
        while !deck.is_empty() {
            deck.shuffle(&mut self.rng);
            for &choice in &deck {
                start += gap * self.rng.random_range(0.5..1.5);
                while let Some(time) = self.undisturbed.iter().find(|time| time.contains(&start)) {
                    start = time.end;
                }
                if start >= self.limit - AFTER_EXTRA {
                    return;
                }
                self.add(start, choice);
            }
        }
    }

    /// Returns when the step ends.
    fn add(&mut self, start: f64, Choice { fault, variant }: Choice) -> f64 {
        let lasts = self.rng.random_range(variant.least_seconds..=variant.most_seconds.max(variant.least_seconds));
        let lasts = lasts + self.planning.lease.filter(|_| variant.outlasts_lease).unwrap_or_default().as_secs_f64();
        self.steps.push(ScheduledStep {
            at: rounded(start),
            lasts: rounded(lasts),
            fault: fault.into(),
            variant: variant.name.into(),
            pick: self.rng.random(),
            node: None,
            role: None,
            awaits_failover: self.planning.awaits_failover && variant.may_depose,
            when: None,
            point: None,
        });
        start + lasts
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{RECONFIGURATION, Schedule, builtin_faults, reconfiguration_faults};
    use std::sync::LazyLock;

    fn everything() -> Vec<&'static str> {
        static FAULTS: LazyLock<Vec<Arc<dyn Fault>>> = LazyLock::new(builtin_faults);
        FAULTS.iter().map(|fault| fault.name()).chain(RECONFIGURATION).collect()
    }

    fn named(name: &str) -> Arc<dyn Fault> {
        builtin_faults().into_iter().chain(reconfiguration_faults()).find(|fault| fault.name() == name).unwrap()
    }

    fn planning(seed: u64, names: &[&str], seconds: u64) -> Planning {
        let (background, faults) =
            names.iter().map(|name| named(name)).partition(|fault| fault.name() == RECONFIGURATION[0]);
        let (limit, interval) = (Duration::from_secs(seconds), Duration::from_secs(2));
        Planning { seed, faults, background, sharded: true, limit, interval, ..Planning::default() }
    }

    fn plan(seed: u64, names: &[&str], seconds: u64) -> Schedule {
        Schedule::draw(&planning(seed, names, seconds))
    }

    #[test]
    fn the_seed_alone_decides_and_every_fault_gets_a_turn() {
        for (seed, seconds) in (0..60).zip([3, 10, 30].into_iter().cycle()) {
            let mut faults = everything();
            let first = plan(seed, &faults, seconds);
            first.check(&faults.iter().map(|name| named(name)).collect::<Vec<_>>()).unwrap();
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
    fn a_swarm_leaves_out_optional_faults_but_never_what_is_always_planned() {
        let mut mixes = std::collections::BTreeSet::new();
        for seed in 0..40 {
            let schedule = Schedule::draw(&Planning {
                seed,
                faults: builtin_faults(),
                limit: Duration::from_secs(200),
                interval: Duration::from_secs(2),
                swarm: true,
                optional: ["kill", "partition"].map(String::from).into(),
                ..Planning::default()
            });
            let has = |fault| schedule.steps.iter().any(|step| step.fault == fault);
            assert!(has("partition") && has("pause"));
            mixes.insert((has("kill"), schedule.steps.iter().any(|step| step.variant == "ring")));
        }
        assert_eq!(mixes.len(), 4);
    }

    #[test]
    fn a_long_run_has_every_variant_and_overlaps() {
        let lease = Some(Duration::from_secs(2));
        let steps = Schedule::draw(&Planning { lease, ..planning(1, &everything(), 900) }).steps;
        for fault in everything() {
            for variant in named(fault).variants().into_iter().filter(|variant| variant.is_drawn) {
                assert!(
                    steps.iter().any(|step| step.fault == fault && step.variant == variant.name),
                    "{fault} {}",
                    variant.name
                );
            }
        }
        let during = |outer: &ScheduledStep, fault| {
            steps.iter().any(|step| step.fault == fault && (outer.at..outer.at + outer.lasts).contains(&step.at))
        };
        assert!(steps.iter().any(|step| step.fault == "partition" && during(step, "kill")));
    }

    #[test]
    fn volleys_take_a_share_of_the_time_and_leave_the_other_steps_in_their_order() {
        for seed in 0..20 {
            let share = |names: &[&str], seconds| {
                let plain = planning(seed, names, seconds);
                let aimed = Schedule::draw(&Planning { has_volleys: true, ..plain.clone() }).steps;
                let (volleys, others): (Vec<_>, Vec<_>) = aimed.into_iter().partition(|step| step.when.is_some());
                assert!(others.iter().zip(Schedule::draw(&plain).steps).all(|(step, plain)| step.pick == plain.pick));
                volleys.iter().map(|volley| volley.lasts).sum::<f64>() / seconds as f64
            };
            assert!((0.6..0.8).contains(&share(&["kill", "power"], 600)));
            assert!((0.05..0.3).contains(&share(&["kill", "partition", "packet", "pause", "clock"], 600)));
            assert_eq!([share(&["partition", "pause"], 600), share(&["kill", "power"], 9)], [0.0; 2]);
        }
    }

    #[test]
    fn extra_steps_come_beside_the_others_even_in_a_swarm_and_leave_a_stalled_move_alone() {
        let mut during_stalls = 0;
        for seed in 0..20 {
            let optional = vec!["failpoint".into()];
            let planning = Planning { swarm: seed % 2 == 0, optional, ..planning(seed, &everything(), 120) };
            let steps = Schedule::draw(&planning).steps;
            assert!(steps.iter().filter(|step| step.fault == "failpoint").count() >= 30, "{steps:?}");
            let stall = steps.iter().find(|step| step.variant == "stall").unwrap();
            let during = steps.iter().filter(|step| (stall.at..stall.at + stall.lasts - 0.01).contains(&step.at));
            during_stalls += during.filter(|step| step.fault == "failpoint").count();
        }
        // The rounds go on meanwhile, and now and then give the fault a turn. Extra steps would make it about 70.
        assert!(during_stalls <= 25, "{during_stalls}");
    }

    #[test]
    fn a_client_is_paused_only_if_it_holds_leases_and_then_first_and_for_longer() {
        for seed in 0..20 {
            assert!(plan(seed, &["pause"], 60).steps.iter().all(|step| step.variant != "client"));
            let lease = Some(Duration::from_secs(7));
            let steps = Schedule::draw(&Planning { lease, ..planning(seed, &["pause"], 60) }).steps;
            assert_eq!(steps[0].variant, "client");
            assert!(steps.iter().all(|step| (step.variant == "client") == (step.lasts >= 8.0)));
        }
    }

    #[test]
    fn groups_are_cut_apart_wherever_there_are_any_even_if_no_shard_moves() {
        for sharded in [true, false] {
            let plan = Schedule::draw(&Planning { sharded, ..planning(1, &["partition"], 900) });
            assert_eq!(plan.steps.iter().any(|step| step.variant == "groups"), sharded);
        }
    }

    #[test]
    fn roles_take_turns_at_the_faults_that_they_take() {
        let role = |name: &str| Role { name: name.into(), fails_over: true, ..Role::default() };
        let roles = vec![
            Role { names_leader: true, ..role("db") },
            Role { spared: vec!["power".into()], fails_over: false, ..role("proxy") },
            Role { only: Some(Vec::new()), ..role("mail") },
        ];
        for seed in 0..20 {
            let planning = planning(seed, &["partition", "kill", "power"], 300);
            let planning = Planning { sharded: false, awaits_failover: true, roles: roles.clone(), ..planning };
            let steps = Schedule::draw(&planning).steps;
            let hit = |is_wanted: fn(&ScheduledStep) -> bool| {
                let names = steps.iter().filter(|step| is_wanted(step)).map(|step| step.role.as_deref().unwrap());
                Vec::from_iter(std::collections::BTreeSet::from_iter(names))
            };
            assert_eq!(hit(|step| step.fault == "kill" && step.variant == "node"), ["db", "proxy"]);
            assert_eq!(hit(|step| step.variant == "groups"), ["db", "proxy"]);
            assert_eq!(hit(|step| step.fault == "power" || step.variant == "leader" || step.awaits_failover), ["db"]);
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
