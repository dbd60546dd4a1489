//! The conditions by which a transaction may ask for rows.

use crate::history::{Packed, brief};
use itertools::Itertools;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Predicate<'h> {
    True,
    Equal(Packed<'h>),
    Remainder {
        modulus: i64,
        remainder: i64,
    },
    /// Both ends are included.
    Between(i64, i64),
}

impl<'h> Predicate<'h> {
    pub fn parse(written: Packed<'h>) -> Result<Predicate<'h>, String> {
        let parts = written.items().unwrap_or_default().collect_vec();
        let parsed = match parts[..] {
            // EDN's `:true` is read as a string.
            [] => (written.as_str() == Some("true") || written.unpack() == true).then_some(Predicate::True),
            [name, value] if name.as_str() == Some("=") => Some(Predicate::Equal(value)),
            [name, first, second] => match (name.as_str(), first.as_i64(), second.as_i64()) {
                (Some("mod"), Some(modulus @ 1..), Some(remainder)) => {
                    Some(Predicate::Remainder { modulus, remainder })
                }
                (Some("between"), Some(least), Some(most)) => Some(Predicate::Between(least, most)),
                _ => None,
            },
            _ => None,
        };
        parsed.ok_or_else(|| {
            let forms = "true, [= value], [mod positive-integer integer] or [between integer integer]";
            format!("a predicate is {forms}, and not {}", brief(&written.unpack()))
        })
    }

    /// Nil stands for a row that does not exist, which nothing matches.
    pub fn matches(self, value: Packed) -> bool {
        match self {
            _ if value.is_nil() => false,
            Predicate::True => true,
            Predicate::Equal(wanted) => value == wanted,
            Predicate::Remainder { modulus, remainder } => {
                value.as_i64().is_some_and(|number| number.rem_euclid(modulus) == remainder)
            }
            Predicate::Between(least, most) => value.as_i64().is_some_and(|number| (least..=most).contains(&number)),
        }
    }

    /// The least and the greatest value that it can match, if it matches only integers.
    pub fn bounds(self) -> Option<(i64, i64)> {
        match self {
            Predicate::Equal(value) => value.as_i64().map(|number| (number, number)),
            Predicate::Between(least, most) => Some((least, most)),
            Predicate::True | Predicate::Remainder { .. } => None,
        }
    }

    /// Names the rows that it asks for, as an explanation does.
    pub fn in_words(self) -> String {
        match self {
            Predicate::True => "all rows".into(),
            Predicate::Equal(value) => format!("the rows that hold {}", brief(&value.unpack())),
            Predicate::Remainder { modulus, remainder } => format!("the rows that hold {remainder} modulo {modulus}"),
            Predicate::Between(least, most) => format!("the rows that hold {least} to {most}"),
        }
    }
}
