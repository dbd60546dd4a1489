//! EDN values, with the extras that Clojure's printer adds. Keywords and symbols become strings, and
//! tags are dropped.
//!
//! The reader is our own because a history needs line numbers, limits, one event in memory at a
//! time, and tolerance of whatever an exception prints in a field that is never used.

use super::event::{NESTING, Problem, too_deep};
use itertools::Itertools;
use serde_json::{Map, Value};

pub(super) type Result<T> = std::result::Result<T, Problem>;

pub(super) fn malformed<T>(reason: impl Into<String>) -> Result<T> {
    Err(Problem::Malformed(reason.into()))
}

fn within_limit(depth: usize) -> Result<()> {
    if depth > NESTING { malformed(too_deep()) } else { Ok(()) }
}

pub(super) struct Cursor<'a> {
    pub rest: &'a str,
    /// A set becomes a sorted list, so only this tells that its order is not the file's.
    pub has_read_set: bool,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Cursor<'a> {
        Cursor { rest: text, has_read_set: false }
    }

    pub fn advance(&mut self, bytes: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(bytes);
        taken
    }

    /// The next byte that is not a space, a comma or a comment.
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.rest.as_bytes().first()? {
                b';' => self.advance(self.rest.find('\n').unwrap_or(self.rest.len())),
                byte if byte.is_ascii_whitespace() || byte == b',' => self.advance(1),
                byte => return Some(byte),
            };
        }
    }

    /// Peeks at the next byte, passing over any forms that `#_` comments out.
    pub fn next_form(&mut self, depth: usize) -> Result<Option<u8>> {
        while self.peek() == Some(b'#') && self.rest.starts_with("#_") {
            self.advance(2);
            self.skip(depth + 1)?;
        }
        Ok(self.peek())
    }

    /// Peeks at the first byte of the next form, where the input may not end.
    pub fn expect_form(&mut self, depth: usize) -> Result<u8> {
        self.next_form(depth)?.ok_or(Problem::Unfinished)
    }

    pub fn token(&mut self) -> &'a str {
        let ends = |byte: u8| byte.is_ascii_whitespace() || b",;\"()[]{}".contains(&byte);
        self.advance(self.rest.bytes().position(ends).unwrap_or(self.rest.len()))
    }

    fn is_at_tag(&self) -> bool {
        !self.rest.starts_with("##") && !self.rest.starts_with("#'")
    }

    /// Passes over a form without interpreting it, and gives its text.
    pub fn skip(&mut self, depth: usize) -> Result<&'a str> {
        within_limit(depth)?;
        let first = self.expect_form(depth)?;
        let start = self.rest;
        match first {
            b'[' => self.skip_items(b']', depth)?,
            b'(' => self.skip_items(b')', depth)?,
            b'{' => self.skip_items(b'}', depth)?,
            b'"' => drop(self.raw_string()?),
            b'#' if self.is_at_tag() => {
                self.token();
                self.skip(depth + 1)?;
            }
            b'\\' => drop(self.character()?),
            b']' | b')' | b'}' => return malformed(format!("unexpected {}", first as char)),
            _ => drop(self.token()),
        }
        Ok(&start[..start.len() - self.rest.len()])
    }

    fn skip_items(&mut self, close: u8, depth: usize) -> Result<()> {
        self.advance(1);
        while self.expect_form(depth)? != close {
            self.skip(depth + 1)?;
        }
        self.advance(1);
        Ok(())
    }

    pub fn value(&mut self, depth: usize) -> Result<Value> {
        within_limit(depth)?;
        Ok(match self.expect_form(depth)? {
            b'[' => self.items(b']', depth)?.into(),
            b'(' => self.items(b')', depth)?.into(),
            b'{' => self.map(depth)?.into(),
            b'"' => self.string()?.into(),
            b'#' if self.rest.starts_with("#{") => {
                self.advance(1);
                self.has_read_set = true;
                self.items(b'}', depth)?.into_iter().sorted_by_cached_key(Value::to_string).collect()
            }
            // A pattern is printed with its escapes as they were typed.
            b'#' if self.rest.starts_with("#\"") => {
                self.advance(1);
                self.raw_string()?.into()
            }
            b'#' if self.is_at_tag() => {
                self.token();
                self.value(depth + 1)?
            }
            b'\\' => self.character()?.into(),
            close @ (b']' | b')' | b'}') => return malformed(format!("unexpected {}", close as char)),
            _ => atom(self.token()),
        })
    }

    fn items(&mut self, close: u8, depth: usize) -> Result<Vec<Value>> {
        self.advance(1);
        let mut items = Vec::new();
        while self.expect_form(depth)? != close {
            items.push(self.value(depth + 1)?);
        }
        self.advance(1);
        Ok(items)
    }

    fn map(&mut self, depth: usize) -> Result<Map<String, Value>> {
        let mut items = self.items(b'}', depth)?.into_iter();
        let mut map = Map::new();
        while let Some(key) = items.next() {
            let name = if let Value::String(name) = key { name } else { key_text(&key) };
            map.insert(name, items.next().unwrap_or_default());
        }
        Ok(map)
    }

    fn character(&mut self) -> Result<String> {
        self.advance(1);
        let first = self.rest.chars().next().ok_or(Problem::Unfinished)?;
        Ok([self.advance(first.len_utf8()), self.token()].concat())
    }

    /// Takes the text between the quotes, with its escapes as they are.
    fn raw_string(&mut self) -> Result<&'a str> {
        self.advance(1);
        let mut length = 0;
        loop {
            let ahead = self.rest.as_bytes().get(length..).ok_or(Problem::Unfinished)?;
            length += memchr::memchr2(b'"', b'\\', ahead).ok_or(Problem::Unfinished)?;
            if self.rest.as_bytes()[length] == b'"' {
                return Ok(&self.advance(length + 1)[..length]);
            }
            length += 2;
        }
    }

    fn string(&mut self) -> Result<String> {
        let raw = self.raw_string()?;
        if !raw.contains('\\') {
            return Ok(raw.into());
        }
        // A character may be written as two `\u` escapes, which are units of UTF-16.
        let (mut letters, mut units) = (raw.chars(), Vec::new());
        while let Some(letter) = letters.next() {
            let letter = match (letter == '\\').then(|| letters.next()).flatten() {
                Some('n') => '\n',
                Some('t') => '\t',
                Some('r') => '\r',
                Some('b') => '\u{8}',
                Some('f') => '\u{c}',
                Some('u') => {
                    let digits = letters.as_str().get(..4).and_then(|digits| u16::from_str_radix(digits, 16).ok());
                    units.push(digits.map_or_else(|| malformed("a \\u escape needs four hex digits"), Ok)?);
                    letters.nth(3);
                    continue;
                }
                other => other.unwrap_or(letter),
            };
            units.extend_from_slice(letter.encode_utf16(&mut [0; 2]));
        }
        String::from_utf16(&units).or_else(|_| malformed("a \\u escape is half a character"))
    }
}

