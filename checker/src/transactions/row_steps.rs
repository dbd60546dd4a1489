//! The steps of a transaction on rows, as Elle's `closed-predicate` writes them.

use super::predicate::Predicate;
use crate::history::{Compact, Datum, Items, Packed, Result, brief};
use itertools::Itertools;

/// The `f` of the operation that makes the first rows.
pub(super) const INIT: &str = "init";

/// A key and its value.
pub(super) type Row<'h> = (Packed<'h>, Packed<'h>);

#[derive(PartialEq)]
pub(super) enum Action<'h> {
    /// An insert or a write, or a delete if the value is nil.
    Write(Row<'h>),
    Read(Row<'h>),
    Select(Predicate<'h>, Vec<Row<'h>>),
}

pub(super) struct Step<'h> {
    pub action: Action<'h>,
    /// The step as the history has it. Those of an `init` are not there.
    pub source: Option<Packed<'h>>,
}

/// A transaction's steps. Its reads are left out unless it succeeded.
pub(super) fn of(history: Compact<'_>, txn: u32) -> Result<Vec<Step<'_>>> {
    let entry = history.entry(txn);
    let steps = match entry.output() {
        _ if entry.key.is_some() => Err("a transaction names its keys in its steps, and has no key field".into()),
        output if history.f(txn) == INIT => of_init(&entry.input, output),
        Some(output) => of_success(&entry.input, output),
        None => parse_all(&entry.input)
            .map(|steps| steps.into_iter().filter(|step| matches!(step.action, Action::Write(_))).collect()),
    };
    steps.map_err(|reason| history.input_error(txn, reason))
}

/// An `init` makes the rows that either of its events names.
fn of_init<'h>(input: &'h Datum, output: Option<&'h Datum>) -> Result<Vec<Step<'h>>, String> {
    let rows_in = |value: &'h Datum| match value.as_packed() {
        Some(packed) => rows(packed),
        None if value.is_nil() => Ok(Vec::new()),
        None => Err(not_rows(&value.unpack())),
    };
    let all = [output.map_or(Ok(Vec::new()), rows_in)?, rows_in(input)?].concat();
    Ok(all
        .into_iter()
        .unique_by(|&(key, _)| key)
        .map(|row| Step { action: Action::Write(row), source: None })
        .collect())
}

/// A completion may fill in what was read and nothing else. Otherwise what was really asked would never be judged.
fn of_success<'h>(input: &'h Datum, output: &'h Datum) -> Result<Vec<Step<'h>>, String> {
    let answered = parse_all(output)?;
    // An invocation with no steps leaves them to its completion.
    let asked = if input.is_nil() { Vec::new() } else { parse_all(input)? };
    let is_same = |(asked, answered): (&Step, &Step)| match (&asked.action, &answered.action) {
        (Action::Read((key, _)), Action::Read((same, _))) => key == same,
        (Action::Select(predicate, _), Action::Select(same, _)) => predicate == same,
        (asked, answered) => asked == answered,
    };
    if asked.is_empty() || (asked.len() == answered.len() && asked.iter().zip(&answered).all(is_same)) {
        return Ok(answered);
    }
    let rule = "a completion must repeat its invocation's steps, with only what was read filled in";
    Err(format!("{} completes as {}; {rule}", brief(&input.unpack()), brief(&output.unpack())))
}

fn parse_all(value: &Datum) -> Result<Vec<Step<'_>>, String> {
    let no_list = || format!("a transaction has a list of steps as its value, and not {}", brief(&value.unpack()));
    let steps = value.as_packed().and_then(Packed::items).ok_or_else(no_list)?;
    steps.map(|step| Ok(Step { action: parse(step)?, source: Some(step) })).collect()
}

fn parse(step: Packed<'_>) -> Result<Action<'_>, String> {
    let mut parts = step.items().filter(|parts| parts.len() <= 3).unwrap_or_default();
    let (Some(f), Some(subject)) = (parts.next().and_then(Packed::as_str), parts.next()) else {
        return Err(format!(
            "a step is [function key value] or [rp predicate rows], and not {}",
            brief(&step.unpack())
        ));
    };
    let value = parts.next().unwrap_or(Packed::NIL);
    match f {
        "r" | "read" => Ok(Action::Read((subject, value))),
        "rp" => Ok(Action::Select(Predicate::parse(subject)?, rows(value)?)),
        "delete" => Ok(Action::Write((subject, Packed::NIL))),
        "insert" | "w" | "write" if !value.is_nil() => Ok(Action::Write((subject, value))),
        "insert" | "w" | "write" => Err(format!("the step {} has no value to write", brief(&step.unpack()))),
        _ => Err(format!("the predicate model has no step {f:?}, only r, rp, insert, w and delete")),
    }
}

/// A map from keys to values, or a list of pairs, which can also show a key twice. Nil is no rows.
fn rows<'h>(found: Packed<'h>) -> Result<Vec<Row<'h>>, String> {
    let pairs = |pairs: Items<'h>| pairs.map(|pair| pair.items()?.collect_tuple()).collect::<Option<Vec<Row>>>();
    let rows: Option<Vec<Row>> = match found.fields() {
        Some(fields) => Some(fields.tuples().collect()),
        None if found.is_nil() => Some(Vec::new()),
        None => found.items().and_then(pairs),
    };
    rows.filter(|rows| rows.iter().all(|(_, value)| !value.is_nil())).ok_or_else(|| not_rows(&found.unpack()))
}

fn not_rows(value: &serde_json::Value) -> String {
    format!("rows are a map from keys to values other than nil, or a list of such pairs, and not {}", brief(value))
}
