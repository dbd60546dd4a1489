//! Several registers, read and written in atomic transactions.

use super::register::{Token, Tokens};
use super::{NilReads, custom::BySearch, keys::Keys, lacks};
use crate::history::brief;
use crate::judge::{Describe, judge};
use crate::search::Machine;
use crate::{Call, Error, Report, Value};
use std::collections::BTreeMap;

#[derive(PartialEq)]
struct Step {
    writes: bool,
    register: Token,
    value: Token,
}

struct MultiRegister<'h> {
    initial: Token,
    tokens: Tokens<'h>,
}

impl Machine<Vec<Step>> for MultiRegister<'_> {
    /// The registers that do not hold the initial value.
    type State = BTreeMap<Token, Token>;

    fn initial(&self) -> Self::State {
        BTreeMap::new()
    }

    fn step(&self, state: &Self::State, steps: &Vec<Step>) -> impl IntoIterator<Item = Self::State> {
        let mut state = state.clone();
        for &Step { writes, register, value } in steps {
            match writes {
                true if value == self.initial => drop(state.remove(&register)),
                true => drop(state.insert(register, value)),
                false if *state.get(&register).unwrap_or(&self.initial) != value => return None,
                false => {}
            }
        }
        Some(state)
    }

    fn is_read_only(&self, steps: &Vec<Step>) -> bool {
        steps.iter().all(|step| !step.writes)
    }

    fn interchangeable(&self, one: &Vec<Step>, other: &Vec<Step>) -> bool {
        one == other
    }

    fn show(&self, state: &Self::State) -> String {
        let changed = state
            .iter()
            .map(|(&register, &value)| format!("{}: {}, ", self.tokens.show(register), self.tokens.show(value)));
        format!("{{{}others: {}}}", changed.collect::<String>(), self.tokens.show(self.initial))
    }
}

pub(super) fn check<'h>(keys: &Keys<'h>, describe: Describe) -> Result<Report, Error> {
    let tokens = Tokens::default();
    let initial = tokens.of(&keys.options.initial);
    let split = keys.split(&["txn"], |view| {
        let value = view.output.unwrap_or(view.input);
        let misshapen = || format!("{} is not a list of steps such as [\"read\", \"x\", 1]", brief(value));
        let shape = |steps: &'h Value| {
            let shape = |step: &'h Value| (&step[0], &step[1], Some(&step[2]).filter(|_| step[0] != "read"));
            steps.as_array().into_iter().flatten().map(shape).collect::<Vec<_>>()
        };
        if !view.input.is_null() && shape(view.input) != shape(value) && !shape(value).iter().any(|(f, ..)| *f == "r") {
            return Err(format!("the txn completes as {}, which is not what was invoked", brief(value)));
        }
        let mut steps = Vec::new();
        for step in value.as_array().ok_or_else(misshapen)? {
            let Some([Value::String(f), register, content]) = step.as_array().map(Vec::as_slice) else {
                return Err(misshapen());
            };
            let says_nothing =
                view.output.is_none() || (content.is_null() && keys.options.nil_reads == NilReads::Unknown);
            match f.as_str() {
                "read" if says_nothing => {}
                "read" | "write" => {
                    steps.push(Step { writes: f == "write", register: tokens.of(register), value: tokens.of(content) })
                }
                "r" | "w" | "append" => return Err(lacks(keys.model, &Call::new("txn", value.clone()))),
                _ => return Err(misshapen()),
            }
        }
        Ok(Some(steps))
    })?;
    judge(
        keys.history,
        &split,
        &BySearch { machine: MultiRegister { initial, tokens }, describe },
        &keys.options.limits,
    )
}
