//! A register with `read`, `write` and `cas`.

use super::keys::{Keys, pair};
use super::{Builtin, NilReads};
use crate::history::brief;
use crate::judge::{Describe, Finding, Judge, Key, judge};
use crate::limits::Budget;
use crate::{Error, Method, Report, Value, graph, replay::replay, search};
use foldhash::HashMap;
use std::sync::Mutex;

/// Stands for a value: equal values have equal tokens.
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
    others: Mutex<(Vec<&'h Value>, HashMap<&'h Value, Token>)>,
}

const FIRST_OTHER: Token = 1 << 30;

impl<'h> Tokens<'h> {
    pub fn of(&self, value: &'h Value) -> Token {
        match value.as_u64() {
            Some(small) if small < FIRST_OTHER.into() => small as Token,
            _ => {
                let (values, known) = &mut *self.others.lock().unwrap();
                *known.entry(value).or_insert_with(|| {
                    values.push(value);
                    FIRST_OTHER + values.len() as Token - 1
                })
            }
        }
    }

    pub fn show(&self, token: Token) -> String {
        token
            .checked_sub(FIRST_OTHER)
            .map_or_else(|| token.to_string(), |other| brief(self.others.lock().unwrap().0[other as usize]))
    }
}

pub(crate) struct Register<'a> {
    pub initial: Token,
    pub tokens: Tokens<'a>,
    pub describe: Describe<'a>,
    always_search: bool,
}

pub(super) fn check<'a>(keys: &Keys<'a>, describe: Describe<'a>) -> Result<Report, Error> {
    let tokens = Tokens::default();
    let initial = tokens.of(&keys.options.initial);
    let functions: &[&str] =
        if keys.model == Builtin::Register { &["read", "write"] } else { &["read", "write", "cas"] };
    let split = keys.split(functions, |view| {
        Ok(match view.f {
            "read" => {
                let seen =
                    view.output.filter(|value| !(value.is_null() && keys.options.nil_reads == NilReads::Unknown));
                seen.map(|value| RegisterOp::Read(tokens.of(value)))
            }
            "write" => Some(RegisterOp::Write(tokens.of(view.input))),
            _ => {
                view.not_refused()?;
                match pair(view.input).ok_or_else(|| format!("cas takes [old, new], and not {}", brief(view.input)))? {
                    (old, new) if old == new => view.output.map(|_| RegisterOp::Read(tokens.of(old))),
                    (old, new) => Some(RegisterOp::Cas(tokens.of(old), tokens.of(new))),
                }
            }
        })
    })?;
    let register = Register { initial, tokens, describe, always_search: keys.options.always_search };
    judge(keys.history, &split, &register, &keys.options.limits)
}

impl Judge<RegisterOp> for Register<'_> {
    fn decide(&self, key: &Key<RegisterOp>, budget: &Budget) -> (Method, Finding) {
        match (!self.always_search).then(|| graph::register::decide(self, key)).flatten() {
            Some(finding) => (Method::Graph, finding),
            None => (Method::Search, search::register::decide(self, &key.ops, budget)),
        }
    }

    fn replay(&self, key: &Key<RegisterOp>, order: &[u32]) -> Result<(), String> {
        let mut value = self.initial;
        replay(&key.ops, order, |op| match op.op {
            RegisterOp::Read(seen) => seen == value,
            RegisterOp::Write(new) => {
                value = new;
                true
            }
            RegisterOp::Cas(old, new) => std::mem::replace(&mut value, new) == old,
        })
    }
}
