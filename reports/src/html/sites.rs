//! The sites of the nodes' programs: which were reached, and which struck.

use crate::analysis::words::counted;
use checker::events::SiteCount;
use maud::{Markup, html};
use std::collections::BTreeMap;

/// `results.json` has the rest.
const MOST_LISTED: usize = 500;

pub(super) fn section(sites: &BTreeMap<String, SiteCount>) -> Markup {
    let (struck, spared): (Vec<_>, Vec<_>) = sites.iter().partition(|(_, count)| count.struck > 0);
    html! {
        @if !sites.is_empty() {
            section #sites {
                h2 { "Sites" }
                p.faint { "The points in the nodes' programs at which a fault can hold them: each file operation with the one before it on its thread, and each line of the log." }
                (list("struck", &struck))
                (list("never struck", &spared))
            }
        }
    }
}

fn list(title: &str, sites: &[(&String, &SiteCount)]) -> Markup {
    html! {
        details {
            summary { (counted(sites.len(), "site")) " " (title) }
            ul {
                @for (site, count) in sites.iter().take(MOST_LISTED) {
                    li { code { (site) } ": reached " (count.reached) ", struck " (count.struck) }
                }
                @if sites.len() > MOST_LISTED { li { (sites.len() - MOST_LISTED) " more are in results.json." } }
            }
        }
    }
}
