//! Three questions, in order. Did the system break a promise? Then invalid. Did the harness, a client or
//! the machine fail, or was something asked for never exercised? Then unknown. Otherwise valid.

use super::overload::{is_busy, is_overloaded};
use super::tally::{Example, FaultTally, Tally};
use checker::events::{Doubt, DoubtKind, Ending};
use checker::{Anomaly, Counts, Report, Verdict};
use reports::{Results, Scope, Settings};
use std::collections::{BTreeMap, HashMap};

/// Service is judged from the first fault on, unless that leaves less than this. Then the whole load is judged.
const SHORTEST_STRETCH_SECONDS: f64 = 3.0;
/// Clients that spend more of their time than this starting again are the slow part.
const MUCH_STARTING: f64 = 0.25;
/// A plan that was put off for this long has run noticeably fewer steps, or for longer.
const LONG_DELAY_SECONDS: f64 = 5.0;

/// What the run set out to do.
pub struct Expected<'a> {
    pub settings: &'a Settings,
    pub scope: &'a Scope,
    /// The operations that an earlier `results.json` counts, all of which must still be in the history.
    pub counted: Option<Counts>,
}

/// `culprit_times` says when each operation that an anomaly blames ended, by its index.
pub fn judge(expected: &Expected, tally: &Tally, report: &Report, culprit_times: &HashMap<u64, u64>) -> Results {
    let mut results = figures(expected, tally, report, culprit_times);
    let failures = [broken_clients(tally), tally.doubts.clone(), missing_events(expected, tally)].concat();
    let mut doubts = [failures.clone(), untested(expected, tally), little_service(expected, tally)].concat();
    let ending = tally.load_end.as_ref().map(|end| end.ending);
    if ending == Some(Ending::Interrupt) {
        doubts.insert(0, Doubt::new(DoubtKind::Incomplete, format!("the run was interrupted: {}", time_run(&results))));
    }
    if matches!(ending, Some(Ending::Anomaly | Ending::Failure)) && doubts.is_empty() {
        doubts.push(Doubt::new(
            DoubtKind::Incomplete,
            "the load was stopped early, for a reason that the whole history does not show",
        ));
    }
    if report.verdict == Verdict::Unknown {
        doubts.extend(report.notes.first().map(|reason| Doubt::new(DoubtKind::Checker, reason)));
    }
    results.verdict = if report.verdict == Verdict::Invalid || !results.anomalies.is_empty() {
        Verdict::Invalid
    } else if doubts.is_empty() {
        report.verdict
    } else {
        Verdict::Unknown
    };
    // What an invalid run left untested no longer matters.
    results.doubts = if results.verdict == Verdict::Invalid { failures } else { doubts };
    let reasons = results.doubts.iter().map(|doubt| doubt.explanation.clone());
    for note in reasons.chain(remarks(expected, tally, &results)).chain(report.notes.clone()).collect::<Vec<_>>() {
        if !results.notes.contains(&note) {
            results.notes.push(note);
        }
    }
    results
}

fn figures(expected: &Expected, tally: &Tally, report: &Report, culprit_times: &HashMap<u64, u64>) -> Results {
    let shown_at = |anomaly: &Anomaly| anomaly.culprit.map_or(tally.last_time, |index| culprit_times[&index]);
    let checked = report.anomalies.iter().map(|anomaly| (shown_at(anomaly), anomaly.clone()));
    let mut found: Vec<_> = checked.chain(tally.findings.iter().cloned()).collect();
    // A loss shows only in the final reads, and the earlier anomalies are often its consequences.
    found.sort_by_key(|(time, anomaly)| (!anomaly.is_loss, *time));
    let tested = tally.faults.iter().filter(|(_, fault)| fault.untested.is_none());
    let effects = tested.map(|(name, fault)| (name.clone(), fault.begun.saturating_sub(fault.void)));
    let asked_for = tally.faults.iter().filter(|(name, _)| expected.settings.nemesis.contains(name));

    let mut results = Results::default();
    results.seed = expected.settings.seed;
    results.simulated = expected.settings.simulate;
    results.ops = report.ops;
    results.summary = report.summary.clone();
    results.faults = effects.filter(|&(_, count)| count > 0).collect();
    results.skipped =
        asked_for.map(|(name, fault)| (name.clone(), fault.skipped)).filter(|&(_, count)| count > 0).collect();
    results.coverage = tally.coverage;
    results.sites = tally.sites.clone();
    results.net = tally.traffic.clone();
    results.reached = expected.scope.marks.iter().map(|mark| (mark.clone(), 0)).chain(tally.reached.clone()).collect();
    results.anomaly_seconds = found.iter().map(|&(time, _)| time as f64 / 1e9).collect();
    results.anomalies = found.into_iter().map(|(_, anomaly)| anomaly).collect();
    results.load_start_seconds = tally.during_load.as_ref().map_or(0.0, |load| load.start as f64 / 1e9);
    results.ran_seconds = tally.during_load.as_ref().map_or(0.0, |load| load.seconds_until(tally.load_end_time()));
    results.time_limit_seconds = expected.settings.time_limit_seconds;
    results.interrupted = tally.load_end.as_ref().is_some_and(|end| end.ending == Ending::Interrupt);
    results
}

