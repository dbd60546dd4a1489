//! Elle asks for neither an `f` nor a `process`. This fills them in.

use super::event::{Event, EventType};
use crate::history::Datum;
use foldhash::HashMap;
use serde_json::Value;

/// Each transaction that names no process gets one of its own, numbered from here on.
const FIRST_PROCESS: i64 = 1_000_000_000;

#[derive(Clone, Default)]
pub(super) struct Unnamed {
    /// Once one has been seen, the next need not look like a transaction.
    has_appeared: bool,
    processes: i64,
    /// The open ones with no process, by their steps as they are invoked.
    open: HashMap<Datum, Vec<i64>>,
}

fn as_invoked(steps: &Datum) -> Datum {
    let mut steps = steps.unpack();
    let is_read = |step: &&mut Value| matches!(step[0].as_str(), Some("r" | "read" | "rp"));
    let reads = steps.as_array_mut().into_iter().flatten().filter(is_read);
    reads.filter_map(|step| step.get_mut(2)).for_each(|found| *found = Value::Null);
    Datum::of(steps)
}

impl Unnamed {
    pub fn fill_in(&mut self, event: &mut Event, kind: EventType, has_invocations: bool) -> Result<(), String> {
        if event.f.is_some() && !event.process.is_null() {
            return Ok(());
        }
        let has_steps = event.rest.value.as_ref().is_some_and(Datum::is_transaction);
        self.has_appeared |= has_steps;
        if event.f.is_none() && self.has_appeared {
            event.f = Some("txn".into());
        }
        let is_txn = has_steps || (event.f.as_deref() == Some("txn") && kind != EventType::Info);
        if let Some(steps) = event.rest.value.as_ref().filter(|_| event.process.is_null() && is_txn) {
            event.process = self.process(as_invoked(steps), kind, has_invocations)?.into();
        }
        Ok(())
    }

    fn process(&mut self, steps: Datum, kind: EventType, has_invocations: bool) -> Result<i64, String> {
        self.processes += 1;
        let unused = FIRST_PROCESS + self.processes;
        if kind == EventType::Invoke {
            self.open.entry(steps).or_default().push(unused);
            return Ok(unused);
        }
        match self.open.remove(&steps).as_deref() {
            Some(&[process]) => Ok(process),
            None if !has_invocations => Ok(unused),
            _ => Err("the event has no process, and its steps do not tell which invocation it completes".into()),
        }
    }
}
