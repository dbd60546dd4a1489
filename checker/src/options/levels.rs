//! A list of levels, as `--consistency` takes it.

use super::consistency::Consistency;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

/// Levels that must all hold. As text, they are names with commas between them.
///
/// ```
/// use checker::{Consistency, Levels};
///
/// let levels: Levels = "PL-2.99, causal".parse()?;
/// assert_eq!(levels, Levels::from(Consistency::Causal).and(Consistency::RepeatableRead));
/// assert!(levels.implies(Consistency::ReadAtomic));
/// # Ok::<(), String>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Levels(u64);

impl Levels {
    /// Returns `None` if there are no levels, since a check that demands nothing would pass any history.
    pub fn of(levels: impl IntoIterator<Item = Consistency>) -> Option<Levels> {
        levels.into_iter().map(Levels::from).reduce(Levels::and)
    }

    /// These levels and some more.
    pub fn and(self, more: impl Into<Levels>) -> Levels {
        Levels(self.0 | more.into().0)
    }

    /// Each level that was named, from the weakest.
    pub fn iter(self) -> impl DoubleEndedIterator<Item = Consistency> + Clone {
        Consistency::all().filter(move |&level| self.contains(level))
    }

    /// Whether the level is one of those that were named.
    pub fn contains(self, level: Consistency) -> bool {
        self.0 & level.bit() != 0
    }

    /// Whether one of the levels implies `other`.
    pub fn implies(self, other: Consistency) -> bool {
        self.iter().any(|level| level.implies(other))
    }

    /// Those that are defined for registers, and the others.
    pub fn split_by_registers(self) -> [Option<Levels>; 2] {
        [true, false]
            .map(|wanted| Levels::of(self.iter().filter(|level| Consistency::of_registers().contains(level) == wanted)))
    }

    pub(crate) fn for_transactions(self) -> Levels {
        Levels(self.iter().fold(0, |bits, level| bits | level.for_transactions().bit()))
    }
}

impl From<Consistency> for Levels {
    fn from(level: Consistency) -> Levels {
        Levels(level.bit())
    }
}

impl FromStr for Levels {
    type Err = String;

    fn from_str(text: &str) -> Result<Levels, String> {
        text.split(',').try_fold(Levels(0), |levels, name| Ok(levels.and(name.trim().parse::<Consistency>()?)))
    }
}

impl TryFrom<String> for Levels {
    type Error = String;

    fn try_from(text: String) -> Result<Levels, String> {
        text.parse()
    }
}

impl From<Levels> for String {
    fn from(levels: Levels) -> String {
        levels.to_string()
    }
}

impl fmt::Display for Levels {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.iter().format(",").fmt(out)
    }
}

impl fmt::Debug for Levels {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_list().entries(self.iter()).finish()
    }
}
