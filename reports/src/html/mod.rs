//! Self-contained pages. maud escapes all text, and the script only ever sets `textContent`.

mod anomaly;
mod bench;
mod context;
mod diagram;
mod lanes;
mod latency;
mod timeline;

pub(crate) use bench::bench_page;

use crate::{Batch, Recording, Results, RunFolder, results::by_kind};
use checker::{Counts, History, Report, Verdict};
use maud::{DOCTYPE, Markup, PreEscaped, html};

/// What the parts of a page draw on.
struct Subject<'a> {
    history: &'a History,
    recording: &'a Recording,
    report: &'a Report,
    run: Option<&'a RunFolder>,
}

fn page(title: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy"
                    content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";
                link rel="icon" href="data:,";
                title { (title) " · Shardquake" }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body { main { (body) } }
        }
    };
    page.into_string()
}

fn grouped(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

fn badge(outcome: &str) -> Markup {
    let mark = match outcome {
        "valid" => "✓",
        "invalid" => "✗",
        _ => "?",
    };
    html! { span class={ "badge " (outcome) } { (mark) " " (outcome) } }
}

fn heading(verdict: Verdict, anomalies: &[checker::Anomaly], notes: &[String]) -> Markup {
    let kinds: Vec<String> =
        by_kind(anomalies).iter().map(|group| format!("{} × {}", group.len(), group[0].kind)).collect();
    html! {
        h1 {
            (badge(&verdict.to_string())) " "
            @match verdict {
                Verdict::Valid => "One order of the operations explains every answer",
                Verdict::Unknown => "This proved nothing either way",
                Verdict::Invalid => (kinds.join(", ")),
            }
        }
        @for note in notes { p.note { (note) } }
    }
}

fn counts(ops: Counts) -> Markup {
    html! {
        dt { "Operations" } dd {
            b { (grouped(ops.ok)) } " succeeded, " b { (grouped(ops.fail)) } " failed, " b { (grouped(ops.info)) }
                " ended with the outcome unknown"
        }
    }
}

/// A run's `report.html`.
pub fn run_page(
    run: &RunFolder,
    results: &Results,
    history: &History,
    recording: &Recording,
    report: &Report,
) -> String {
    let (subject, settings) = (Subject { history, recording, report, run: Some(run) }, &run.info.settings);
    let figures = |items: Vec<(u64, &str)>| {
        html! {
            @if items.is_empty() { "none" }
            @for (place, (count, name)) in items.iter().enumerate() {
                @if place > 0 { ", " } b { (grouped(*count)) } " " (name)
            }
        }
    };
    let body = html! {
        header {
            (heading(results.verdict, &results.anomalies, &results.notes))
            dl {
                dt { "Test" }
                dd {
                    "The " (settings.workload) " workload on " (settings.target)
                    @if settings.workload != "mapreduce" { ", " (settings.concurrency) " clients" }
                    ", started " (run.info.started.get(..19).unwrap_or_default().replace('T', " ")) " UTC"
                    @if let Some(bug) = &settings.plant { ", with the planted bug " b { (bug) } }
                }
                (counts(results.ops))
                dt { "Faults" } dd { (figures(results.faults.iter().map(|(name, &count)| (count, &**name)).collect())) }
                @let exercised = results.coverage.listed();
                @if !exercised.is_empty() { dt { "Exercised" } dd { (figures(exercised)) } }
                dt { "Repeat with" } dd { code.command { (run.info.repeat) } }
            }
        }
        (anomaly::section(&subject, &results.anomalies, &results.anomaly_seconds))
        (timeline::section(&subject))
        (latency::section(recording))
    };
    page(&results.verdict.to_string(), body)
}

/// The page for a history that came from anywhere.
pub fn check_page(source: &str, command: &str, history: &History, report: &Report) -> String {
    let recording = &Recording::untimed(history, report);
    let subject = Subject { history, recording, report, run: None };
    let keys = |verdict| report.keys.iter().filter(|key| key.verdict == verdict).count();
    let body = html! {
        header {
            (heading(report.verdict, &report.anomalies, &[history.warnings(), &report.notes].concat()))
            dl {
                dt { "History" } dd { (source) }
                (counts(report.ops))
                dt { "Keys" } dd {
                    (keys(Verdict::Valid)) " valid, " (keys(Verdict::Invalid)) " invalid, " (keys(Verdict::Unknown))
                        " unknown"
                }
                dt { "Repeat with" } dd { code.command { (command) } }
            }
        }
        (anomaly::section(&subject, &report.anomalies, &[]))
        (timeline::section(&subject))
    };
    page(&report.verdict.to_string(), body)
}

pub(crate) fn index_page(batch: &Batch) -> String {
    let mut runs: Vec<_> = batch.runs.iter().collect();
    runs.sort_by_key(|run| std::cmp::Reverse(run.results.as_ref().map_or(Verdict::Invalid, |results| results.verdict)));
    let body = html! {
        header { h1 { (badge(&batch.verdict().to_string())) " " (batch.tally()) } }
        section.scrolls {
            table {
                tr {
                    th { "Verdict" } th { "Run" } th.number { "Succeeded" } th.number { "Faults" }
                        th.number { "Shard moves" } th { "Findings" }
                }
                @for run in runs {
                    tr {
                        td { (badge(&run.outcome())) }
                        @if let Some(results) = &run.results {
                            td { a href={ "./" (run.name) "/report.html" } { (run.name) } }
                            @for figure in [results.ops.ok, results.faults.values().sum(), results.coverage.shard_moves] { td.number { (grouped(figure)) } }
                        } @else { td colspan="4" { (run.name) } }
                        td {
                            @for finding in run.findings() { p { (finding) } }
                            @if run.outcome() != "valid" { code.command { (run.repeat) } }
                        }
                    }
                }
            }
        }
    };
    page(&batch.tally(), body)
}
