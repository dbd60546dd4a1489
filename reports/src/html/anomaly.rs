//! One card for each kind of anomaly, with its repeats folded away.

use super::exchange::{self, Exchanges};
use super::layout::{Case, Subject, anchor, grouped};
use super::{cycle, diagram, story, view};
use maud::{Markup, html};

/// Of each kind, this many are drawn.
pub(super) const DRAWN: usize = 5;
/// And this many in all are listed.
pub(super) const LISTED: usize = 200;
/// More would not fit on a screen.
const MOST_ON_TIME_AXIS: usize = 10;

pub(super) fn meaning(kind: &str) -> &'static str {
    match kind {
        "stale-read" => "A read returned an old value after a newer one was in place",
        "lost-write" => "A write that took effect is missing afterwards",
        "duplicate-append" => "One append took effect more than once",
        "duplicate-write" => "One write took effect twice, and wiped out what came between",
        "failed-write-seen" => "A write took effect although its client was told that it had not",
        "unwritten-value" => "A read returned a value that nobody wrote",
        "future-read" => "A read returned a value before it was written",
        "reordered-writes" | "circular-writes" => "Writes took effect in an impossible order",
        "wrong-output" => "A published output file was incomplete or wrong",
        "task-left-done" | "task-done-twice" | "task-not-done" => "A task was not completed exactly once",
        "phase-out-of-order" => "A job's phases went out of order",
        "replicas-diverged" => "Replicas that applied the same log hold different states",
        "vote-forgotten" | "log-forgotten" | "snapshot-forgotten" => "A node went back on a promise across a restart",
        "cannot-recover" => "A node could not start from what it had made durable",
        "shard-served-twice" | "shard-served-unowned" => "A shard was served where it should not have been",
        "shard-changed-in-move" | "shard-dropped" => "A shard did not come through a move whole",
        "crash" => "A node exited without being told to",
        "no-progress" => "The system stopped serving although it had all that it needed",
        "impossible-read" | "impossible-operation" => "No order of the operations allows this answer",
        "lost-element" => "An element that was added is missing afterwards",
        "unexpected-element" => "An element appeared that nobody had added",
        "duplicate-elements" => "One element appears twice",
        "duplicate-id" => "One id was given out twice",
        "read-too-low" | "read-too-high" => "A counter showed a sum that its adds do not allow",
        "non-monotonic-read" => "A counter went backwards",
        "wrong-total" => "Money appeared or vanished",
        "negative-value" => "An account was overdrawn",
        "unexpected-key" | "missing-account" | "nil-balance" => "A read did not show just the accounts that exist",
        _ => meaning_for_messages(kind),
    }
}

fn meaning_for_messages(kind: &str) -> &'static str {
    match kind {
        "malformed-message" => "A node printed something that is not a message",
        "malformed-reply" => "A node's reply had the wrong shape",
        "message-storm" => "Messages piled up without end",
        "no-init" => "A node did not answer after its restart",
        "unavailable" => "Too few operations succeeded",
        "wrong-echo" | "no-echo" => "A payload did not come back as it was sent",
        "wrong-sum" => "A counter ended at a sum that its adds do not allow",
        "final-reads-differ" => "The nodes did not come to agree",
        "wrong-refusal" => "A cas was refused for a reason that was not so",
        "inconsistent-offsets" => "Two messages had one offset",
        "duplicate-message" => "One message had two offsets",
        "poll-skip" => "A poll skipped a message",
        "nonmonotonic-poll" | "nonmonotonic-send" => "Offsets went backwards",
        "unseen" => "A node still lacked a message at the end",
        "uncommitted-offset" => "An offset was listed that nobody had committed",
        "lost-commit" => "A committed offset was forgotten",
        _ => meaning_for_transactions(kind),
    }
}

