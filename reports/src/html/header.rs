//! The top of a page: what went wrong, what was proved, and what was not tested.

use super::context::{Context, anchor};
use super::layout::{badge, command, date};
use crate::analysis::incident::Incident;
use crate::analysis::latency::ByFunction;
use crate::analysis::words::{capitalised, counted, grouped, rounded};
use crate::text::meaning::{meaning, property};
use crate::text::setup::{Described, described};
use crate::{Results, RunFolder, Scope};
use checker::events::{Observation, Traffic};
use checker::{Counts, Verdict};
use itertools::Itertools;
use maud::{Markup, html};

fn heading(context: &Context, verdict: Verdict, notes: &[String]) -> Markup {
    let kinds = context.kinds();
    html! {
        h1 {
            (badge(&verdict.to_string())) " "
            @match verdict {
                Verdict::Valid if context.report.keys.is_empty() => "The checker found nothing wrong",
                Verdict::Valid => "One order of the operations explains every answer",
                Verdict::Unknown => "This proved nothing either way",
                Verdict::Invalid => @for (rank, places) in kinds.iter().enumerate() {
                    @if rank > 0 { ", " } span.word { (places.len()) " × " (context.anomalies[places[0]].kind) }
                },
            }
        }
        @if let Some(places) = kinds.first() { (lead(context, places[0])) }
        @for note in notes { p.note { (note) } }
    }
}

/// The first anomaly, with the nodes and the faults that matter.
fn lead(context: &Context, place: usize) -> Markup {
    let card = context.card(place);
    let incident = &card.incident;
    html! {
        div #lead {
            p {
                a href={ "#" (anchor(place)) } { (meaning(&card.anomaly.kind)) }
                @if let Some(key) = &card.anomaly.key { ", on key " b { (key) } }
                @if let Some(shard) = incident.shard { " of shard " (shard) }
                @if let Some(file) = incident.work.as_ref().and_then(|work| work.file) { ", which is " code { (file) } }
                @if let Some(showed) = &incident.showed { ", at " (context.recording.clock(*showed.end())) } "."
            }
            @if incident.ops.is_empty() { p { (card.anomaly.explanation.lines().next().unwrap_or_default()) } }
            dl {
                @if let Some((first, others)) = incident.nodes.split_first() {
                    dt { "Nodes" }
                    dd { "It showed on " b { (first) } @if !others.is_empty() { ", and involves " b { (others.join(", ")) } } }
                }
                @if let Some(&(shard, was, now)) = incident.moves(incident.from, incident.to).first().filter(|_| incident.shard.is_some()) {
                    @let topology = &context.recording.topology;
                    dt { "Shard" }
                    dd { "Shard " (shard) " moved from " (topology.name(was)) " to " (topology.name(now.value)) ", as seen at " (context.recording.clock(now.time)) }
                }
                @if context.run.is_some() || !context.recording.faults.is_empty() {
                    dt { "Nearest faults" } dd { (nearest_faults(context, incident)) }
                }
            }
        }
    }
}

fn nearest_faults(context: &Context, incident: &Incident) -> Markup {
    let elsewhere = incident.nearest_faults().into_iter().map(|(_, fault)| fault).find(|fault| !fault.is_routine);
    let named = incident.nearest_harm();
    let fault_knobs = context.run.into_iter().flat_map(|run| {
        let names = run.scope().fault_knobs;
        run.info.knobs.iter().filter(move |&(name, &value)| value > 0 && names.contains(name))
    });
    html! {
        @for fault in &named { div { (context.fault(fault)) } }
        @if named.is_empty() {
            @match elsewhere {
                Some(fault) => div { "None touched these nodes. Elsewhere, " (context.fault(fault)) },
                None => div { "None had begun." },
            }
            @for (name, value) in fault_knobs { div { "The knob " code { (name) "=" (value) } " is a small fault in itself." } }
        }
    }
}

fn operations(ops: Counts) -> Markup {
    html! {
        dt { "Operations" }
        dd { b { (grouped(ops.ok)) } " ok, " b { (grouped(ops.fail)) } " failed, " b { (grouped(ops.info)) } " unknown" }
    }
}

/// Counts as a list, with `between` after each count and before its name.
fn figures<'a>(items: impl IntoIterator<Item = (u64, &'a str)>, between: &str) -> Markup {
    let items = items.into_iter().collect_vec();
    html! {
        @if items.is_empty() { "none" }
        @for (place, (count, name)) in items.iter().enumerate() { @if place > 0 { ", " } b { (grouped(*count)) } (between) (name) }
    }
}

