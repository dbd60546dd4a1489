//! The moment in a node's program that a step waits for.

use crate::machine::disk::Keeps;
use crate::machine::site::Moment;
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

const VERBS: [&str; 11] =
    ["write", "sync", "truncate", "allocate", "map", "create", "mkdir", "link", "rename", "unlink", "log"];

/// A step's `when`. Without a `site`, the step is a volley: it strikes again and again, at the sites struck least.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct When {
    /// Such as `rename snapshot.tmp`, or `rename snapshot.tmp after unlink snapshot`. `*` stands for any text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub site: Option<String>,
    /// Whether the thread is held before its call or after it.
    #[serde(skip_serializing_if = "is_before")]
    pub moment: Moment,
    /// Which of a node's visits it waits for, counted from the step's time.
    #[serde(skip_serializing_if = "is_first")]
    pub visit: u32,
    /// What a power cut leaves of the held node's unsynced changes. By default the step's `pick` decides.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keeps: Option<Keeps>,
    /// After this many seconds the step strikes, although no node has got there. The default is 20.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub within: Option<f64>,
}

fn is_before(moment: &Moment) -> bool {
    *moment == Moment::Before
}

fn is_first(visit: &u32) -> bool {
    *visit == 1
}

impl Default for When {
    fn default() -> When {
        When { site: None, moment: Moment::Before, visit: 1, keeps: None, within: None }
    }
}

impl When {
    pub(crate) fn check(&self) -> Result<()> {
        let Some(site) = &self.site else {
            ensure!(*self == When::default(), "`when` needs a `site`, unless it is empty");
            return Ok(());
        };
        let is_verb = |word: &str| VERBS.contains(&word) || word.contains('*');
        ensure!(
            site == "*" || site.split_once(' ').is_some_and(|(verb, subject)| is_verb(verb) && !subject.is_empty()),
            "the site {site:?} must be one of {}, and then a path or a line",
            VERBS.join(", ")
        );
        ensure!(self.visit > 0, "visits are counted from 1");
        ensure!(self.within.is_none_or(|within| (0.0..1e7).contains(&within)), "`within` must be from 0 to 10,000,000");
        Ok(())
    }
}
