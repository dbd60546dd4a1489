//! One step of a schedule, and what is heard of it as it runs.

use crate::plan::when::When;
use serde::{Deserialize, Serialize};

/// One fault at one time: an entry of `plan.json`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ScheduledStep {
    /// Seconds from the start of the load.
    pub at: f64,
    /// Seconds until it is healed.
    pub lasts: f64,
    /// Such as `partition`.
    pub fault: String,
    /// Such as `leader`.
    #[serde(default = "one_node")]
    pub variant: String,
    /// Seeds the step's own choices.
    #[serde(default)]
    pub pick: u32,
    /// The node to hit, in place of the leader or of one at random.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// The role to hit, in a system that has several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    /// Whether it lasts longer than `lasts` if that is what it takes for the system to replace its leader.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub awaits_failover: bool,
    /// The moment that it waits for once its time has come.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub when: Option<When>,
    /// The failpoint to arm, in place of the one that has been struck least.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub point: Option<String>,
}

/// A time as a plan has it.
pub(crate) fn rounded(seconds: f64) -> f64 {
    (seconds * 1000.0).round() / 1000.0
}

fn one_node() -> String {
    "node".into()
}

/// What a step has come to.
#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    /// It has hit these nodes.
    Started {
        /// What it did, in words.
        summary: String,
        /// The nodes that it touched.
        nodes: Vec<String>,
    },
    /// It has done more.
    Continued {
        /// What it did, in words.
        summary: String,
        /// The nodes that it touched.
        nodes: Vec<String>,
    },
    /// It has been healed.
    Stopped {
        /// Why it stopped short, or had no effect.
        error: Option<String>,
    },
    /// It could not begin.
    Skipped {
        /// Why not.
        error: String,
    },
}