/// What the checker measured. What it checked is left out, since that has a line of its own.
fn measures(context: &Context) -> Markup {
    let summary = &context.report.summary;
    let lines = summary.lines().into_iter().skip(usize::from(summary.checked.is_some()));
    html! { @for (label, line) in lines { dt { (capitalised(label)) } dd { (line) } } }
}

fn cluster(context: &Context, run: &RunFolder) -> String {
    let (settings, topology) = (&run.info.settings, &context.recording.topology);
    let is_sharded = run.scope().sharded;
    let mut parts =
        settings.shape.iter().filter(|_| is_sharded).map(|(name, size)| format!("{name}: {size}")).collect_vec();
    // A sharded target may have dozens of groups alike, so only those with a role of their own are spelled out.
    let is_told = |group: &u32| !is_sharded || topology.names.contains_key(group);
    for (&group, nodes) in topology.members.iter().filter(|(group, _)| is_told(group)) {
        let name = if topology.members.len() > 1 { format!(" in {}", topology.name(group)) } else { String::new() };
        parts.push(format!("{}{name} ({})", counted(nodes.len(), "node"), nodes.iter().join(" ")));
    }
    if parts.is_empty() { "not recorded".into() } else { parts.join(", ") }
}

/// The figures of coverage that this run could have had.
fn exercised(results: &Results, scope: &Scope, context: &Context) -> Markup {
    let recording = context.recording;
    let has_workers = recording.observations.iter().any(|(_, seen)| matches!(seen, Observation::Attempt { .. }));
    let [moves, leaders, snapshots, retries, after_move, tasks] = results.coverage.named();
    let mut all = if scope.sharded { vec![moves, leaders, snapshots, retries, after_move] } else { vec![leaders] };
    all.extend(has_workers.then_some(tasks));
    let changes = recording.topology.leaders.values().flat_map(|leaders| leaders.iter().skip(1));
    let requested = changes.filter(|leader| recording.rotation.is_some_and(|since| leader.time >= since)).count();
    html! {
        (figures(all, " "))
        @if requested > 0 { ". The timeline shows " (counted(requested, "more leader change")) ", made on request for the final reads." }
    }
}

fn not_tested(context: &Context, run: &RunFolder, results: &Results, latencies: &ByFunction) -> Vec<String> {
    let scope = run.scope();
    let has_succeeded = |f: &String| latencies.get(&**f).is_some_and(|periods| !periods.all.ok.0.is_empty());
    let listed =
        |what, names: Vec<&String>| (!names.is_empty()).then(|| format!("{what}: {}.", names.iter().join(", ")));
    let has_acted = |name: &String| results.faults.contains_key(name);
    let missed = results.reached.values().filter(|&&count| count == 0).count();
    // In an invalid run such a retry may well have come, and not been suppressed.
    let is_invalid = results.verdict == Verdict::Invalid;
    let lacks_retry = scope.sharded && !is_invalid && results.coverage.retries_suppressed_after_move == 0;
    let lacks = [
        (!context.recording.has_finished).then(|| "Recovery and the final reads, which the run never finished.".into()),
        listed("Operations that never succeeded", scope.functions.iter().filter(|f| !has_succeeded(f)).collect()),
        listed("Faults that never acted", scope.faults.iter().filter(|name| !has_acted(name)).collect()),
        listed("Faults that this target cannot take", scope.impossible_faults.iter().collect()),
        listed("Knobs at 0", results.knobs.iter().filter(|&(_, &value)| value == 0).map(|(name, _)| name).collect()),
        lacks_retry.then(|| "A retry that crosses a shard move.".into()),
        (missed > 0).then(|| format!("{missed} of the {} rare paths.", results.reached.len())),
    ];
    lacks.into_iter().flatten().collect()
}

fn knobs(results: &Results) -> Markup {
    html! {
        details {
            summary { (results.knobs.len()) " limits and shares" }
            p { @for (name, value) in &results.knobs { code.word { (name) "=" (value) } " " } }
        }
    }
}

fn setup(Described { versions, details }: &Described) -> Markup {
    html! {
        @if !details.is_empty() {
            dt { "Server" }
            dd #setup {
                @for version in versions { div { (version) } }
                details { summary { "Its variables and commands" } @for line in details { p { code { (line) } } } }
            }
        }
    }
}

