//! The interactive timeline: its controls, and the data that `timeline.js` draws.

use super::context::Context;
use super::lanes;
use super::timeline_ops::{self, Packed};
use crate::analysis::series::Series;
use crate::analysis::words::grouped;
use anyhow::Result;
use maud::{Markup, PreEscaped, html};
use serde::Serialize;
use serde_json::Value;

const FILTERS: [(&str, &str); 5] =
    [("key", "Key"), ("f", "Operation"), ("outcome", "Outcome"), ("node", "Node"), ("client", "Client")];

/// Times are in microseconds.
#[derive(Serialize)]
struct Data {
    timed: bool,
    start: u64,
    end: u64,
    names: Vec<String>,
    ops: Vec<Value>,
    lanes: Vec<lanes::Lane>,
    series: Option<Series>,
}

pub(super) fn section(context: &Context) -> Result<Markup> {
    let recording = context.recording;
    let chosen = timeline_ops::choose(context);
    let Packed { names, ops, shortened } = timeline_ops::pack(context, &chosen);
    let (lanes, left_out) = lanes::lanes(context, &chosen);
    let all = context.report.ops.total();
    let series = recording.timed.then(|| Series::of(recording)).transpose()?;
    let is_simulated = context.run.is_some_and(|run| run.info.settings.simulate);
    let series = if is_simulated { series.map(Series::without_latencies) } else { series };
    let start = recording.load().start.saturating_sub(recording.second() / 10) / 1000;
    let data = Data { timed: recording.timed, start, end: recording.end / 1000, names, ops, lanes, series };
    let data = serde_json::to_string(&data)?;
    Ok(html! {
        section #timeline {
            h2 { "Timeline" }
            @if (chosen.len() as u64) < all {
                p.note {
                    "To stay small, this page holds " (grouped(chosen.len() as u64)) " of the " (grouped(all))
                    " operations: it keeps full detail only near the anomalies, and a sample of the rest. \
                     The charts and tables count them all."
                    @if left_out > 0 {
                        " Of the faults, leaders and owners, the " (grouped(left_out as u64))
                        " that are furthest from those operations are left out."
                    }
                }
            }
            @if shortened > 0 {
                p.note {
                    "To stay small, this page leaves out the middle of long values in " (grouped(shortened as u64))
                    " operations. Those of anomalies are whole, and the history has the rest."
                }
            }
            div.controls {
                @for (id, label) in FILTERS {
                    label { (label) " " select id={ "filter-" (id) } { option value="" { "all" } } }
                }
                button #zoom-in { "Zoom in" } button #zoom-out { "Zoom out" } button #reset { "Reset" }
                span #shown .faint role="status" {}
            }
            canvas #canvas tabindex="0" role="application"
                aria-label="Timeline. Plus and minus zoom, left and right pan, N and P step through the operations." {}
            p #details aria-live="polite" { "Point at anything for its details, or click to read it whole." }
            p.faint {
                span.swatch.ok {} "ok " span.swatch.failed {} "failed (thin) " span.swatch.unknown {}
                    "unknown (hollow). "
                "Choose a valid key to see ◆, where each operation can have taken effect. "
                "Drag or ← → pans; Ctrl with the wheel, or + and −, zooms; N and P step through operations."
            }
            // With no `<` in it, the data cannot close its element.
            script #data type="application/json" { (PreEscaped(data.replace('<', "\\u003c"))) }
            script type="module" { (PreEscaped(include_str!("timeline.js"))) }
        }
    })
}
