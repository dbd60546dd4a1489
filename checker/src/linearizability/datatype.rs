//! Registers and strings, in the compact form that the graph check, the searches and the diagnoses work on.

use super::subhistory::Describe;
use crate::history::{IndexSet, Value, brief};
use std::borrow::Cow;
use std::sync::Mutex;

/// A number that stands for a value. Equal values have equal tokens.
pub(crate) type Token = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum RegisterOp {
    Read(Token),
    Write(Token),
    /// The two values differ: a `cas` that changes nothing is a read.
    Cas(Token, Token),
}

/// Small integers, which most histories use, are their own tokens.
#[derive(Default)]
pub(crate) struct Tokens<'h> {
    others: Mutex<IndexSet<&'h Value>>,
}

const FIRST_OTHER: Token = 1 << 30;

impl<'h> Tokens<'h> {
    pub fn of_small(number: u32) -> Option<Token> {
        (number < FIRST_OTHER).then_some(number)
    }

    pub fn of(&self, value: &'h Value) -> Token {
        match value.as_u64() {
            Some(small) if small < FIRST_OTHER.into() => small as Token,
            _ => FIRST_OTHER + self.others.lock().unwrap().insert_full(value).0 as Token,
        }
    }

    pub fn value(&self, token: Token) -> Cow<'h, Value> {
        let Some(other) = token.checked_sub(FIRST_OTHER) else { return Cow::Owned(token.into()) };
        Cow::Borrowed(self.others.lock().unwrap().get_index(other as usize).unwrap_or(&&Value::Null))
    }

    pub fn show(&self, token: Token) -> String {
        brief(&self.value(token))
    }
}

pub(crate) struct Register<'a> {
    pub initial: Token,
    pub tokens: Tokens<'a>,
    pub describe: Describe<'a>,
}

/// An operation on a string. A `delete` is a `put` of nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum KvOp<'h> {
    Get(&'h str),
    Put(&'h str),
    Append(&'h str),
    Cas { old: &'h str, new: &'h str },
}

impl KvOp<'_> {
    pub const DELETE: KvOp<'static> = KvOp::Put("");
}

pub(crate) struct Kv<'a> {
    pub initial: &'a str,
    pub describe: Describe<'a>,
}

/// An operation on a value that shows which writes made it. The defaults suit a value that cannot be appended to.
pub(crate) trait Versioned: Copy {
    type Held: PartialEq;

    /// The whole value that it must find.
    fn observes(self) -> Option<Self::Held>;
    fn writes(self) -> Option<Self::Held>;
    /// Whether it sets the whole value, whatever that was.
    fn is_overwrite(self) -> bool;

    fn is_observer(self) -> bool {
        self.observes().is_some()
    }

    fn is_write(self) -> bool {
        self.writes().is_some()
    }

    /// Whether the value that it found starts with what `write` wrote.
    fn starts_with(self, write: Self) -> bool {
        self.finds_just(write)
    }

    fn is_delete(self) -> bool {
        false
    }

    fn is_append(self) -> bool {
        false
    }

    /// Whether the value that it found can be what `write` left, with any appends on top.
    fn can_start_from(self, write: Self) -> bool {
        self.starts_with(write)
    }

    /// Whether the value that it found is what `write` wrote, and no more.
    fn finds_just(self, write: Self) -> bool {
        self.is_observer() && self.observes() == write.writes()
    }

    /// Whether what `write` wrote is anywhere in the value that it found.
    fn shows(self, write: Self) -> bool {
        self.starts_with(write)
    }

    /// Whether it leaves nothing of the value before it.
    fn replaces(self) -> bool {
        self.is_write() && !self.is_append()
    }
}

impl Versioned for RegisterOp {
    type Held = Token;

    fn observes(self) -> Option<Token> {
        if let Self::Read(value) | Self::Cas(value, _) = self { Some(value) } else { None }
    }

    fn writes(self) -> Option<Token> {
        if let Self::Write(value) | Self::Cas(_, value) = self { Some(value) } else { None }
    }

    fn is_overwrite(self) -> bool {
        matches!(self, RegisterOp::Write(_))
    }
}

impl<'h> Versioned for KvOp<'h> {
    type Held = &'h str;

    fn observes(self) -> Option<&'h str> {
        if let Self::Get(value) | Self::Cas { old: value, .. } = self { Some(value) } else { None }
    }

    fn writes(self) -> Option<&'h str> {
        if let Self::Put(new) | Self::Append(new) | Self::Cas { new, .. } = self { Some(new) } else { None }
    }

    fn is_overwrite(self) -> bool {
        matches!(self, KvOp::Put(_))
    }

    fn is_delete(self) -> bool {
        self == KvOp::DELETE
    }

    fn is_append(self) -> bool {
        matches!(self, KvOp::Append(_))
    }

    fn can_start_from(self, write: Self) -> bool {
        write.replaces() && self.observes().zip(write.writes()).is_some_and(|(seen, value)| seen.starts_with(value))
    }

    fn starts_with(self, write: Self) -> bool {
        match self.observes().zip(write.writes()) {
            Some((seen, "")) => seen.is_empty(),
            Some((seen, value)) => seen.starts_with(value),
            None => false,
        }
    }

    fn shows(self, write: Self) -> bool {
        let appended = |seen: &str| matches!(write, KvOp::Append(value) if has_element(seen, value));
        self.starts_with(write) || self.observes().is_some_and(appended)
    }
}

/// `"19;"` does not hold `"9;"`, but where nothing ends an element, `"19"` may hold `"9"`.
pub(crate) fn has_element(text: &str, element: &str) -> bool {
    let is_digit = |letter: char| letter.is_ascii_digit();
    let is_delimited_number = element.starts_with(is_digit) && !element.ends_with(is_digit);
    text.match_indices(element).any(|(at, _)| !is_delimited_number || !text[..at].ends_with(is_digit))
}
