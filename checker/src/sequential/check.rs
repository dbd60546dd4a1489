//! Holds registers to the levels that were asked for, and says which others they keep.

use super::choices::{self, Effort};
use super::sources::Sources;
use super::steps::Steps;
use super::violation::{Judgement, Violation};
use crate::history::{Error, History, Result};
use crate::linearizability::{self, READ_AS_PAIRS};
use crate::options::Consistency::{self, *};
use crate::options::{Budget, Builtin, Exhausted, Levels, Limits, Options};
use crate::report::{Anomaly, Report, Summary, Verdict};
use itertools::Itertools;
use std::time::{Duration, Instant};

const GUARANTEES: [Consistency; 4] = [ReadYourWrites, MonotonicReads, MonotonicWrites, WritesFollowReads];
/// The levels that nobody asked for share this much time.
const TIME_FOR_OTHER_LEVELS: Duration = Duration::from_secs(2);
/// Each of those may look at this many steps, and at each step of the history a few times.
const LEAST_PATIENCE: u64 = 20_000;
/// Where values repeat, a long history mostly leaves the guarantees undecided, so each gives up after this many steps.
const STEPS_WHERE_VALUES_REPEAT: u64 = 500_000;
/// Linearizability implies every level and is quick to prove, so it is tried first, for this part of the time.
const SHARE_FOR_LINEARIZABILITY: u32 = 4;

pub(crate) fn check(history: &History, model: Builtin, options: &Options) -> Result<Report> {
    let deadline = options.limits.deadline();
    let Some(asked) = options.weaker_register_levels() else {
        let mut report = linearizability::check(history, model, options)?;
        if report.verdict == Verdict::Invalid && options.try_weaker_levels && !options.is_unfinished {
            let found = examine(history, model, options, None, deadline)?;
            report.summary = found.summary(Linearizable.into(), true);
        }
        return Ok(report);
    };
    let limits = Limits { timeout: options.limits.timeout / SHARE_FOR_LINEARIZABILITY, ..options.limits.clone() };
    let strict = linearizability::check(history, model, &Options { limits, ..options.clone() })?;
    let mut report = if strict.keys.iter().all(|key| key.verdict == Verdict::Valid) {
        let mut report = strict;
        report.summary.consistency = Some(asked);
        report.summary.satisfied.extend(Consistency::of_registers().filter(|_| report.verdict == Verdict::Valid));
        report
    } else {
        examine(history, model, options, Some(asked), deadline)?.report(asked, &strict, options)
    };
    report.summary.checked = Some(format!("that the history keeps {}", asked.iter().join(" and ")));
    Ok(report)
}

/// What is known of a level, or of several together.
#[derive(Clone)]
enum Standing {
    Kept,
    Broken(Box<Anomaly>),
    Undecided(String),
}

struct Found(Vec<(Levels, Standing)>);

/// Judges one history at one level after another.
struct Examiner<'a> {
    steps: &'a Steps<'a>,
    sources: Result<Sources<'a>, Exhausted>,
    limits: &'a Limits,
    found: Found,
}

fn examine(
    history: &History,
    model: Builtin,
    options: &Options,
    asked: Option<Levels>,
    deadline: Instant,
) -> Result<Found> {
    let budget = |deadline| Budget::new(1, deadline, options.limits.memory);
    let soon = || budget(deadline.min(Instant::now() + TIME_FOR_OTHER_LEVELS));
    let whole = if asked.is_some() { budget(deadline) } else { soon() };
    let accesses = linearizability::accesses(history, model, options)?;
    let steps = &Steps::new(history, &accesses);
    let sources = Sources::new(steps, &whole);
    let do_values_repeat = sources.as_ref().is_ok_and(|sources| !sources.ambiguous.is_empty());
    let patience = LEAST_PATIENCE + 4 * history.operations.len() as u64;
    let slight = |budget: Budget| Effort {
        budget: if do_values_repeat { budget.with_steps(STEPS_WHERE_VALUES_REPEAT) } else { budget },
        patience,
    };
    let full = if asked.is_some() { Effort { budget: whole, patience: u64::MAX } } else { slight(whole) };
    let mut examiner = Examiner { steps, sources, limits: &options.limits, found: Found(Vec::new()) };

    // A sequential order is the quickest proof of the guarantees too.
    examiner.sequential(&Effort { patience, ..full.clone() })?;
    let (demanded, others): (Vec<_>, Vec<_>) =
        GUARANTEES.into_iter().partition(|&level| asked.is_some_and(|asked| asked.implies(level)));
    // Each gets a short turn first, so that a hard one cannot hide an anomaly under the rest.
    let needs_order = asked.is_some_and(|asked| asked.iter().any(|level| !GUARANTEES.contains(&level)));
    let together = Levels::of(demanded.iter().copied());
    for levels in demanded.into_iter().map(Levels::from).chain(together) {
        examiner.guarantees(levels, &Effort { patience, ..full.clone() });
    }
    match together.filter(|&together| !examiner.found.breaks(together)) {
        Some(_) if needs_order => examiner.sequential(&full)?,
        Some(together) => examiner.guarantees(together, &full),
        None => {}
    }
    let slight = if asked.is_some() { slight(soon()) } else { full };
    others.into_iter().filter(|_| !options.is_unfinished).for_each(|level| examiner.guarantees(level.into(), &slight));
    Ok(examiner.found)
}

