//! Latency tables, histograms and percentile curves.

use crate::analysis::latency::{ByFunction, Latencies};
use crate::analysis::words::{grouped, rounded};
use hdrhistogram::Histogram;
use maud::{Markup, html};

const OUTCOMES: [&str; 3] = ["ok", "failed", "unknown"];
const PERCENTILES: [(&str, f64); 6] =
    [("p50", 50.0), ("p90", 90.0), ("p99", 99.0), ("p99.9", 99.9), ("p99.99", 99.99), ("max", 100.0)];
/// Both charts run from 10 µs to 10 s, which in nanoseconds is these powers of ten.
const DECADES: (f64, f64) = (4.0, 10.0);
const DECADE_NAMES: [&str; 7] = ["10 µs", "0.1 ms", "1 ms", "10 ms", "0.1 s", "1 s", "10 s"];

/// Where a latency lies, from 0 to 1 along the latency axis.
pub(super) fn place(nanoseconds: u64) -> f64 {
    (((nanoseconds.max(1) as f64).log10() - DECADES.0) / (DECADES.1 - DECADES.0)).clamp(0.0, 1.0)
}

/// A chart's horizontal line for each power of ten, `spacing` apart from `bottom` upwards.
pub(super) fn latency_axis(bottom: usize, spacing: usize) -> Markup {
    html! {
        @for (decade, name) in DECADE_NAMES.iter().enumerate() {
            @let y = bottom - spacing * decade;
            line.grid x1="55" x2="517" y1=(y) y2=(y) {}
            text.faint x="50" y=(y + 4) text-anchor="end" { (name) }
        }
    }
}

pub(super) fn section(all: &ByFunction) -> Markup {
    html! {
        section #latency {
            h2 { "Latency" }
            p.faint {
                "In milliseconds, of the ok operations. “Faulty” ones overlapped a fault. “Settling” is start-up, the \
                 wait for service after a fault, and the final reads. The rest is “calm”."
            }
            div.scrolls { table.wraps {
                tr.titles {
                    th.name { "Operation" }
                    @for name in OUTCOMES { th.number { (name) } }
                    @for (name, _) in PERCENTILES { th.number { (name) } }
                }
                @for (f, periods) in all {
                    (row(f, "all", &periods.all))
                    (row(f, "calm", &periods.calm))
                    (row(f, "faulty", &periods.faulty))
                    (row(f, "settling", &periods.settling))
                }
            } }
            @for (f, periods) in all { (charts(f, &[("calm", &periods.calm.ok.0), ("faulty", &periods.faulty.ok.0)])) }
        }
    }
}

fn row(f: &str, period: &str, latencies: &Latencies) -> Markup {
    let milliseconds = |percentile| rounded(latencies.ok.0.value_at_percentile(percentile) as f64 / 1e6);
    html! {
        tr.faint[period != "all"] data-row={ (f) " " (period) } {
            td.name { (f) ", " (period) }
            @for (name, count) in OUTCOMES.into_iter().zip([latencies.ok.0.len(), latencies.failed, latencies.unknown]) {
                td.number data-label=(name) { (grouped(count)) }
            }
            @for (name, percentile) in PERCENTILES {
                td.number data-label=(name) { @if latencies.ok.0.is_empty() { "–" } @else { (milliseconds(percentile)) } }
            }
        }
    }
}

/// A histogram and a percentile curve, with a line in each for every series.
pub(super) fn charts(title: &str, series: &[(&str, &Histogram<u64>)]) -> Markup {
    let series: Vec<_> = series.iter().enumerate().filter(|(_, (_, histogram))| !histogram.is_empty()).collect();
    let legend =
        html! { @for (style, (name, _)) in &series { " " span class={ "key series" (style % 6) } { (name) } } };
    let bins = |histogram: &Histogram<u64>| {
        let mut bins = [0; 60];
        histogram.iter_recorded().for_each(|value| {
            bins[((place(value.value_iterated_to()) * 60.0) as usize).min(59)] += value.count_at_value()
        });
        bins
    };
    let top = series.iter().flat_map(|(_, (_, histogram))| bins(histogram)).max().unwrap_or(1).max(10).ilog10() + 1;
    let height =
        |count: u64| if count == 0 { 0.0 } else { 150.0 * ((count as f64).log10() + 0.3) / (f64::from(top) + 0.3) };
    html! {
        div.columns {
            figure {
                figcaption { b { (title) } ": operations by latency" (legend) }
                svg.chart viewBox="0 0 540 185" role="img" aria-label={ "Histogram of " (title) " latency" } {
                    @for (decade, name) in DECADE_NAMES.iter().enumerate() {
                        text.faint x=(55 + 77 * decade) y="178" text-anchor="middle" { (name) }
                    }
                    @for count in (0..=top).map(|power| 10u64.pow(power)) {
                        line.grid x1="55" x2="517" y1=(160.0 - height(count)) y2=(160.0 - height(count)) {}
                        text.faint x="50" y=(164.0 - height(count)) text-anchor="end" {
                            @if count < 1_000_000 { (grouped(count)) } @else { (count / 1_000_000) "M" }
                        }
                    }
                    @for (style, (_, histogram)) in &series {
                        path class={ "filled series" (style % 6) }
                            d={ "M55 160" @for count in bins(histogram) { (format!("V{:.1}h7.7", 160.0 - height(count))) } "V160" } {}
                    }
                }
            }
            figure {
                figcaption { b { (title) } ": latency by percentile" (legend) }
                svg.chart viewBox="0 0 540 185" role="img" aria-label={ "Percentile curve of " (title) " latency" } {
                    @for (nines, name) in ["p0", "p90", "p99", "p99.9", "p99.99"].iter().enumerate() {
                        text.faint x=(55 + 115 * nines) y="178" text-anchor="middle" { (name) }
                    }
                    (latency_axis(160, 25))
                    @for (style, (_, histogram)) in &series {
                        @let point = |step: u32| {
                            let nines = f64::from(step) / 25.0;
                            format!("{:.1},{:.1} ", 55.0 + 115.0 * nines, 160.0 - 150.0 * place(histogram.value_at_quantile(1.0 - 0.1f64.powf(nines))))
                        };
                        polyline class={ "series" (style % 6) } points=((0..=100).map(point).collect::<String>()) {}
                    }
                }
            }
        }
    }
}
