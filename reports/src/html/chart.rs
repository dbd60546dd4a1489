//! The checker's own picture, such as a bank's total over time.

use crate::analysis::recording::Recording;
use anyhow::Result;
use checker::{Chart, Curve};
use maud::{Markup, html};

/// A curve is cut into this many stretches, and the lowest and the highest point of each are drawn.
const STRETCHES: usize = 500;
const LEFT: f64 = 70.0;
const RIGHT: f64 = 990.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = 190.0;

fn extremes(curve: &Curve) -> Vec<(u64, f64)> {
    let by_value = |one: &&(u64, f64), other: &&(u64, f64)| one.1.total_cmp(&other.1);
    let stretches = curve.points.chunks(curve.points.len().div_ceil(STRETCHES).max(1));
    let mut points: Vec<_> = stretches
        .flat_map(|points| [points.iter().min_by(by_value), points.iter().max_by(by_value)])
        .flatten()
        .copied()
        .collect();
    points.sort_by_key(|&(index, _)| index);
    points.dedup();
    points
}

/// The chart with each point at its time, or in other tools' histories at its index.
pub(super) struct Plot<'a> {
    chart: &'a Chart,
    recording: &'a Recording,
    curves: Vec<Vec<(u64, f64)>>,
}

impl<'a> Plot<'a> {
    pub fn by_index(chart: &'a Chart, recording: &'a Recording) -> Plot<'a> {
        Plot { chart, recording, curves: chart.curves.iter().map(extremes).collect() }
    }

    pub fn by_time(chart: &'a Chart, recording: &'a Recording) -> Result<Plot<'a>> {
        let mut plot = Plot::by_index(chart, recording);
        let indices = plot.curves.iter().flatten().map(|&(index, _)| index);
        let times = recording.timings.look_up(indices, |op| op.start)?;
        plot.curves.iter_mut().flatten().for_each(|(place, _)| *place = times[place]);
        Ok(plot)
    }

    fn tick(&self, place: u64) -> String {
        if self.recording.timed { format!("{:.1} s", place as f64 / 1e9) } else { format!("#{place}") }
    }

    pub fn section(&self) -> Markup {
        let points = || self.curves.iter().flatten();
        let Some(end) = points().map(|&(place, _)| place.max(1)).max() else { return html! {} };
        let lowest = points().map(|&(_, value)| value).fold(f64::INFINITY, f64::min) - 1.0;
        let highest = points().map(|&(_, value)| value).fold(f64::NEG_INFINITY, f64::max) + 1.0;
        let x = |place: u64| (LEFT + (RIGHT - LEFT) * place.min(end) as f64 / end as f64).round();
        let y = |value: f64| (BOTTOM - (BOTTOM - TOP) * (value - lowest) / (highest - lowest)).round();
        let faults = self.recording.faults.iter().filter(|fault| self.recording.timed && fault.is_harmful());
        html! {
            section #chart {
                h2 { (self.chart.title) }
                p {
                    @for (style, curve) in self.chart.curves.iter().enumerate() { span class={ "key series" (style) } { (curve.name) } " " }
                    @if faults.clone().next().is_some() { span.faint { " Faults are shaded." } }
                }
                div.scrolls { svg.chart.wide viewBox="0 0 1020 215" role="img" aria-label=(self.chart.title) {
                    @for fault in faults.take(STRETCHES) {
                        rect.band x=(x(fault.start)) y=(TOP) width=(x(self.recording.end_of(fault)) - x(fault.start)) height=(BOTTOM - TOP) {}
                    }
                    @for value in [lowest, ((lowest + highest) / 2.0).round(), highest] {
                        line.grid x1=(LEFT) x2=(RIGHT) y1=(y(value)) y2=(y(value)) {}
                        text.faint x=(LEFT - 6.0) y=(y(value) + 4.0) text-anchor="end" { (value) }
                    }
                    @for place in (0..=4).map(|quarter| (end as f64 * f64::from(quarter) / 4.0) as u64) {
                        text.faint x=(x(place)) y="208" text-anchor="middle" { (self.tick(place)) }
                    }
                    @for (style, curve) in self.curves.iter().enumerate().skip(1) {
                        polyline class={ "series" (style) } points={ @for &(place, value) in curve { (x(place)) "," (y(value)) " " } } {}
                    }
                    g.series0 { @for &(place, value) in self.curves.iter().take(1).flatten() { circle cx=(x(place)) cy=(y(value)) r="2" {} } }
                } }
            }
        }
    }
}
