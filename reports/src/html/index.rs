//! The page that lists the runs of a batch.

use super::layout::{badge, command, date, page};
use super::story;
use crate::analysis::words::{counted, grouped};
use crate::text::meaning::meaning;
use crate::{Batch, Cause, Entry, Failure};
use checker::Verdict;
use maud::{Markup, html};

const FIGURES: [&str; 3] = ["ok", "faults", "shard moves"];

/// A batch's `index.html`.
pub fn index_page(batch: &Batch, verdict: Verdict, causes: &[Cause]) -> String {
    let mut runs: Vec<_> = batch.runs.iter().collect();
    runs.sort_by_key(|run| std::cmp::Reverse(run.verdict().unwrap_or(Verdict::Invalid)));
    let unlisted = batch.skipped.saturating_sub(batch.unstarted.len());
    let has_shards = runs.iter().flat_map(|run| &run.results).any(|results| results.coverage.shard_moves > 0);
    let figures = if has_shards { &FIGURES[..] } else { &FIGURES[..2] };
    let body = html! {
        header {
            h1 { (badge(&verdict.to_string())) " " (batch.tally()) }
            @for gap in &batch.gaps { p.note { (gap) } }
            dl #summary {
                dt { "Started" } dd { (date(&batch.started)) }
                dt { "Target" } dd { (batch.target) }
                dt { "Version" } dd { "Shardquake " (env!("CARGO_PKG_VERSION")) }
                dt { "Command" } dd { (command(&batch.command)) }
            }
            @if !batch.never_reached().is_empty() {
                details {
                    summary { "Never reached: " (batch.never_reached().len()) " rare paths" }
                    p { @for mark in batch.never_reached() { code.word { (mark) } " " } }
                }
            }
        }
        (by_cause(batch, causes))
        (failures(&batch.failures()))
        section {
            table.wraps {
                tr.titles { th { "Verdict" } th { "Run" } @for name in figures { th.number { (name) } } th { "Findings" } }
                @for run in runs { (row(run, figures, &run.outcome())) }
                @for run in &batch.unstarted { (row(run, figures, "not started")) }
                @if unlisted > 0 { tr { td { (badge("not started")) } td colspan=(figures.len() + 2) { (grouped(unlisted as u64)) " more runs" } } }
            }
        }
    };
    page(&format!("{} · {}", batch.tally(), batch.target), body)
}

fn by_cause(batch: &Batch, causes: &[Cause]) -> Markup {
    let valid = batch.runs.iter().filter(|run| run.verdict() == Some(Verdict::Valid)).count();
    html! {
        @if !causes.is_empty() {
            section #causes {
                h2 { "Failures by cause" }
                p.faint { "A run is grouped by its first anomaly and the circumstances of that. One bug may show in several groups." }
                @for cause in causes {
                    @let Cause { digest, runs, near, shared, comparison, .. } = cause;
                    div.cause {
                        h3 { (cause.title()) }
                        dl {
                            dt { "Runs" }
                            dd { @for name in runs { a.word href={ "./" (name) "/report.html" } { (name) } " " } }
                            dt { "Near it in each" }
                            dd { @if near.is_empty() { "no one kind of fault" } (near.join(", ")) }
                            @if !shared.is_empty() {
                                dt { "Each had" }
                                dd { @for (name, count) in shared { div { (name) " " span.faint { "(so did " (count) " of " (counted(valid, "valid run")) ")" } } } }
                            }
                            @if !digest.highlights.is_empty() {
                                dt { "In the first" } dd { (digest.highlights.join(" ")) }
                            }
                        }
                        @if let Some(comparison) = comparison { (story::compared(comparison)) }
                    }
                }
            }
        }
    }
}

fn failures(failures: &[Failure]) -> Markup {
    html! {
        @if !failures.is_empty() {
            section #failures {
                h2 { "Failures by kind" }
                @for Failure { kind, runs, of, rate, shortest } in failures {
                    h3 { (kind) ": " (runs) " of " (of) " runs (" (format!("{:.0}", rate * 100.0)) "%)" }
                    p {
                        (meaning(kind)) ". The shortest example is "
                        a href={ "./" (shortest.name) "/report.html" } { (shortest.name) }
                        ", where it shows after " (format!("{:.1}", shortest.load_seconds)) " s of load:"
                    }
                    p.faint { (shortest.anomaly.explanation) }
                    p { (command(shortest.repeat)) }
                }
            }
        }
    }
}

fn row(run: &Entry, names: &[&str], outcome: &str) -> Markup {
    html! {
        tr {
            td { (badge(outcome)) }
            @if let Some(results) = &run.results {
                td { a href={ "./" (run.name) "/report.html" } { (run.name) } }
                @let figures = [results.ops.ok, results.faults.values().sum(), results.coverage.shard_moves];
                @for (figure, name) in figures.into_iter().zip(names) { td.number data-label=(name) { (grouped(figure)) } }
            } @else { td colspan=(names.len() + 1) { (run.name) } }
            td.findings {
                @for finding in run.findings() { p { (finding) } }
                @if run.verdict() != Some(Verdict::Valid) { (command(&run.repeat)) }
            }
        }
    }
}