fn meaning_for_transactions(kind: &str) -> &'static str {
    match kind {
        "G0" => "Transactions wrote over each other in a circle",
        "G1a" => "A transaction read what an aborted one wrote",
        "G1b" => "A transaction read a state from the middle of another",
        "G1c" => "Transactions read from each other in a circle",
        "G-single-item" => "Read skew: a transaction missed a write that came before it",
        "G-nonadjacent-item" => "Long fork: transactions disagree on the order of others",
        "G2-item" => "Write skew: transactions each missed the next one's write",
        "lost-update" => "Two transactions both updated the same version",
        "internal" => "A transaction's read contradicts its own earlier steps",
        "incompatible-order" => "The appends to one list were seen in different orders",
        "dirty-update" => "A transaction built on what an aborted one wrote",
        _ if kind.ends_with("-realtime") => "Transactions took effect in an order that real time forbids",
        _ if kind.ends_with("-process") => "Transactions took effect against one client's own order",
        _ if kind.ends_with("-cycle-exists") => "No order of the writes explains what was read",
        _ => "The checker found this",
    }
}

pub(super) fn section(subject: &Subject) -> Markup {
    let exchanges = &exchange::gather(subject, DRAWN);
    html! {
        @for places in subject.kinds() {
            @let kind = &subject.anomalies[places[0]].kind;
            section.anomaly {
                h2 { (meaning(kind)) " " small.word { (kind) } }
                (card(subject, &subject.case(places[0]), exchanges))
                @if places.len() > 1 { (repeats(subject, &places, exchanges)) }
            }
        }
    }
}

fn repeats(subject: &Subject, places: &[usize], exchanges: &Exchanges) -> Markup {
    let cases = |from: usize, to: usize| places.iter().take(to).skip(from).map(|&place| subject.case(place));
    html! {
        details {
            summary { (grouped(places.len() as u64 - 1)) " more of this kind" }
            @for case in cases(1, DRAWN) { hr; (card(subject, &case, exchanges)) }
            @if places.len() > DRAWN { hr; ul { @for case in cases(DRAWN, LISTED) { (line(subject, &case)) } } }
            @if places.len() > LISTED { p { (grouped((places.len() - LISTED) as u64)) " more are left out; " code { "--json" } " lists them all." } }
        }
    }
}

/// Such as "At 4.2100 s, on g1n2".
fn when_and_where(subject: &Subject, Case { incident, .. }: &Case) -> Markup {
    html! {
        @if let Some(showed) = &incident.showed { "At " (subject.recording.clock(*showed.end())) }
        @if let Some(node) = incident.nodes.first() { ", on " (node) }
    }
}

fn sentence(Case { anomaly, .. }: &Case) -> Markup {
    html! { @if let Some(key) = &anomaly.key { "On key " b { (key) } ": " } (anomaly.explanation) }
}

fn jump(subject: &Subject, case: &Case) -> Markup {
    html! { a.jump href=(view::showing(subject, case)) { "Show this in the timeline" } }
}

fn line(subject: &Subject, case: &Case) -> Markup {
    html! {
        li id=(anchor(case.place)) {
            span.faint { (when_and_where(subject, case)) } " " (sentence(case)) " " (jump(subject, case))
        }
    }
}

fn card(subject: &Subject, case: &Case, exchanges: &Exchanges) -> Markup {
    let is_cycle = !case.anomaly.cycle.is_empty();
    html! {
        div id=(anchor(case.place)) {
            p.sentence {
                @if is_cycle { "Each of these transactions had to come before the next, so no order satisfies them all." }
                @else { (sentence(case)) }
            }
            p { span.faint { (when_and_where(subject, case)) } " " (jump(subject, case)) }
            @if is_cycle { (cycle::draw(case)) }
            @if (1..=MOST_ON_TIME_AXIS).contains(&case.incident.ops.len()) { (diagram::draw(subject, case)) }
            @if !case.anomaly.states.is_empty() {
                p {
                    "The last possible states, none of which allows the marked operation: "
                    @for state in &case.anomaly.states { code { (state) } " " }
                }
            }
            @if let Some(messages) = exchanges.get(&case.place) { (exchange::draw(subject, case, messages)) }
            (story::tell(subject, case))
        }
    }
}
