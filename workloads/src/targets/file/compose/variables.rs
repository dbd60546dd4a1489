//! Compose's `${NAME}`, and the files that give variables their values.

use super::yaml::MOST_BYTES;
use crate::targets::file::user_files::read_text;
use anyhow::{Context, Result, bail, ensure};
use std::collections::BTreeMap;
use std::path::Path;

const MOST_NESTED: usize = 16;
const LONGEST_VALUE: usize = 1 << 20;

/// Gives a variable's value. Its second argument says whether nothing stands in for one that is not set.
pub type LookUp<'a> = &'a dyn Fn(&str, bool) -> Option<String>;

fn split_name(text: &str) -> (&str, &str) {
    let end = text.find(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_').unwrap_or(text.len());
    text.split_at(if text.starts_with(|letter: char| letter.is_ascii_digit()) { 0 } else { end })
}

pub fn interpolate(text: &str, look_up: LookUp) -> Result<String> {
    expand(text, look_up, 0)
}

fn expand(mut text: &str, look_up: LookUp, depth: usize) -> Result<String> {
    ensure!(depth <= MOST_NESTED, "its variables are nested more than {MOST_NESTED} deep");
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once('$') {
        expanded += before;
        let (value, rest) = match (after.strip_prefix('{'), split_name(after)) {
            (Some(inside), _) => {
                let mut open = 1;
                let end = inside.find(|letter| {
                    open += i32::from(letter == '{') - i32::from(letter == '}');
                    open == 0
                });
                let end = end.context("a ${ has no }; write $$ for a dollar sign")?;
                (braced(&inside[..end], look_up, depth)?, &inside[end + 1..])
            }
            (None, ("", rest)) => ("$".into(), rest.strip_prefix('$').unwrap_or(rest)),
            (None, (name, rest)) => (look_up(name, true).unwrap_or_default(), rest),
        };
        expanded += &value;
        ensure!(expanded.len() <= LONGEST_VALUE, "its variables make it longer than 1 MiB");
        text = rest;
    }
    Ok(expanded + text)
}

/// What is between `${` and `}`.
fn braced(text: &str, look_up: LookUp, depth: usize) -> Result<String> {
    let (name, rest) = split_name(text);
    let (must_be_filled, rule) = rest.strip_prefix(':').map_or((false, rest), |rule| (true, rule));
    let value = || look_up(name, rest.is_empty()).filter(|value| !(must_be_filled && value.is_empty()));
    let other = || expand(&rule[1..], look_up, depth + 1);
    match rule.chars().next().filter(|_| !name.is_empty()) {
        None if rest.is_empty() && !name.is_empty() => Ok(value().unwrap_or_default()),
        Some('-') => value().map_or_else(other, Ok),
        Some('+') => value().map_or(Ok(String::new()), |_| other()),
        Some('?') => value().map_or_else(|| bail!("the variable {name} must be set: {}", other()?), Ok),
        _ => bail!("${{{text}}} is no variable that Compose knows; write $$ for a dollar sign"),
    }
}

/// Splits at the quote that ends a value. It may be on a later line.
fn unquote(text: &str, quote: char) -> Option<(String, &str)> {
    let (mut value, mut letters) = (String::new(), text.chars());
    loop {
        match letters.next()? {
            letter if letter == quote => return Some((value, letters.as_str())),
            '\\' => match (letters.next()?, quote) {
                (escaped, _) if escaped == quote => value.push(quote),
                ('n', '"') => value.push('\n'),
                ('r', '"') => value.push('\r'),
                ('t', '"') => value.push('\t'),
                ('\\', '"') => value.push('\\'),
                ('$', '"') => value += "$$",
                (other, _) => value.extend(['\\', other]),
            },
            letter => value.push(letter),
        }
    }
}

/// A `.env` file, or one that `env_file` names. Its values may use `look_up`'s variables, and its own earlier ones.
pub fn read_file(path: &Path, look_up: LookUp) -> Result<BTreeMap<String, String>> {
    let text = read_text(path, MOST_BYTES)?;
    let (mut variables, mut rest) = (BTreeMap::<String, String>::new(), text.trim_start());
    while !rest.is_empty() {
        let start = text.len() - rest.len();
        let place = || format!("line {} of {}", text[..start].matches('\n').count() + 1, path.display());
        let (line, after_line) = rest.split_at(rest.find('\n').unwrap_or(rest.len()));
        let (name, value) = line.split_once(['=', ':']).map_or((line, None), |(name, value)| (name, Some(value)));
        let name = name.trim_start_matches("export ").trim();
        let with_own = |name: &str, is_needed: bool| {
            let own = variables.get(name).cloned();
            look_up(name, is_needed && own.is_none()).or(own)
        };
        let from_value = &rest[line.len() - value.unwrap_or_default().trim_start().len()..];
        rest = after_line;
        let value = match (value, from_value.chars().next()) {
            _ if line.starts_with('#') => None,
            _ if name.is_empty() || name.contains(char::is_whitespace) => bail!("{}: it must be NAME=VALUE", place()),
            (None, _) => look_up(name, false),
            (Some(_), Some(quote @ ('"' | '\''))) => {
                let (value, after) =
                    unquote(&from_value[1..], quote).with_context(|| format!("{}: a quote is not closed", place()))?;
                rest = &after[after.find('\n').unwrap_or(after.len())..];
                Some(if quote == '"' { interpolate(&value, &with_own).with_context(place)? } else { value })
            }
            (Some(value), _) => {
                let value = value.split_once(" #").map_or(value, |(value, _comment)| value).trim();
                Some(interpolate(value, &with_own).with_context(place)?)
            }
        };
        variables.extend(value.map(|value| (name.into(), value)));
        rest = rest.trim_start();
    }
    Ok(variables)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn known(name: &str, _: bool) -> Option<String> {
        [("SET", "x"), ("EMPTY", "")].into_iter().find(|&(known, _)| known == name).map(|(_, value)| value.into())
    }

    #[test]
    fn variables_are_filled_in_as_compose_does() {
        for (text, expected) in [
            ("$SET-${SET}y$UNSET.", "x-xy."),
            ("$$SET $$$SET $ $1 $(ls)", "$SET $x $ $1 $(ls)"),
            ("${EMPTY:-a}${EMPTY-b}${UNSET-c}${SET:-d}", "acx"),
            ("${EMPTY:+a}${EMPTY+b}${UNSET+c}${SET:+d}", "bd"),
            ("${UNSET:-${ALSO:-{$SET}}}!", "{x}!"),
            ("${EMPTY?no}${SET:?no}", "x"),
        ] {
            assert_eq!(interpolate(text, &known).unwrap(), expected);
        }
        for text in ["${SET", "${}", "${SET:}", "${SET/a/b}", "${EMPTY:?no}", "${é}"] {
            assert!(interpolate(text, &known).is_err(), "{text}");
        }
    }

    #[test]
    fn a_file_of_variables_has_quotes_and_comments() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(".env");
        let text = "\u{feff}# it's a=comment\r\nA=1 # one\r\nexport B = \"$A\\t\\$A\r\n2\" # two\r\n\r\nC='$A'\r\nD=a#b\r\nE=\r\nSET\r\nUNSET";
        std::fs::write(&path, text).unwrap();
        let expected = [("A", "1"), ("B", "1\t$A\n2"), ("C", "$A"), ("D", "a#b"), ("E", ""), ("SET", "x")];
        assert_eq!(read_file(&path, &known).unwrap(), expected.map(|(name, value)| (name.into(), value.into())).into());
    }
}
