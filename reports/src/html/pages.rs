//! The pages for one run and for one history.

use super::chart::Plot;
use super::context::Context;
use super::layout::page;
use super::{anomaly, header, latency, outages, timeline};
use crate::analysis::clients::Clients;
use crate::analysis::latency::by_function;
use crate::analysis::outages::Outages;
use crate::analysis::recording::Recording;
use crate::analysis::series::Series;
use crate::analysis::timeline::Timeline;
use crate::folder::results::Results;
use crate::folder::run::RunFolder;
use anyhow::Result;
use checker::{History, Report, Verdict};
use maud::html;

/// A run's `report.html`.
pub fn run_page(run: &RunFolder, results: &Results, timeline: &Timeline, report: &Report) -> Result<String> {
    // A workload that drives itself has no steady demand to measure service by, and numbers its own clients.
    let is_paced = run.scope().paced;
    let Timeline { recording, ops } = timeline;
    let clients = if is_paced { Clients::counted(ops, run.info.settings.concurrency) } else { Clients::guessed(ops) };
    let outages = if is_paced { Outages::during_load(recording)? } else { Outages::default() };
    let latencies = by_function(recording, &outages.all)?;
    let context = Context { timeline, recording, report, anomalies: &results.anomalies, clients, run: Some(run) };
    let body = html! {
        (header::of_run(&context, run, results, &latencies, is_paced.then(|| outages::in_brief(&outages))))
        (anomaly::section(&context))
        @if let Some(chart) = &report.summary.chart { (Plot::by_time(chart, recording)?.section()) }
        (timeline::section(&context, Some(Series::of(recording)?)))
        (outages::section(&context, &outages))
        (latency::section(&latencies))
    };
    let test = format!("{} on {}", run.info.settings.workload, run.info.settings.target);
    Ok(page(&title(&context, results.verdict, &test), body))
}

/// The page for a history that came from anywhere.
pub fn check_page(source: &str, command: &str, history: &History, report: &Report) -> String {
    let recording = &Recording::untimed(history);
    let timeline = &Timeline::by_position(recording, history, report);
    let clients = Clients::guessed(&timeline.ops);
    let context = Context { timeline, recording, report, anomalies: &report.anomalies, clients, run: None };
    let body = html! {
        (header::of_check(&context, source, command, history.warnings()))
        (anomaly::section(&context))
        @if let Some(chart) = &report.summary.chart { (Plot::by_index(chart, recording).section()) }
        (timeline::section(&context, None))
    };
    page(&title(&context, report.verdict, source), body)
}

/// Enough to tell one browser tab from the next.
fn title(context: &Context, verdict: Verdict, subject: &str) -> String {
    match context.kinds().first() {
        Some(places) => format!("{verdict}: {} · {subject}", context.anomalies[places[0]].kind),
        None => format!("{verdict} · {subject}"),
    }
}
