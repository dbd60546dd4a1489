//! EDN, with the extras that Clojure's printer adds. Keywords and symbols become strings, and tags
//! are dropped.
//!
//! The reader is our own because a history needs line numbers, limits, one event in memory at a
//! time, and tolerance of whatever an exception prints in a field that is never used.

use super::{EVENT_BYTES, NESTING, newlines, too_large, unfinished};
use crate::Error;
use crate::history::{Builder, Event};
use serde_json::{Map, Value};

pub(super) enum Problem {
    Unfinished,
    Malformed(String),
}

type Result<T, E = Problem> = std::result::Result<T, E>;

fn malformed<T>(reason: impl Into<String>) -> Result<T> {
    Err(Problem::Malformed(reason.into()))
}

pub(super) fn read(text: &str, builder: &mut Builder) -> Result<(), Error> {
    let mut reader = Reader { rest: text };
    let close = match reader.peek() {
        Some(b'[') => Some(b']'),
        Some(b'(') => Some(b')'),
        _ => None,
    };
    reader.advance(usize::from(close.is_some()));
    let (mut line, mut counted) = (1, 0);
    loop {
        let next = reader.peek();
        let (rest, at) = (reader.rest, text.len() - reader.rest.len());
        line += newlines(&text.as_bytes()[counted..at]);
        counted = at;
        if next == close {
            reader.advance(usize::from(close.is_some()));
            return reader
                .peek()
                .map_or(Ok(()), |_| Err(Error::at(line, "the history closes here, but the file goes on")));
        }
        if next.is_none() {
            builder.warnings.push(format!("line {line}: the list is not closed, so the file may be cut short"));
            return Ok(());
        }
        let allowed = &rest[..rest.floor_char_boundary(EVENT_BYTES)];
        let mut event_reader = Reader { rest: allowed };
        match event_reader.event(line) {
            Ok(event) => builder.push(event)?,
            Err(Problem::Unfinished) if allowed.len() < rest.len() => return Err(Error::at(line, too_large())),
            Err(Problem::Unfinished) => return unfinished(rest, line, builder),
            Err(Problem::Malformed(reason)) => return Err(Error::at(line, reason)),
        }
        reader.advance(allowed.len() - event_reader.rest.len());
    }
}

pub(super) struct Reader<'a> {
    pub rest: &'a str,
}

impl<'a> Reader<'a> {
    fn advance(&mut self, bytes: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(bytes);
        taken
    }

    /// The next byte that is not a space, a comma or a comment.
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.rest.as_bytes().first()? {
                b';' => self.advance(self.rest.find('\n').unwrap_or(self.rest.len())),
                byte if byte.is_ascii_whitespace() || byte == b',' => self.advance(1),
                byte => return Some(byte),
            };
        }
    }

    fn token(&mut self) -> &'a str {
        let ends = |byte: u8| byte.is_ascii_whitespace() || b",;\"()[]{}".contains(&byte);
        self.advance(self.rest.bytes().position(ends).unwrap_or(self.rest.len()))
    }

    fn event(&mut self, line: usize) -> Result<Event<'static>> {
        if self.peek() == Some(b'#') && !self.rest.starts_with("#_") {
            self.token();
        }
        if self.peek().ok_or(Problem::Unfinished)? != b'{' {
            return malformed("expected an event, which is a map");
        }
        let mut event = Event { line, ..Event::default() };
        let mut seen = Vec::new();
        for (name, value) in self.pairs(0)? {
            let text = |value: Value| value.as_str().map(|text| text.to_owned().into());
            match name.as_str().unwrap_or_default() {
                "index" => event.index = value.as_u64(),
                "process" => event.process = value,
                "type" => event.kind = text(value),
                "f" => event.f = text(value),
                "key" => event.key = value,
                "value" => event.value = Some(value),
                _ => continue,
            }
            if seen.contains(&name) {
                return malformed(format!("the field {name} is given twice"));
            }
            seen.push(name);
        }
        Ok(event)
    }

    fn items(&mut self, close: u8, depth: usize) -> Result<Vec<Value>> {
        self.advance(1);
        let mut items = Vec::new();
        while self.peek().ok_or(Problem::Unfinished)? != close {
            let discarded = self.rest.starts_with("#_");
            self.advance(if discarded { 2 } else { 0 });
            items.extend(Some(self.value(depth + 1)?).filter(|_| !discarded));
        }
        self.advance(1);
        Ok(items)
    }

    fn pairs(&mut self, depth: usize) -> Result<impl Iterator<Item = (Value, Value)> + use<>> {
        let items = self.items(b'}', depth)?;
        // Unused fields hold printed objects that need not be well-formed maps.
        if depth == 0 && !items.len().is_multiple_of(2) {
            return malformed("a field has no value");
        }
        let mut items = items.into_iter();
        Ok(std::iter::from_fn(move || Some((items.next()?, items.next().unwrap_or_default()))))
    }

    pub fn value(&mut self, depth: usize) -> Result<Value> {
        if depth > NESTING {
            return malformed(format!("values nest deeper than the limit of {NESTING}"));
        }
        Ok(match self.peek().ok_or(Problem::Unfinished)? {
            b'[' => self.items(b']', depth)?.into(),
            b'(' => self.items(b')', depth)?.into(),
            b'{' => {
                let name = |key: Value| key.as_str().map_or_else(|| key.to_string(), String::from);
                self.pairs(depth)?.map(|(key, value)| (name(key), value)).collect::<Map<_, _>>().into()
            }
            b'"' => self.string()?.into(),
            b'#' if self.rest.starts_with("#{") => {
                self.advance(1);
                let mut members = self.items(b'}', depth)?;
                members.sort_by_cached_key(Value::to_string);
                members.into()
            }
            b'#' if !self.rest.starts_with("##") && !self.rest.starts_with("#'") => {
                self.token();
                self.value(depth + 1)?
            }
            b'\\' => {
                self.advance(1);
                let first = self.rest.chars().next().ok_or(Problem::Unfinished)?;
                [self.advance(first.len_utf8()), self.token()].concat().into()
            }
            close @ (b']' | b')' | b'}') => return malformed(format!("unexpected {}", close as char)),
            _ => atom(self.token()),
        })
    }

    fn string(&mut self) -> Result<String> {
        self.advance(1);
        let mut text = String::new();
        loop {
            text += self.advance(memchr::memchr2(b'"', b'\\', self.rest.as_bytes()).ok_or(Problem::Unfinished)?);
            if self.advance(1) == "\"" {
                return Ok(text);
            }
            let escaped = self.rest.chars().next().ok_or(Problem::Unfinished)?;
            self.advance(escaped.len_utf8());
            match escaped {
                'n' => text.push('\n'),
                't' => text.push('\t'),
                'r' => text.push('\r'),
                'b' => text.push('\u{8}'),
                'f' => text.push('\u{c}'),
                'u' => text += &self.utf16()?,
                other => text.push(other),
            }
        }
    }

    /// A run of `\uXXXX` escapes, after the first `\u`.
    fn utf16(&mut self) -> Result<String> {
        let mut units = Vec::new();
        loop {
            if self.rest.len() < 4 {
                return Err(Problem::Unfinished);
            }
            let unit = self.rest.get(..4).and_then(|digits| u16::from_str_radix(digits, 16).ok());
            units.push(unit.map_or_else(|| malformed("a \\u escape needs four hex digits"), Ok)?);
            self.advance(4);
            if !self.rest.starts_with("\\u") {
                return String::from_utf16(&units).or_else(|_| malformed("a \\u escape is half a character"));
            }
            self.advance(2);
        }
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
