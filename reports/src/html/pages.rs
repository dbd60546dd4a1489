//! The pages for one run and for one history.

use super::chart::Plot;
use super::layout::{Subject, page};
use super::series::Series;
use super::{anomaly, header, latency, outages, timeline};
use crate::analysis::clients::Clients;
use crate::{Recording, Results, RunFolder};
use anyhow::Result;
use checker::{History, Report};
use maud::html;

/// A run's `report.html`.
pub fn run_page(
    run: &RunFolder,
    results: &Results,
    history: &History,
    recording: &Recording,
    report: &Report,
) -> Result<String> {
    // A workload that drives itself has no steady demand to measure service by, and numbers its own clients.
    let is_paced = run.scope().paced;
    let ops = &recording.ops;
    let clients = if is_paced { Clients::counted(ops, run.info.settings.concurrency) } else { Clients::guessed(ops) };
    let outages = if is_paced { recording.outages()? } else { Default::default() };
    let latencies = recording.latencies(&outages.all)?;
    let subject = Subject { history, recording, report, anomalies: &results.anomalies, clients, run: Some(run) };
    let body = html! {
        (header::of_run(&subject, run, results, &latencies, is_paced.then(|| outages::in_brief(&outages))))
        (anomaly::section(&subject))
        @if let Some(chart) = &report.summary.chart { (Plot::by_time(chart, recording)?.section()) }
        (timeline::section(&subject, Some(Series::of(recording)?)))
        (outages::section(&subject, &outages))
        (latency::section(&latencies))
    };
    Ok(page(&results.verdict.to_string(), body))
}

/// The page for a history that came from anywhere.
pub fn check_page(source: &str, command: &str, history: &History, report: &Report) -> String {
    let recording = &Recording::untimed(history, report);
    let clients = Clients::guessed(&recording.ops);
    let subject = Subject { history, recording, report, anomalies: &report.anomalies, clients, run: None };
    let body = html! {
        (header::of_check(&subject, source, command))
        (anomaly::section(&subject))
        @if let Some(chart) = &report.summary.chart { (Plot::by_index(chart, recording).section()) }
        (timeline::section(&subject, None))
    };
    page(&report.verdict.to_string(), body)
}
