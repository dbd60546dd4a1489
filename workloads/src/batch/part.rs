//! One of several shares of a batch's runs.

use serde::{Deserialize, Serialize};
use std::str::FromStr;

const MOST_PARTS: usize = 10_000;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Part {
    /// From 1.
    pub number: usize,
    pub count: usize,
}

impl Part {
    pub const WHOLE: Part = Part { number: 1, count: 1 };

    /// Runs are dealt out in rounds, and each round starts one part further on. Otherwise, with as many
    /// parts as workloads, one part would get every run of the slowest.
    pub fn has(self, place: usize) -> bool {
        (place + place / self.count) % self.count == self.number - 1
    }
}

impl FromStr for Part {
    type Err = String;

    fn from_str(text: &str) -> Result<Part, String> {
        let parse = |(number, count): (&str, &str)| {
            Some(Part { number: number.trim().parse().ok()?, count: count.trim().parse().ok()? })
        };
        let part = text.split_once('/').and_then(parse);
        part.filter(|part| (1..=part.count).contains(&part.number) && part.count <= MOST_PARTS)
            .ok_or(format!("expected K/N, such as 2/3, with K from 1 to N and N at most {MOST_PARTS}"))
    }
}

impl std::fmt::Display for Part {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.number, self.count)
    }
}

impl TryFrom<String> for Part {
    type Error = String;

    fn try_from(text: String) -> Result<Part, String> {
        text.parse()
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
        for (count, runs) in (1..8).flat_map(|count| (0..40).map(move |runs| (count, runs))) {
            let parts: Vec<Part> = (1..=count).map(|number| Part { number, count }).collect();
            assert!((0..runs).all(|place| parts.iter().filter(|part| part.has(place)).count() == 1));
            let size = |part: &Part| (0..runs).filter(|&place| part.has(place)).count();
            assert!(parts.iter().all(|part| [runs / count, runs.div_ceil(count)].contains(&size(part))));
        }
        let workloads: Vec<usize> =
            (0..9).filter(|&place| Part { number: 1, count: 3 }.has(place)).map(|place| place % 3).collect();
        assert_eq!(workloads, [0, 2, 1]);
    }
}
