//! One of several shares of a batch's runs.

use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

const MOST_PARTS: usize = 10_000;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, derive_more::Display)]
#[serde(try_from = "String", into = "String")]
#[display("{number}/{count}")]
pub struct Part {
    /// Which part this is, from 1.
    pub number: usize,
    pub count: usize,
}

impl Part {
    pub const WHOLE: Part = Part { number: 1, count: 1 };

    /// The places of this part's runs among all the runs' names. They are dealt out in the order of the names, in which the
    /// runs of one workload, and of one fault, are together. So each of those is spread evenly too.
    pub fn places(self, cases: &[String]) -> BTreeSet<usize> {
        let mut places: Vec<usize> = (0..cases.len()).collect();
        places.sort_by_key(|&place| &cases[place]);
        places.into_iter().skip(self.number - 1).step_by(self.count).collect()
    }
}

impl TryFrom<String> for Part {
    type Error = String;

    fn try_from(text: String) -> Result<Part, String> {
        let parse = |(number, count): (&str, &str)| {
            Some(Part { number: number.trim().parse().ok()?, count: count.trim().parse().ok()? })
        };
        let part = text.split_once('/').and_then(parse);
        part.filter(|part| (1..=part.count).contains(&part.number) && part.count <= MOST_PARTS)
            .ok_or(format!("expected K/N, such as 2/3, with K from 1 to N and N at most {MOST_PARTS}"))
    }
}

impl From<Part> for String {
    fn from(part: Part) -> String {
        part.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_are_disjoint_and_even_and_share_each_workload() {
        for (count, seeds) in (1..12).flat_map(|count| (1..10).map(move |seeds| (count, seeds))) {
            let case = |place: usize| format!("workload{}-mix{} #{}", place % 4, place / 4 % 10, place / 40);
            let cases: Vec<String> = (0..40 * seeds).map(case).collect();
            let parts: Vec<_> = (1..=count).map(|number| Part { number, count }.places(&cases)).collect();
            assert!((0..cases.len()).all(|place| parts.iter().filter(|part| part.contains(&place)).count() == 1));
            let is_even = |share: usize, all: usize| [all / count, all.div_ceil(count)].contains(&share);
            for part in &parts {
                assert!(is_even(part.len(), cases.len()));
                assert!(is_even(part.iter().filter(|&place| place % 4 == 1).count(), 10 * seeds));
                assert!(is_even(part.iter().filter(|&place| place % 40 == 7).count(), seeds));
            }
        }
    }
}
