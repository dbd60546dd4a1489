//! The pages for one run and for one history.

use super::context::Context;
use super::{anomaly, chart, header, latency, layout, outages, sites, timeline};
use crate::analysis::clients::Clients;
use crate::analysis::latency::by_function;
use crate::analysis::outages::Outages;
use crate::{Recording, Results, RunFolder, Timeline};
use anyhow::Result;
use checker::{History, Report, Verdict};
use maud::{Markup, html};

/// A run's `report.html`.
pub fn run_page(run: &RunFolder, results: &Results, timeline: &Timeline, report: &Report) -> Result<String> {
    // A workload that drives itself has no steady demand to measure service by, and numbers its own clients.
    let is_paced = run.scope().paced;
    let (Timeline { recording, ops }, settings) = (timeline, &run.info.settings);
    let clients = if is_paced { Clients::counted(ops, settings.concurrency) } else { Clients::guessed(ops) };
    let outages = if is_paced { Outages::during_load(recording)? } else { Outages::default() };
    let latencies = by_function(recording, &outages.all)?;
    let context = Context { timeline, recording, report, anomalies: &results.anomalies, clients, run: Some(run) };
    let header = header::of_run(&context, run, results, &latencies, is_paced.then(|| outages::in_brief(&outages)));
    let figures = html! { (outages::section(&context, &outages)) (latency::section(&latencies)) (sites::section(&results.sites)) };
    page(&context, results.verdict, &format!("{} on {}", settings.workload, settings.target), header, figures)
}

/// The page for a history that came from anywhere.
pub fn check_page(source: &str, command: &str, history: &History, report: &Report) -> Result<String> {
    let recording = &Recording::untimed(history);
    let timeline = &Timeline::new(recording, history, report)?;
    let clients = Clients::guessed(&timeline.ops);
    let context = Context { timeline, recording, report, anomalies: &report.anomalies, clients, run: None };
    page(&context, report.verdict, source, header::of_check(&context, source, command, history.warnings()), html! {})
}

/// Its title is enough to tell one browser tab from the next.
fn page(context: &Context, verdict: Verdict, subject: &str, header: Markup, figures: Markup) -> Result<String> {
    let kind = context.kinds().first().map(|places| format!(": {}", context.anomalies[places[0]].kind));
    let body = html! {
        (header)
        (anomaly::section(context))
        @if let Some(chart) = &context.report.summary.chart { (chart::section(chart, context.recording)?) }
        (timeline::section(context)?)
        (figures)
    };
    Ok(layout::page(&format!("{verdict}{} · {subject}", kind.unwrap_or_default()), body))
}
