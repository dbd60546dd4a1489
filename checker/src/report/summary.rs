//! What a check measured, beside its verdict.

use crate::options::{Consistency, Levels};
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
    /// The levels that the history was held to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub consistency: Option<Levels>,
    /// Every level that the history is known to keep, asked for or not, from the weakest.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub satisfied: Vec<Consistency>,
    /// Every level that the history breaks, asked for or not, from the weakest.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ruled_out: Vec<Consistency>,
    /// The levels that the check could neither prove nor rule out, from the weakest.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub undecided: Vec<Consistency>,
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
        let satisfied = outermost(&self.satisfied, |level, other| other.implies(level), "weaker");
        let ruled_out = outermost(&self.ruled_out, Consistency::implies, "stronger");
        let ruled_out = ruled_out.or_else(|| self.consistency.map(|_| "no level".into()));
        let undecided = (!self.undecided.is_empty()).then(|| self.undecided.iter().join(", "));
        let figures = self.figures.iter().map(|(name, count)| format!("{count} {name}")).join(", ");
        let lines = [
            ("checked", self.checked.clone()),
            ("satisfies", satisfied),
            ("rules out", ruled_out),
            ("undecided", undecided),
            ("figures", (!figures.is_empty()).then_some(figures)),
        ];
        lines.into_iter().filter_map(|(label, text)| Some((label, text?))).collect()
    }

    /// Counts the satisfied levels that are not `certain` as undecided.
    pub(crate) fn keep_satisfied(&mut self, certain: impl Fn(Consistency) -> bool) {
        self.undecided.extend(self.satisfied.extract_if(.., |level| !certain(*level)));
        self.undecided.sort_by_key(|&level| level as usize);
    }

    /// Says of no level that it holds or might, since the history proves none.
    pub(crate) fn prove_no_level(&mut self) {
        self.satisfied.clear();
        self.undecided.clear();
    }

    pub(crate) fn count(&mut self, name: &str, count: usize) {
        *self.figures.entry(name.into()).or_default() += count as u64;
    }
}

/// Names the levels that follow from no other in the list, and counts the rest.
fn outermost(levels: &[Consistency], follows_from: fn(Consistency, Consistency) -> bool, rest: &str) -> Option<String> {
    let follows = |level| levels.iter().any(|&other| other != level && follows_from(level, other));
    let named: Vec<_> = levels.iter().filter(|&&level| !follows(level)).collect();
    let names = named.iter().join(", ");
    match levels.len() - named.len() {
        0 => (!levels.is_empty()).then_some(names),
        1 => Some(format!("{names}, and so 1 {rest} level")),
        others => Some(format!("{names}, and so {others} {rest} levels")),
    }
}
