//! The outages in words, shard by shard.

use super::context::Context;
use crate::analysis::outages::{Outage, Outages};
use crate::analysis::words::{counted, rounded};
use maud::{Markup, html};

/// Shorter outages are not listed, since every move of a shard causes one.
const SHORTEST_LISTED: u64 = 500_000_000;
const MOST_SHARDS: usize = 64;
const MOST_OF_A_SHARD: usize = 100;

/// The outages to list, and their least length in words. That is more than usual for a system that is always slow.
fn listed(outages: &Outages) -> (Vec<&Outage>, String) {
    let least = if outages.shortest > SHORTEST_LISTED { seconds(outages.shortest) } else { "half a second".into() };
    (outages.all.iter().filter(|outage| outage.length() >= SHORTEST_LISTED).collect(), least)
}

fn seconds(nanoseconds: u64) -> String {
    format!("{} s", rounded(nanoseconds as f64 / 1e9))
}

fn length(outage: &Outage) -> String {
    format!("{}{}", if outage.is_cut_short { "at least " } else { "" }, seconds(outage.length()))
}

/// One line about the outages, for the header.
pub(super) fn in_brief(outages: &Outages) -> Markup {
    let (outages, least) = listed(outages);
    html! {
        @match outages.iter().max_by_key(|outage| outage.length()) {
            Some(longest) => { a href="#outages" { (outages.len()) " of " (least) " or more" } ", the longest " (length(longest)) }
            None => { "none of " (least) " or more" }
        }
    }
}

pub(super) fn section(context: &Context, outages: &Outages) -> Markup {
    let (outages, least) = listed(outages);
    let shards: Vec<_> = outages.chunk_by(|one, other| one.shard == other.shard).collect();
    html! {
        @if !outages.is_empty() {
            section #outages {
                h2 { "Outages" }
                p.faint { "Stretches of " (least) " or more in which clients asked and nothing succeeded, each with the fault nearest to its start." }
                @for outages in shards.iter().take(MOST_SHARDS) { (of_shard(context, outages, shards.len() == 1)) }
                @if shards.len() > MOST_SHARDS { p { "Left out: " (counted(shards.len() - MOST_SHARDS, "shard")) " with outages." } }
            }
        }
    }
}

fn of_shard(context: &Context, outages: &[&Outage], is_open: bool) -> Markup {
    let recording = context.recording;
    let longest = outages.iter().max_by_key(|outage| outage.length()).expect("a chunk is never empty");
    html! {
        details open[is_open] {
            summary {
                @match outages[0].shard { Some(shard) => { "Shard " (shard) }, None => "The system" }
                " had " (counted(outages.len(), "outage")) ", " (seconds(outages.iter().map(|outage| outage.length()).sum()))
                " in all; the longest lasted " (length(longest))
                @if let Some(fault) = longest.likeliest_cause(recording) { ", with the " (fault.name) " fault" }
            }
            ul {
                @for outage in outages.iter().take(MOST_OF_A_SHARD) {
                    li {
                        "Nothing succeeded for " (length(outage)) " (" (recording.span(outage.from, outage.to)) "), "
                        @match outage.likeliest_cause(recording) {
                            Some(fault) => { "with " (context.fault(fault)) }
                            None => "with no fault near it",
                        }
                        @if outage.is_cut_short { "; it had not ended when the load did" }
                    }
                }
                @if outages.len() > MOST_OF_A_SHARD { li { (outages.len() - MOST_OF_A_SHARD) " later ones are left out." } }
            }
        }
    }
}
