//! The checker's own picture, such as a bank's total over time.

use super::layout::{legend, polyline};
use crate::Recording;
use anyhow::Result;
use checker::{Chart, Curve};
use itertools::Itertools;
use maud::{Markup, html};

/// A curve is cut into this many stretches, and the lowest and the highest point of each are drawn.
const STRETCHES: usize = 500;
const LEFT: f64 = 70.0;
const RIGHT: f64 = 990.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = 190.0;

fn extremes(curve: &Curve) -> Vec<(u64, f64)> {
    let by_value = |one: &(u64, f64), other: &(u64, f64)| one.1.total_cmp(&other.1);
    let stretches = curve.points.chunks(curve.points.len().div_ceil(STRETCHES).max(1));
    let pairs = stretches.filter_map(|points| points.iter().copied().minmax_by(by_value).into_option());
    pairs.flat_map(<[_; 2]>::from).sorted_by_key(|&(index, _)| index).dedup().collect()
}

/// The chart with each point at its time, or in other tools' histories at its index.
pub(super) fn section(chart: &Chart, recording: &Recording) -> Result<Markup> {
    let mut curves = chart.curves.iter().map(extremes).collect_vec();
    if recording.timed {
        let times = recording.timings.look_up(curves.iter().flatten().map(|&(index, _)| index), |op| op.start)?;
        curves.iter_mut().flatten().for_each(|(place, _)| *place = times[place]);
    }
    let points = || curves.iter().flatten();
    let Some(end) = points().map(|&(place, _)| place.max(1)).max() else { return Ok(html! {}) };
    let lowest = points().map(|&(_, value)| value).fold(f64::INFINITY, f64::min) - 1.0;
    let highest = points().map(|&(_, value)| value).fold(f64::NEG_INFINITY, f64::max) + 1.0;
    let x = |place: u64| (LEFT + (RIGHT - LEFT) * place.min(end) as f64 / end as f64).round();
    let y = |value: f64| (BOTTOM - (BOTTOM - TOP) * (value - lowest) / (highest - lowest)).round();
    let tick = |place: u64| if recording.timed { format!("{:.1} s", place as f64 / 1e9) } else { format!("#{place}") };
    let faults = recording.faults.iter().filter(|fault| recording.timed && !fault.is_routine);
    Ok(html! {
        section #chart {
            h2 { (chart.title) }
            p {
                (legend(chart.curves.iter().map(|curve| &curve.name).enumerate()))
                @if faults.clone().next().is_some() { span.faint { " Faults are shaded." } }
            }
            div.scrolls { svg.chart.wide viewBox="0 0 1020 215" role="img" aria-label=(chart.title) {
                @for fault in faults.take(STRETCHES) {
                    rect.band x=(x(fault.start)) y=(TOP) width=(x(recording.end_of(fault)) - x(fault.start)) height=(BOTTOM - TOP) {}
                }
                @for value in [lowest, ((lowest + highest) / 2.0).round(), highest] {
                    line.grid x1=(LEFT) x2=(RIGHT) y1=(y(value)) y2=(y(value)) {}
                    text.faint x=(LEFT - 6.0) y=(y(value) + 4.0) text-anchor="end" { (value) }
                }
                @for place in (0..=4).map(|quarter| (end as f64 * f64::from(quarter) / 4.0) as u64) {
                    text.faint x=(x(place)) y="208" text-anchor="middle" { (tick(place)) }
                }
                @for (style, curve) in curves.iter().enumerate().skip(1) {
                    (polyline(style, curve.iter().map(|&(place, value)| (x(place), y(value)))))
                }
                g.series0 { @for &(place, value) in &curves[0] { circle cx=(x(place)) cy=(y(value)) r="2" {} } }
            } }
        }
    })
}
