//! The page that lists the runs of a batch.

use super::layout::{badge, grouped, page};
use crate::Batch;
use checker::Verdict;
use maud::html;

pub(crate) fn index_page(batch: &Batch) -> String {
    let mut runs: Vec<_> = batch.runs.iter().collect();
    runs.sort_by_key(|run| std::cmp::Reverse(run.results.as_ref().map_or(Verdict::Invalid, |results| results.verdict)));
    let body = html! {
        header { h1 { (badge(&batch.verdict().to_string())) " " (batch.tally()) } }
        @if !batch.never_reached().is_empty() {
            p.note { "Never reached: " @for mark in batch.never_reached() { code { (mark) } " " } }
        }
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