fn reached(results: &Results) -> Markup {
    let (reached, missed): (Vec<_>, Vec<_>) = results.reached.iter().partition(|&(_, &count)| count > 0);
    html! {
        details {
            summary { (reached.len()) " reached, " (missed.len()) " not" }
            p { "Reached: " @for (name, &count) in reached { span.word { code { (name) } " × " (grouped(count)) } " " } }
            p { "Not reached: " @for (name, _) in missed { code.word { (name) } " " } }
        }
    }
}

pub(super) fn of_run(
    context: &Context,
    run: &RunFolder,
    results: &Results,
    latencies: &ByFunction,
    outages: Option<Markup>,
) -> Markup {
    let settings = &run.info.settings;
    let scope = run.scope();
    let mut faults = results.faults.clone();
    scope.faults.iter().for_each(|name| _ = faults.entry(name.clone()).or_default());
    let lacks = not_tested(context, run, results, latencies);
    let system = described(&run.setup(), &context.secrets);
    html! {
        header {
            @if run.batch().is_some() { nav { a href="../index.html" { "← All the runs of this batch" } } }
            (heading(context, results.verdict, &results.notes))
            dl #summary {
                dt { "Test" }
                dd {
                    "The " (settings.workload) " workload on " (settings.target)
                    @if scope.paced { ", " (counted(settings.concurrency, "client")) }
                    @if let Some(bug) = &settings.plant { ", with the planted bug " b { (bug) } }
                }
                @if results.simulated {
                    dt { "Simulated" }
                    dd { "It ran in virtual time. Its times give the order of events and measure no speed, so latencies are left out." }
                }
                dt { "Checked" }
                dd {
                    (property(context.report, scope.model.as_deref())) ". Also that no node crashes"
                    @if context.recording.has_finished { ", service returns" }
                    @for invariant in &scope.invariants { ", " (invariant) } "."
                }
                (measures(context))
                @for (label, line) in results.net.iter().flat_map(Traffic::lines) { dt { (capitalised(label)) } dd { (line) } }
                dt { "Cluster" } dd { (cluster(context, run)) }
                dt { "Duration" }
                dd {
                    (rounded(results.ran_seconds)) " s of load (limit " (settings.time_limit_seconds) " s), "
                    (rounded(context.recording.end as f64 / 1e9)) " s in all, from " (date(&run.info.started))
                }
                (operations(results.ops))
                dt { "Faults" } dd { (figures(faults.iter().map(|(name, &count)| (count, &**name)), " × ")) }
                dt { "Exercised" } dd { (exercised(results, &scope, context)) }
                @if let Some(outages) = outages { dt { "Outages" } dd { (outages) } }
                dt { "Not tested" } dd { @if lacks.is_empty() { "Nothing that this target offers." } (lacks.join(" ")) }
                @if !results.knobs.is_empty() { dt { "Knobs" } dd { (knobs(results)) } }
                @if !results.reached.is_empty() { dt { "Rare paths" } dd { (reached(results)) } }
                (setup(&system))
                dt { "Version" } dd { "Shardquake " (run.info.version) }
                dt { "Repeat with" } dd { (command(&run.info.repeat)) }
                @if results.verdict == Verdict::Invalid { dt { "Bug report" } dd { code { "story.md" } ", beside this page, has the story as Markdown." } }
            }
        }
    }
}

pub(super) fn of_check(context: &Context, source: &str, repeat: &str, warnings: &[String]) -> Markup {
    let report = context.report;
    let keys = |verdict| report.keys.iter().filter(|key| key.verdict == verdict).count();
    let faults = context.recording.faults.iter().map(|fault| &*fault.name).sorted().dedup_with_count();
    html! {
        header {
            (heading(context, report.verdict, &[warnings, &report.notes].concat()))
            dl #summary {
                dt { "History" } dd { (source) }
                dt { "Checked" } dd { (property(report, None)) }
                (operations(report.ops))
                (measures(context))
                @if !report.keys.is_empty() {
                    dt { "Keys" }
                    dd { (keys(Verdict::Valid)) " valid, " (keys(Verdict::Invalid)) " invalid, " (keys(Verdict::Unknown)) " unknown" }
                }
                dt { "Faults recorded" } dd { (figures(faults.map(|(count, name)| (count as u64, name)), " × ")) }
                dt { "Version" } dd { "Shardquake " (env!("CARGO_PKG_VERSION")) }
                dt { "Repeat with" } dd { (command(repeat)) }
            }
        }
    }
}
