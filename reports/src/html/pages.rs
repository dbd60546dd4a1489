//! The pages for one run and for one history.

use super::context::Context;
use super::{anomaly, chart, header, latency, layout, outages, sites, timeline};
use crate::analysis::clients::Clients;
use crate::analysis::latency::by_function;
use crate::analysis::outages::Outages;
use crate::analysis::secrets::Secrets;
use crate::analysis::story::{Story, stories};
use crate::folder::digest::{Digest, STORY};
use crate::text::story::markdown;
use crate::{Passing, Recording, Results, RunFolder, Timeline};
use anyhow::Result;
use checker::{History, Report, Verdict};
use maud::{Markup, html};

/// Writes a run's `report.html`, and the story of an invalid one. That is compared with `passing`, or else with the
/// valid runs of the same test in its batch.
pub fn write_run_pages(
    run: &RunFolder,
    results: &Results,
    timeline: &Timeline,
    report: &Report,
    passing: Option<Passing>,
) -> Result<()> {
    // A workload that drives itself has no steady demand to measure service by, and numbers its own clients.
    let is_paced = run.scope().paced;
    let (Timeline { recording, ops, .. }, settings) = (timeline, &run.info.settings);
    let clients = if is_paced { Clients::counted(ops, settings.concurrency) } else { Clients::guessed(ops) };
    let outages = if is_paced { Outages::during_load(recording)? } else { Outages::default() };
    let latencies = by_function(recording, &outages.all)?;
    let (anomalies, secrets) = (&results.anomalies, Secrets::of(run));
    let context = Context { timeline, recording, report, anomalies, clients, run: Some(run), secrets };
    let passing = if anomalies.is_empty() { None } else { passing.or_else(|| Passing::beside(run)) };
    let stories = stories(&context, passing.as_ref());
    let firsts: Vec<&Story> = context.kinds().iter().map(|places| &stories[&places[0]]).collect();
    let digest = firsts.first().map(|story| story.digest(&context));
    let comparison = passing.zip(digest.as_ref()).map(|(passing, digest)| passing.compare(&[digest]));
    if let Some(digest) = &digest {
        run.write_json(Digest::FILE, digest)?;
        run.write(STORY, markdown(&context, run, results, &firsts, comparison.as_ref()))?;
    }
    let header = header::of_run(&context, run, results, &latencies, is_paced.then(|| outages::in_brief(&outages)));
    let figures = html! { (outages::section(&context, &outages)) @if !results.simulated { (latency::section(&latencies)) } (sites::section(&results.sites)) };
    let top = html! { (header) (anomaly::section(&context, &stories, comparison.as_ref())) };
    let subject = format!("{} on {}", settings.workload, settings.target);
    run.write("report.html", page(&context, results.verdict, &subject, top, figures)?)
}

/// The page for a history that came from anywhere.
pub fn check_page(source: &str, command: &str, history: &History, report: &Report) -> Result<String> {
    let recording = &Recording::untimed(history);
    let timeline = &Timeline::new(recording, history, report)?;
    let clients = Clients::guessed(&timeline.ops);
    let (anomalies, secrets) = (&report.anomalies, Secrets::default());
    let context = Context { timeline, recording, report, anomalies, clients, run: None, secrets };
    let top = html! {
        (header::of_check(&context, source, command, history.warnings()))
        (anomaly::section(&context, &stories(&context, None), None))
    };
    page(&context, report.verdict, source, top, html! {})
}

/// Its title is enough to tell one browser tab from the next.
fn page(context: &Context, verdict: Verdict, subject: &str, top: Markup, figures: Markup) -> Result<String> {
    let kind = context.kinds().first().map(|places| format!(": {}", context.anomalies[places[0]].kind));
    let body = html! {
        (top)
        @if let Some(chart) = &context.report.summary.chart { (chart::section(chart, context.recording)?) }
        (timeline::section(context)?)
        (figures)
    };
    Ok(layout::page(&format!("{verdict}{} · {subject}", kind.unwrap_or_default()), body))
}