fn time_run(results: &Results) -> String {
    format!("the load ran for {:.1} s of {} s", results.ran_seconds, results.time_limit_seconds)
}

fn cited(example: &Example) -> String {
    let others = if example.count > 1 { format!(", and {} more", example.count - 1) } else { String::new() };
    format!("{} (line {} of the history{others})", example.error, example.line)
}

/// A client may have died of the very answer that would have shown an anomaly.
fn broken_clients(tally: &Tally) -> Vec<Doubt> {
    tally
        .broken_answers
        .iter()
        .chain(&tally.dead_clients)
        .map(|example| Doubt::new(DoubtKind::Client, cited(example)))
        .collect()
}

fn missing_events(expected: &Expected, tally: &Tally) -> Vec<Doubt> {
    let lack = match (expected.counted, tally.gap) {
        (Some(counted), _) if counted.total() != tally.ops.total() || counted.ok != tally.ops.ok => {
            format!("the history is not whole: it holds {}, and results.json counts {counted}", tally.ops)
        }
        (_, Some(line)) => format!("the history is not whole: events are missing or out of order at line {line}"),
        _ if !tally.finished => "the run was killed or cut short before its final reads".into(),
        _ => return Vec::new(),
    };
    vec![Doubt::new(DoubtKind::Incomplete, lack)]
}

fn had_effect(fault: &FaultTally) -> bool {
    fault.begun > fault.failed
}

fn first_error(fault: Option<&FaultTally>) -> String {
    fault.and_then(|fault| fault.first_error.as_ref()).map_or(String::new(), |error| format!(": {error}"))
}

fn lack_of_effect(name: &str, tally: &Tally) -> Option<String> {
    let fault = tally.faults.get(name);
    if let Some(explanation) = fault.and_then(|fault| fault.untested.clone()) {
        return Some(explanation);
    }
    let began = fault.is_some_and(|fault| fault.begun > 0);
    let lack = if began { "began, but never had its effect" } else { "never happened" };
    (!fault.is_some_and(had_effect)).then(|| format!("the {name} fault {lack}{}", first_error(fault)))
}

fn untested(Expected { settings, scope, .. }: &Expected, tally: &Tally) -> Vec<Doubt> {
    let mut doubts = Vec::new();
    let required =
        if scope.functions.is_empty() { tally.functions.keys().cloned().collect() } else { scope.functions.clone() };
    for f in required.iter().filter(|&f| tally.functions.get(f).is_none_or(|attempts| attempts.succeeded == 0)) {
        doubts.push(Doubt::new(DoubtKind::OperationUntested, format!("no {f} ever succeeded")));
    }
    let demanded = settings.nemesis.iter().filter(|name| !scope.tentative_faults.contains(name));
    doubts.extend(
        demanded.filter_map(|name| lack_of_effect(name, tally)).map(|lack| Doubt::new(DoubtKind::FaultUntested, lack)),
    );
    let mut reconfigurations =
        tally.faults.iter().filter(|(name, _)| !settings.nemesis.contains(name)).map(|(_, fault)| fault);
    if settings.reconfig && scope.sharded && tally.coverage.shard_moves == 0 {
        doubts.push(Doubt::new(DoubtKind::ReconfigurationUntested, "reconfiguration was on, but no shard moved"));
    } else if settings.reconfig && !scope.sharded && !reconfigurations.clone().any(had_effect) {
        let explanation = format!("the reconfigure command never succeeded{}", first_error(reconfigurations.next()));
        doubts.push(Doubt::new(DoubtKind::ReconfigurationUntested, explanation));
    }
    doubts
}

