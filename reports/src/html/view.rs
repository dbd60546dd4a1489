//! Links into the timeline. `timeline.js` reads the same fields from the address.

use super::context::{Card, Context};
use itertools::Itertools;

/// Operations that lie within this many lengths of the marked one can all be seen at once.
const LENGTHS_IN_VIEW: u64 = 200;

/// The address of a view with the anomaly's operations marked.
pub(super) fn showing(context: &Context, Card { anomaly, incident, .. }: &Card) -> String {
    let recording = context.recording;
    let showed = incident.showed.clone().unwrap_or(incident.from..=incident.to);
    let reach = (LENGTHS_IN_VIEW * (showed.end() - showed.start())).max(2 * recording.second());
    // Operations further off would leave the rest as dots, so they get an arrow at the edge.
    let ops = incident.ops.iter();
    let times = ops.flat_map(|op| [op.start, op.last_seen()]).filter(|time| time.abs_diff(*showed.start()) <= reach);
    let (from, to) = times.minmax().into_option().unwrap_or((incident.from, incident.to));
    let margin = ((to - from) / 5).max(2000);

    let mut fields = form_urlencoded::Serializer::new(String::new());
    fields.append_pair("from", &(from.saturating_sub(margin) / 1000).to_string());
    fields.append_pair("to", &((to + margin) / 1000).to_string());
    let is_shared = |key: &&String| incident.ops.iter().all(|op| op.keys().contains(key));
    fields.extend_pairs(anomaly.key.iter().filter(is_shared).map(|key| ("key", key)));
    fields.extend_pairs((!anomaly.ops.is_empty()).then(|| ("marked", anomaly.ops.iter().join(" "))));
    fields.extend_pairs(anomaly.culprit.map(|index| ("op", index.to_string())));
    format!("#timeline?{}", fields.finish())
}
