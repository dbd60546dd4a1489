//! The pages for one run and for one history.

use super::layout::{Subject, badge, grouped, page};
use super::{anomaly, latency, timeline};
use crate::{Recording, Results, RunFolder, results::by_kind};
use checker::{Counts, History, Report, Verdict};
use maud::{Markup, html};

fn heading(verdict: Verdict, report: &Report, anomalies: &[checker::Anomaly], notes: &[String]) -> Markup {
    let kinds: Vec<String> =
        by_kind(anomalies).iter().map(|group| format!("{} × {}", group.len(), group[0].kind)).collect();
    html! {
        h1 {
            (badge(&verdict.to_string())) " "
            @match verdict {
                Verdict::Valid if report.keys.is_empty() => "The checker found nothing wrong",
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

fn knobs(results: &Results) -> Markup {
    html! {
        details {
            summary { (results.knobs.len()) " limits and shares" }
            p { @for (name, value) in &results.knobs { code { (name) "=" (value) } " " } }
        }
    }
}

fn reached(results: &Results) -> Markup {
    let (reached, missed): (Vec<_>, Vec<_>) = results.reached.iter().partition(|&(_, &count)| count > 0);
    html! {
        details {
            summary { (reached.len()) " reached, " (missed.len()) " not" }
            p { "Reached: " @for (name, &count) in reached { code { (name) } " × " (grouped(count)) " " } }
            p { "Not reached: " @for (name, _) in missed { code { (name) } " " } }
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
    let subject = Subject { history, recording, report, run: Some(run) };
    let settings = &run.info.settings;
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
            (heading(results.verdict, report, &results.anomalies, &results.notes))
            dl {
                dt { "Test" }
                dd {
                    "The " (settings.workload) " workload on " (settings.target)
                    @if run.scope().paced { ", " (settings.concurrency) " clients" }
                    ", started " (run.info.started.get(..19).unwrap_or_default().replace('T', " ")) " UTC"
                    @if let Some(bug) = &settings.plant { ", with the planted bug " b { (bug) } }
                }
                dt { "Load" } dd { (format!("{:.1} s of {} s", results.ran_seconds, settings.time_limit_seconds)) }
                (counts(results.ops))
                dt { "Faults" } dd { (figures(results.faults.iter().map(|(name, &count)| (count, &**name)).collect())) }
                @let exercised = results.coverage.listed();
                @if !exercised.is_empty() { dt { "Exercised" } dd { (figures(exercised)) } }
                @if !results.knobs.is_empty() { dt { "Knobs" } dd { (knobs(results)) } }
                @if !results.reached.is_empty() { dt { "Rare paths" } dd { (reached(results)) } }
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
            (heading(report.verdict, report, &report.anomalies, &[history.warnings(), &report.notes].concat()))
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
