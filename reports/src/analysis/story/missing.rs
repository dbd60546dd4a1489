//! All the acknowledged elements that the final reads of a set lack, where the anomaly names only the first.

use super::value::{shown, written};
use crate::analysis::context::{Card, Context};
use crate::analysis::fault::Fault;
use crate::analysis::timeline::Placed;
use checker::as_text;
use itertools::Itertools;
use std::collections::{BTreeMap, HashSet};

/// The node that acknowledged an element, the place of the next fault on it, and whether that had begun.
type Circumstances<'a> = (Option<&'a str>, Option<usize>, bool);

/// An element that a read lacks.
pub struct Absence<'a> {
    pub element: String,
    pub add: &'a Placed<'a>,
    pub read: &'a Placed<'a>,
}

/// Elements that are missing for what looks like one reason.
pub struct Missing {
    pub words: String,
    pub elements: Vec<String>,
}

/// What each node's last final read lacks. Those of the marked read come first.
pub fn absences<'a>(context: &Context<'a>, card: &Card<'a>) -> Vec<Absence<'a>> {
    let Some(culprit) = card.culprit().filter(|_| card.anomaly.kind == "lost-element") else { return Vec::new() };
    let ops = context.on_key_of(culprit);
    let finals = ops.clone().filter(|op| op.operation.is_final() && shown(op).is_some());
    let mut others = BTreeMap::from_iter(finals.map(|op| (op.operation.node(), op)));
    others.remove(&culprit.operation.node());
    let adds = ops.filter(|op| op.is_ok()).filter_map(|op| Some((op, as_text(written(op)?)))).collect_vec();
    let mut absences = Vec::new();
    for read in [culprit].into_iter().chain(others.into_values()) {
        let Some(elements) = shown(read).and_then(|value| value.as_array()) else { continue };
        let held = HashSet::<String>::from_iter(elements.iter().map(as_text));
        let lacking = adds.iter().filter(|(add, element)| add.last_seen() < read.start && !held.contains(element));
        absences.extend(lacking.map(|(add, element)| Absence { element: element.clone(), add, read }));
    }
    absences
}

/// Groups the elements by the node that acknowledged them, and by the fault that it was under or met next.
pub fn by_fault(context: &Context, absences: &[Absence]) -> Vec<Missing> {
    let recording = context.recording;
    let groups =
        absences.iter().unique_by(|absence| absence.add.index()).into_group_map_by(|Absence { add, .. }| {
            let node = add.operation.node();
            let has_hit = |fault: &Fault| fault.nodes.iter().any(|own| node.is_none_or(|node| node == own));
            let is_next =
                |fault: &Fault| !fault.is_routine && has_hit(fault) && recording.end_of(fault) >= add.last_seen();
            let place = recording.faults.iter().position(is_next);
            (node, place, place.is_some_and(|place| recording.faults[place].start <= add.last_seen()))
        });
    let in_words = |((node, place, is_during), group): (Circumstances, Vec<&Absence>)| {
        let (first, last) =
            group.iter().map(|absence| absence.add.last_seen()).minmax().into_option().unwrap_or_default();
        let by = node.map(|node| format!(" by {node}")).unwrap_or_default();
        let fault = match place.map(|place| recording.brief(&recording.faults[place])) {
            Some(fault) => format!("{} {fault}", if is_during { "during" } else { "before" }),
            None => "with no fault on it from then on".into(),
        };
        let words = format!("acknowledged{by} ({}), {fault}", recording.span(first, last));
        Missing { words, elements: group.iter().map(|absence| absence.element.clone()).collect() }
    };
    groups.into_iter().sorted_by_key(|(cause, group)| (std::cmp::Reverse(group.len()), *cause)).map(in_words).collect()
}
