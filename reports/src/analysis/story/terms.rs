//! The words by which a line of a log may name what an anomaly is about.

use super::value::written;
use crate::analysis::context::Card;
use checker::as_text;
use itertools::Itertools;

/// A shorter number counts only after a word that says what it is, since logs are full of small numbers.
const TELLING_DIGITS: usize = 6;
const MOST_OF_A_KIND: usize = 16;
const VALUE_LABELS: [&str; 5] = ["value", "val", "message", "msg", "element"];

struct Term {
    word: String,
    labels: Vec<String>,
}

/// Whether the word that ends this text is the label, or one of the two is short for the other.
fn ends_with_label(text: &str, label: &str) -> bool {
    let text = text.trim_end_matches([' ', '=', ':', '"', '\'', '[', '(', '#']);
    let word =
        text.rsplit(|letter: char| !letter.is_ascii_alphabetic()).next().unwrap_or_default().to_ascii_lowercase();
    word == label || (word.len().min(label.len()) >= 5 && (word.starts_with(label) || label.starts_with(&word)))
}

/// Whether these letters, which lead away from a word, make it a part of a longer one.
fn joins(mut letters: impl Iterator<Item = char>) -> bool {
    match letters.next() {
        Some('.' | ':' | '-' | '/') => letters.next().is_some_and(|letter| letter.is_ascii_digit()),
        letter => letter.is_some_and(|letter| letter.is_alphanumeric() || letter == '_'),
    }
}

impl Term {
    fn new<'a>(word: String, labels: impl IntoIterator<Item = &'a str>) -> Term {
        Term { word, labels: labels.into_iter().map(str::to_ascii_lowercase).collect() }
    }

    /// It must stand by itself, and not within a name, an address or a time.
    fn is_in(&self, line: &str, needs_label: bool) -> bool {
        let is_small = self.word.len() < TELLING_DIGITS && self.word.bytes().all(|byte| byte.is_ascii_digit());
        let is_match = |(at, _): (usize, &str)| {
            let (before, after) = (&line[..at], &line[at + self.word.len()..]);
            let is_closed = !self.word.ends_with(char::is_alphanumeric);
            let is_alone = !joins(before.chars().rev()) && (is_closed || !joins(after.chars()));
            is_alone && (!(is_small && needs_label) || self.labels.iter().any(|label| ends_with_label(before, label)))
        };
        !self.word.is_empty() && line.match_indices(&self.word).any(is_match)
    }
}

#[derive(Default)]
pub struct Terms {
    values: Vec<Term>,
    keys: Vec<Term>,
    /// A shard, a task, or what a finding of the harness speaks of.
    others: Vec<Term>,
}

impl Terms {
    pub fn of(Card { anomaly, incident, .. }: &Card) -> Terms {
        let ops = incident.ops.iter();
        let values = ops.clone().filter_map(|op| {
            Some(Term::new(as_text(written(op)?), VALUE_LABELS.into_iter().chain([&*op.operation.input.f])))
        });
        let of_edges = anomaly.cycle.iter().filter_map(|edge| edge.key.clone());
        let keys = anomaly.key.iter().cloned().chain(of_edges).chain(ops.filter_map(|op| op.key.clone())).unique();
        let mut others = Vec::from_iter(incident.shard.map(|shard| Term::new(shard.to_string(), ["shard"])));
        others.extend(incident.work.as_ref().and_then(|work| work.task).map(|task| Term::new(task.into(), [])));
        if incident.ops.is_empty() {
            let words = anomaly.explanation.lines().next().unwrap_or_default().split([' ', ',']).tuple_windows();
            let numbered =
                words.filter(|(label, number): &(&str, &str)| label.len() > 3 && number.parse::<u64>().is_ok());
            others.extend(numbered.take(MOST_OF_A_KIND).map(|(label, number)| Term::new(number.into(), [label])));
        }
        Terms {
            values: values.take(MOST_OF_A_KIND).collect(),
            keys: keys.take(MOST_OF_A_KIND).map(|key| Term::new(key, ["key"])).collect(),
            others,
        }
    }

    /// How much of the anomaly the line names. A value counts for more than the key, and that for more than the rest.
    pub fn named_by(&self, line: &str) -> u8 {
        let has_key = self.keys.iter().any(|term| term.is_in(line, true));
        let has_value = self.values.iter().any(|term| term.is_in(line, !has_key));
        let others = self.others.iter().filter(|term| term.is_in(line, true)).take(3).count() as u8;
        8 * u8::from(has_value) + 4 * u8::from(has_key) + others
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_number_counts_only_where_the_line_says_what_it_is() {
        let terms = Terms {
            values: vec![Term::new("12".into(), VALUE_LABELS), Term::new("68;".into(), [])],
            keys: vec![Term::new("k1".into(), ["key"])],
            others: vec![Term::new("3".into(), ["configuration"])],
        };
        for (line, strength) in [
            ("SET k1 12", 12),
            (r#"got {"message": 12}"#, 8),
            ("state is 4;68;70;", 8),
            ("evicted k1.", 4),
            ("took config=3", 1),
            ("12 peers at term 3, k12 value=120 168;", 0),
            ("k1 at 23:12:07 from 10.0.0.12", 4),
        ] {
            assert_eq!(terms.named_by(line), strength, "{line}");
        }
    }
}
