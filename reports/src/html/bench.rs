//! A benchmark's page.

use super::latency::{charts, latency_axis, place};
use super::layout::{command, page};
use crate::analysis::words::{counted, grouped};
use crate::folder::bench::Bench;
use crate::folder::measurement::Measurement;
use maud::{Markup, html};

/// The items without repeats, in the order in which they first come.
fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut distinct = Vec::new();
    for item in items {
        if !distinct.contains(&item) {
            distinct.push(item);
        }
    }
    distinct
}

/// A benchmark's `report.html`.
pub fn bench_page(bench: &Bench) -> String {
    let targets = distinct(bench.measurements.iter().map(|measured| &*measured.target));
    let sweep = distinct(bench.measurements.iter().map(|measured| measured.concurrency));
    let series = distinct(bench.measurements.iter().map(Measurement::series));
    let title = format!("Benchmark of {}", targets.join(" and "));
    let body = html! {
        header {
            h1 { (title) }
            dl {
                dt { "Command" } dd { (command(&bench.command)) }
                dt { "Load" } dd { (bench.load) }
                dt { "Machine" } dd { (bench.cores) " cores, shared by the nodes and the clients" }
                @for (target, words) in bench.conditions_in_words() { dt { (target) } dd { (words) } }
            }
            @for note in &bench.notes { p.note { (note) } }
        }
        @for table in bench.tables() {
            section { div.scrolls { table.wraps {
                tr.titles { @for (column, name) in table[0].iter().enumerate() { th.number[column > 0].name[column == 0] { (name) } } }
                @for row in &table[1..] {
                    tr {
                        td.name { (row[0]) }
                        @for (name, cell) in table[0].iter().zip(row).skip(1) { td.number data-label=(name) { (cell) } }
                    }
                }
            } } }
        }
        section { h2 { "Throughput against latency" } (curves(bench, &series)) }
        section {
            h2 { "Latency" }
            p.faint {
                "Of every operation that ended, failed ones included. At a fixed rate it counts from when the operation was due."
            }
            @for &clients in &sweep {
                @let latencies: Vec<_> = bench.measurements.iter().filter(|one| one.concurrency == clients).map(|one| (one.series(), &one.total.latency.0)).collect();
                (charts(&counted(clients, "client"), &latencies.iter().map(|(name, latency)| (&**name, *latency)).collect::<Vec<_>>()))
            }
        }
    };
    page(&title, body)
}

/// A line for each target, with a point for each number of clients.
fn curves(bench: &Bench, targets: &[String]) -> Markup {
    let most = bench.measurements.iter().map(Measurement::ops_per_second).fold(4.0, f64::max);
    let unit = 10f64.powf((most / 4.0).log10().floor());
    let step = (most / 4.0 / unit).ceil() * unit;
    html! {
        div.columns { @for (name, quantile) in [("Median", 0.5), ("p99", 0.99)] {
            figure {
                figcaption {
                    b { (name) } " by operations a second; each point names its clients"
                    @for (style, target) in targets.iter().enumerate() {
                        " " span class={ "key series" (style % 6) } { (target) }
                    }
                }
                svg.chart viewBox="0 0 540 275" role="img" aria-label={ (name) " latency against throughput" } {
                    @for tick in 0..=4 {
                        text.faint x=(55 + 113 * tick) y="268" text-anchor="middle" { (grouped(step as u64 * tick)) }
                    }
                    (latency_axis(250, 40))
                    @for (style, target) in targets.iter().enumerate() {
                        @let point = |one: &Measurement| {
                            let height = 240.0 * place(one.total.latency.0.value_at_quantile(quantile));
                            ((55.0 + 113.0 * one.ops_per_second() / step).round(), (250.0 - height).round(), one.concurrency)
                        };
                        @let points: Vec<_> = bench.measurements.iter().filter(|one| one.series() == *target).map(point).collect();
                        g class={ "series" (style % 6) } {
                            polyline points={ @for (x, y, _) in &points { (x) "," (y) " " } } {}
                            @for (x, y, clients) in &points {
                                circle cx=(x) cy=(y) r="3.5" {}
                                text x=(x) y=(y - 8.0) text-anchor="middle" { (clients) }
                            }
                        }
                    }
                }
            }
        } }
    }
}
