//! A benchmark's page.

use super::latency::{charts, figure, latency_axis, place};
use super::layout::{command, date, legend, page, polyline, table};
use crate::analysis::words::{counted, grouped};
use crate::{Bench, Measurement};
use itertools::Itertools;
use maud::{Markup, html};

const TERMS: &str = "A node is one server of the system, whatever its role, and all of them ran on this machine. \
    “Errors” are operations that failed or timed out, and reads of the wrong value. “Cut off” are operations that were \
    unsent or still under way when a round ended. They have no latency, so they are in no percentile, and up to one \
    for each client in each round is usual. “Node CPU” is that of all the nodes, and “Node MB” the memory of the largest.";

/// A benchmark's `report.html`.
pub fn bench_page(bench: &Bench) -> String {
    let all = || bench.measurements.iter();
    let title = format!("Benchmark of {}", all().map(|measured| &measured.target).unique().join(" and "));
    let body = html! {
        header {
            h1 { (title) }
            p.sentence #result { (bench.sentences().join(" ")) }
            dl #summary {
                dt { "Started" } dd { (date(&humantime::format_rfc3339_seconds(bench.started).to_string())) }
                dt { "Command" } dd { (command(&bench.command)) }
                dt { "Load" } dd { (bench.load) }
                dt { "Machine" } dd { (bench.machine) ", with " (counted(bench.cores, "core")) " that the nodes and the clients shared" }
                @for (target, words) in bench.conditions_in_words() { dt { (target) } dd { (words) } }
            }
            @for note in &bench.notes { p.note { (note) } }
        }
        @for (place, rows) in bench.tables().iter().enumerate() {
            section { (table(rows, |_| false)) @if place == 0 { p.faint #terms { (TERMS) } } }
        }
        section { h2 { "Throughput against latency" } div.columns { (curves(bench, "Median", 0.5)) (curves(bench, "p99", 0.99)) } }
        section {
            h2 { "Latency" }
            p.faint {
                "Of every operation that ended, failed ones included. At a fixed rate it counts from when the operation was due."
            }
            @for clients in all().map(|measured| measured.concurrency).unique() {
                @let alike = all().filter(|one| one.concurrency == clients);
                (charts(&counted(clients, "client"), alike.map(|one| (one.series(), &one.total.latency.0))))
            }
        }
    };
    page(&title, body)
}

/// A line for each target, with a point for each number of clients.
fn curves(bench: &Bench, name: &str, quantile: f64) -> Markup {
    let targets = || bench.measurements.iter().map(Measurement::series).unique().enumerate();
    let most = bench.measurements.iter().map(Measurement::ops_per_second).fold(4.0, f64::max);
    let unit = 10f64.powf((most / 4.0).log10().floor());
    let step = (most / 4.0 / unit).ceil() * unit;
    let x = |one: &Measurement| (55.0 + 113.0 * one.ops_per_second() / step).round();
    let y = |one: &Measurement| (250.0 - 240.0 * place(one.total.latency.0.value_at_quantile(quantile))).round();
    let chart = html! {
        @for tick in 0..=4 { text.faint x=(55 + 113 * tick) y="268" text-anchor="middle" { (grouped(step as u64 * tick)) } }
        (latency_axis(250, 40))
        @for (style, target) in targets() {
            @let points = bench.measurements.iter().filter(|one| one.series() == target);
            (polyline(style, points.clone().map(|one| (x(one), y(one)))))
            @for one in points {
                circle class={ "series" (style % 6) } cx=(x(one)) cy=(y(one)) r="3.5" {}
                text x=(x(one)) y=(y(one) - 8.0) text-anchor="middle" { (one.concurrency) }
            }
        }
    };
    let caption = html! { b { (name) } " by operations a second; each point names its clients" (legend(targets())) };
    figure(caption, format!("{name} latency against throughput"), 275, chart)
}
