//! A register with `read`, `write` and `cas`.

use crate::history::brief;
use crate::linearizability::subhistory::Describe;
use foldhash::HashMap;
use serde_json::Value;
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

impl RegisterOp {
    pub fn observes(self) -> Option<Token> {
        if let Self::Read(value) | Self::Cas(value, _) = self { Some(value) } else { None }
    }

    pub fn writes(self) -> Option<Token> {
        if let Self::Write(value) | Self::Cas(_, value) = self { Some(value) } else { None }
    }
}

/// Small integers, which most histories use, are their own tokens.
#[derive(Default)]
pub(crate) struct Tokens<'h> {
    others: Mutex<Others<'h>>,
}

#[derive(Default)]
struct Others<'h> {
    values: Vec<&'h Value>,
    known: HashMap<&'h Value, Token>,
}

const FIRST_OTHER: Token = 1 << 30;

impl<'h> Tokens<'h> {
    pub fn of_small(number: u32) -> Option<Token> {
        (number < FIRST_OTHER).then_some(number)
    }

    pub fn of(&self, value: &'h Value) -> Token {
        match value.as_u64() {
            Some(small) if small < FIRST_OTHER.into() => small as Token,
            _ => {
                let Others { values, known } = &mut *self.others.lock().unwrap();
                *known.entry(value).or_insert_with(|| {
                    values.push(value);
                    FIRST_OTHER + values.len() as Token - 1
                })
            }
        }
    }

    pub fn value(&self, token: Token) -> Cow<'h, Value> {
        match token.checked_sub(FIRST_OTHER) {
            Some(other) => {
                Cow::Borrowed(self.others.lock().unwrap().values.get(other as usize).unwrap_or(&&Value::Null))
            }
            None => Cow::Owned(token.into()),
        }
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