/// JSON's keys are strings. The names in a key that is itself a map are prefixed with their length
/// and not escaped, since escaping them again at each level would double their size.
fn key_text(key: &Value) -> String {
    match key {
        Value::Array(items) => format!("[{}]", items.iter().map(key_text).join(",")),
        Value::Object(fields) => {
            let field = |(name, value): (&String, &Value)| format!("{}:{name} {}", name.len(), key_text(value));
            format!("{{{}}}", fields.iter().map(field).join(","))
        }
        plain => plain.to_string(),
    }
}

fn atom(token: &str) -> Value {
    let numeric = token.trim_start_matches(['-', '+']).starts_with(|first: char| first.is_ascii_digit());
    match token {
        "nil" => Value::Null,
        "true" => true.into(),
        "false" => false.into(),
        _ if !numeric => token.strip_prefix(':').unwrap_or(token).into(),
        _ => {
            let digits = token.trim_end_matches(['N', 'M']);
            let float = || digits.parse::<f64>().ok().filter(|_| digits.contains(['.', 'e', 'E'])).map(Value::from);
            // What is left, such as a huge integer, a ratio or an address, is compared as text.
            digits.parse::<i64>().map(Value::from).ok().or_else(float).unwrap_or_else(|| digits.into())
        }
    }
}
