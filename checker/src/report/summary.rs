//! What a check measured, beside its verdict.

use crate::options::Consistency;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// What a check measured, beside its verdict. The linearizability models leave it empty.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Summary {
    /// What was demanded, in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checked: Option<String>,
    /// The level that transactions were held to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub consistency: Option<Consistency>,
    /// Every level that the history breaks, asked for or not, from the weakest.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ruled_out: Vec<Consistency>,
    /// Counts such as `lost` and `recovered`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub figures: BTreeMap<String, u64>,
    /// What the reads showed as the history went on.
    #[serde(skip)]
    pub chart: Option<Chart>,
}

/// Some quantities over the course of a history.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Chart {
    /// Its title, such as "The total of the accounts".
    pub title: String,
    /// The first is what was read, and the others what it is held against.
    pub curves: Vec<Curve>,
}

/// One quantity of a [`Chart`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Curve {
    /// Its name in the legend.
    pub name: String,
    /// The `index` of a read, and the quantity at that read.
    pub points: Vec<(u64, f64)>,
}

impl Summary {
    /// The summary as lines of text, each with a label.
    pub fn lines(&self) -> Vec<(&'static str, String)> {
        let checked = self.checked.clone().map(|checked| ("checked", checked));
        let ruled_out = self.consistency.map(|_| ("rules out", self.levels_ruled_out()));
        let figures = self.figures.iter().map(|(name, count)| format!("{count} {name}")).join(", ");
        [checked, ruled_out, (!figures.is_empty()).then_some(("figures", figures))].into_iter().flatten().collect()
    }

    fn levels_ruled_out(&self) -> String {
        let is_stronger =
            |level: Consistency| self.ruled_out.iter().any(|&other| other != level && level.implies(other));
        let names = |stronger| self.ruled_out.iter().filter(|&&level| is_stronger(level) == stronger).join(", ");
        match (names(false), names(true)) {
            (weakest, _) if weakest.is_empty() => "no level".into(),
            (weakest, stronger) if stronger.is_empty() => weakest,
            (weakest, stronger) => format!("{weakest}; and so also {stronger}"),
        }
    }

    pub(crate) fn count(&mut self, name: &str, count: usize) {
        *self.figures.entry(name.into()).or_default() += count as u64;
    }
}