impl Examiner<'_> {
    fn is_open(&self, levels: Levels) -> bool {
        let is_decided =
            |(own, standing): &(Levels, Standing)| *own == levels && !matches!(standing, Standing::Undecided(_));
        !self.found.keeps(levels) && !self.found.0.iter().any(is_decided)
    }

    fn sequential(&mut self, effort: &Effort) -> Result<()> {
        if !self.is_open(Sequential.into()) {
            return Ok(());
        }
        let sources = self.sources.as_ref().map_err(|limit| *limit);
        let found = sources.and_then(|sources| choices::sequential(self.steps, sources, effort));
        if found.as_ref().is_ok_and(|found| found.as_ref().is_ok_and(|order| !self.steps.replay(order))) {
            return Err(Error::Internal("a sequential order does not explain the reads".into()));
        }
        self.record(Sequential.into(), found.map(Result::err));
        Ok(())
    }

    fn guarantees(&mut self, levels: Levels, effort: &Effort) {
        // A single guarantee is judged whatever else is broken, since each has its own anomaly.
        if self.is_open(levels) && (levels.iter().count() == 1 || !self.found.breaks(levels)) {
            let sources = self.sources.as_ref().map_err(|limit| *limit);
            self.record(levels, sources.and_then(|sources| choices::guarantees(self.steps, sources, levels, effort)));
        }
    }

    fn record(&mut self, levels: Levels, judgement: Judgement) {
        let anomaly = |violation: Violation| Box::new(violation.into_anomaly(self.steps));
        let standing = match judgement {
            Ok(None) => Standing::Kept,
            Ok(Some(_)) if self.steps.accesses.has_unknown_values => {
                Standing::Undecided("a write of unknown outcome does not say what it wrote".into())
            }
            Ok(Some(violation)) => Standing::Broken(anomaly(violation)),
            Err(Exhausted::Steps) => {
                Standing::Undecided("the reads' values can have been written in too many ways".into())
            }
            Err(limit) => Standing::Undecided(format!("the search reached {}", limit.in_words(self.limits))),
        };
        self.found.0.retain(|(own, _)| *own != levels);
        self.found.0.push((levels, standing));
    }
}

fn covers(stronger: Levels, weaker: Levels) -> bool {
    weaker.iter().all(|level| stronger.implies(level))
}

impl Found {
    fn keeps(&self, levels: Levels) -> bool {
        self.0.iter().any(|(own, standing)| matches!(standing, Standing::Kept) && covers(*own, levels))
    }

    fn breaks(&self, levels: Levels) -> bool {
        self.0.iter().any(|(own, standing)| matches!(standing, Standing::Broken(_)) && covers(levels, *own))
    }

    fn summary(&self, asked: Levels, is_not_linearizable: bool) -> Summary {
        let mut summary = Summary { consistency: Some(asked), ..Summary::default() };
        for level in Consistency::of_registers() {
            let list = match level {
                _ if self.keeps(level.into()) => &mut summary.satisfied,
                _ if self.breaks(level.into()) => &mut summary.ruled_out,
                Linearizable if is_not_linearizable => &mut summary.ruled_out,
                _ => &mut summary.undecided,
            };
            list.push(level);
        }
        summary
    }

    /// `strict` is the report on linearizability.
    fn report(self, asked: Levels, strict: &Report, options: &Options) -> Report {
        let mut report = Report::counting(strict.ops);
        report.summary = self.summary(asked, strict.verdict == Verdict::Invalid);
        let demanded = self.0.iter().filter(|(own, _)| covers(asked, *own));
        // A broken guarantee is plainer than the cycle that it causes.
        for (levels, standing) in demanded.clone().sorted_by_key(|(own, _)| own.contains(Sequential)) {
            let Standing::Broken(anomaly) = standing else { continue };
            let is_told = |told: &Anomaly| levels.contains(Sequential) || told.kind == anomaly.kind;
            if !report.anomalies.iter().any(is_told) {
                report.add((**anomaly).clone());
            }
        }
        report.sort_anomalies();
        if report.verdict == Verdict::Valid && !self.keeps(asked) {
            let reason = demanded.rev().chain(&self.0).find_map(|(_, standing)| match standing {
                Standing::Undecided(reason) => Some(&**reason),
                _ => None,
            });
            let reason =
                reason.unwrap_or("it lies between the session guarantees, which hold, and sequential, which does not");
            report.doubt(format!("{asked} is undecided: {reason}"));
        }
        if report.verdict != Verdict::Invalid
            && !options.is_unfinished
            && strict.anomalies.iter().any(|found| found.is_loss)
        {
            report.note("the final reads lack an acknowledged write, which only linearizable forbids");
        }
        if strict.notes.iter().any(|note| note == READ_AS_PAIRS) {
            report.note("values were read as [key value] pairs");
        }
        report
    }
}
