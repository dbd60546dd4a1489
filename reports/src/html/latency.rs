//! Latency tables, histograms and percentile curves.

use super::layout::{legend, polyline, table};
use crate::analysis::latency::{ByFunction, Latencies, Periods};
use crate::analysis::words::{grouped, rounded};
use hdrhistogram::Histogram;
use itertools::{Itertools, chain};
use maud::{Markup, html};

const TITLES: [&str; 10] = ["Operation", "ok", "failed", "unknown", "p50", "p90", "p99", "p99.9", "p99.99", "max"];
const PERCENTILES: [f64; 6] = [50.0, 90.0, 99.0, 99.9, 99.99, 100.0];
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

/// A chart, `height` units high, under its caption.
pub(super) fn figure(caption: Markup, label: String, height: u32, chart: Markup) -> Markup {
    html! { figure { figcaption { (caption) } svg.chart viewBox={ "0 0 540 " (height) } role="img" aria-label=(label) { (chart) } } }
}

pub(super) fn section(all: &ByFunction) -> Markup {
    let mut rows = vec![TITLES.map(String::from).to_vec()];
    for (f, Periods { all, calm, faulty, settling }) in all {
        let periods = [("all", all), ("calm", calm), ("faulty", faulty), ("settling", settling)];
        rows.extend(periods.map(|(period, latencies)| row(format!("{f}, {period}"), latencies)));
    }
    html! {
        section #latency {
            h2 { "Latency" }
            p.faint {
                "In milliseconds, of the ok operations. “Faulty” ones overlapped a fault. “Settling” is start-up, the \
                 wait for service after a fault, and the final reads. The rest is “calm”."
            }
            (table(&rows, |name| !name.ends_with(", all")))
            @for (f, periods) in all { (charts(f, [("calm".into(), &periods.calm.ok.0), ("faulty".into(), &periods.faulty.ok.0)])) }
        }
    }
}

fn row(name: String, Latencies { ok, failed, unknown }: &Latencies) -> Vec<String> {
    let time = |rank| if ok.0.is_empty() { "–".into() } else { rounded(ok.0.value_at_percentile(rank) as f64 / 1e6) };
    chain!([name], [ok.0.len(), *failed, *unknown].map(grouped), PERCENTILES.map(time)).collect()
}

/// A histogram and a percentile curve, with a line in each for every series.
pub(super) fn charts<'a>(title: &str, series: impl IntoIterator<Item = (String, &'a Histogram<u64>)>) -> Markup {
    let series = series.into_iter().enumerate().filter(|(_, (_, histogram))| !histogram.is_empty()).collect_vec();
    let caption =
        |what| html! { b { (title) } ": " (what) (legend(series.iter().map(|(style, (name, _))| (*style, name)))) };
    let top = series.iter().flat_map(|(_, (_, histogram))| bins(histogram)).max().unwrap_or(1).max(10).ilog10() + 1;
    let y = |count: u64| 160.0 - 150.0 * ((count as f64).log10() + 0.3).max(0.0) / (f64::from(top) + 0.3);
    let histograms = html! {
        @for (decade, name) in DECADE_NAMES.iter().enumerate() { text.faint x=(55 + 77 * decade) y="178" text-anchor="middle" { (name) } }
        @for count in (0..=top).map(|power| 10u64.pow(power)) {
            line.grid x1="55" x2="517" y1=(y(count)) y2=(y(count)) {}
            text.faint x="50" y=(y(count) + 4.0) text-anchor="end" {
                @if count < 1_000_000 { (grouped(count)) } @else { (count / 1_000_000) "M" }
            }
        }
        @for (style, (_, histogram)) in &series {
            path class={ "filled series" (style % 6) }
                d={ "M55 160" @for count in bins(histogram) { (format!("V{:.1}h7.7", y(count))) } "V160" } {}
        }
    };
    let curves = html! {
        @for (nines, name) in ["p0", "p90", "p99", "p99.9", "p99.99"].iter().enumerate() {
            text.faint x=(55 + 115 * nines) y="178" text-anchor="middle" { (name) }
        }
        (latency_axis(160, 25))
        @for (style, (_, histogram)) in &series {
            @let level = |nines| 160.0 - 150.0 * place(histogram.value_at_quantile(1.0 - 0.1f64.powf(nines)));
            (polyline(*style, (0..=100).map(|step| f64::from(step) / 25.0).map(|nines| (55.0 + 115.0 * nines, level(nines)))))
        }
    };
    html! {
        div.columns {
            (figure(caption("operations by latency"), format!("Histogram of {title} latency"), 185, histograms))
            (figure(caption("latency by percentile"), format!("Percentile curve of {title} latency"), 185, curves))
        }
    }
}

fn bins(histogram: &Histogram<u64>) -> [u64; 60] {
    let mut bins = [0; 60];
    for value in histogram.iter_recorded() {
        bins[((place(value.value_iterated_to()) * 60.0) as usize).min(59)] += value.count_at_value();
    }
    bins
}