fn little_service(Expected { settings, scope, .. }: &Expected, tally: &Tally) -> Vec<Doubt> {
    let end = tally.load_end_time();
    let during_faults =
        tally.during_faults.as_ref().filter(|service| service.seconds_until(end) >= SHORTEST_STRETCH_SECONDS);
    let Some(service) = during_faults.or(tally.during_load.as_ref()) else { return Vec::new() };
    let Some(shortfall) = service.shortfall(end, tally.delay, settings, scope) else { return Vec::new() };
    let stretch = if during_faults.is_some() { "from the first fault on" } else { "of load" };
    let shortfall = format!("too little was served: in the {:.0} s {stretch}, {shortfall}", service.seconds_until(end));
    let doubt = match &tally.load_end {
        Some(end) if end.starting > MUCH_STARTING => Doubt::new(DoubtKind::Client, shortfall),
        Some(end) if is_busy(&end.machine) => {
            Doubt::new(DoubtKind::Machine, format!("{shortfall}; the machine was too busy, with {}", end.machine))
        }
        _ => Doubt::new(
            DoubtKind::TooLittleService,
            format!("{shortfall}; a slow system needs a lower --rate or a longer --nemesis-interval"),
        ),
    };
    vec![doubt]
}

/// What a reader should know, whatever the verdict.
fn remarks(Expected { settings, scope, .. }: &Expected, tally: &Tally, results: &Results) -> Vec<String> {
    let mut remarks = Vec::new();
    if let Some(end) = &tally.load_end {
        let ran = time_run(results);
        match end.ending {
            Ending::Interrupt => remarks.push(format!("the run was interrupted: {ran}")),
            Ending::Anomaly => remarks.push(format!("the run stopped at its first anomaly: {ran}")),
            Ending::Failure => remarks.push(format!("the workload could not go on: {ran}")),
            _ => {}
        }
        if end.starting > MUCH_STARTING {
            let percent = end.starting * 100.0;
            remarks.push(format!("the clients are the slow part: they spent {percent:.0}% of the run starting again"));
        }
        if is_overloaded(&end.machine) && !results.doubts.iter().any(|doubt| doubt.kind == DoubtKind::Machine) {
            remarks.push(format!("the machine was overloaded, with {}", end.machine));
        }
    }
    if tally.delay >= LONG_DELAY_SECONDS {
        let seconds = tally.delay;
        remarks.push(format!("the plan was put off for {seconds:.0} s in all, to let the system fail over or recover"));
    }
    let example = tally.errors.as_ref().filter(|_| tally.ops.ok == 0);
    remarks.extend(example.map(|example| format!("an operation went wrong: {}", cited(example))));
    let tentative = settings.nemesis.iter().filter(|name| scope.tentative_faults.contains(name));
    remarks.extend(tentative.filter_map(|name| lack_of_effect(name, tally)));
    remarks.extend(tally.remarks.iter().cloned());
    remarks.extend(restarts_and_versions(tally));
    if tally.overflows > 0 {
        remarks.push(format!(
            "the machine was too busy to forward {} packets, which no fault asked to lose",
            tally.overflows
        ));
    }
    if results.verdict != Verdict::Invalid && scope.sharded && tally.coverage.retries_suppressed_after_move == 0 {
        remarks.push("duplicate suppression was not exercised: no retry crossed a shard move".into());
    }
    remarks
}

fn restarts_and_versions(tally: &Tally) -> Vec<String> {
    let restarts = tally.restarts.iter().map(|(node, count)| format!("{count} of {node}")).collect();
    let mut nodes_by_version = BTreeMap::<&str, Vec<&str>>::new();
    tally.versions.iter().for_each(|(node, version)| nodes_by_version.entry(version).or_default().push(node));
    let versions =
        nodes_by_version.iter().map(|(version, nodes)| format!("{version} on {}", nodes.join(" "))).collect();
    let lists: [(&str, Vec<String>); 2] =
        [("restarts after an exit on purpose", restarts), ("versions at the end", versions)];
    lists
        .iter()
        .filter(|(_, list)| !list.is_empty())
        .map(|(title, list)| format!("{title}: {}", list.join(", ")))
        .collect()
}
