//! Pairs each completion with its invocation.

use super::arguments::Arguments;
use super::event::{ClientEvent, Event, EventType};
use super::reorder::{self, Order};
use super::unnamed::Unnamed;
use crate::history::disagreement::{Comparison, Disagreement, Latest, Stamp};
use crate::history::error::RepeatedWarning;
use crate::history::time::TimeLog;
use crate::history::value::INEXACT;
use crate::history::{
    Annotation, Compact, Datum, Entry, Error, History, LogFields, NEVER, Names, Operation, Outcome, READING, Rare,
    Result, Time, contains, key_name, normalise_numbers,
};
use foldhash::{HashMap, HashSet};
use serde_json::Value;

/// An annotation takes about this many bytes in memory.
const ANNOTATION_WEIGHT: u64 = 800;
/// The functions whose `ok` is nothing without its value.
const OBSERVERS: [&str; 6] = ["read", "get", "dequeue", "drain", "generate", "poll"];

#[derive(Clone)]
struct Open {
    /// Its place among the entries that the builder holds.
    slot: u32,
    /// Its position among all the operations.
    position: u32,
    began: Option<Time>,
    /// The latest times of the operations that stand wholly before it in the file.
    before: Latest,
}

/// What has been read. A stream takes the entries and annotations away as they come, and puts them
/// back if it needs the whole history after all.
#[derive(Clone, Default)]
pub(crate) struct Builder {
    /// These are in the order of their invocations, whether they are open or not.
    pub entries: Vec<Entry>,
    pub annotations: Vec<Annotation>,
    pub names: Names,
    /// The line on which the text that has yet to be read begins.
    pub line: usize,
    /// The memory that all that was read would take.
    pub weight: u64,
    warnings: Vec<String>,
    independent: Option<bool>,
    order: Order,
    pub events: u32,
    invocations: u32,
    has_invocations: bool,
    /// The history began with a transaction's completion.
    lacks_invocations: bool,
    unnamed: Unnamed,
    open: HashMap<i64, Open>,
    arguments: Arguments,
    /// The times and their comparison stay empty if only the order of the lines counts.
    pub times: TimeLog,
    comparison: Comparison,
    last_index: Option<u64>,
    /// Some invocation's index is no greater than the one before.
    indexes_may_repeat: bool,
    doubtful_annotations: RepeatedWarning,
    /// Why some events are known to be missing.
    pub gap: Option<String>,
}

impl Builder {
    pub fn new(order: Order) -> Builder {
        Builder { order, line: 1, ..Builder::default() }
    }

    pub fn warn(&mut self, warning: String) {
        self.warnings.push(warning);
    }

    /// Notes that events are missing from the file.
    pub fn note_gap(&mut self, cause: String) {
        self.warn(cause.clone());
        self.gap.get_or_insert(cause);
    }

    /// How the times read so far differ from the order of the lines, if that is to be looked at.
    pub fn disagreement(&self) -> Option<Disagreement> {
        self.comparison.disagreement()
    }

    pub fn knows_function(&self, f: &str) -> bool {
        self.names.functions.contains(f)
    }

    /// All that has been read, unless [`Builder::finish`] has yet to put it in order.
    pub fn compact(&self) -> Option<Compact<'_>> {
        (self.order != Order::Time && self.independent.is_none() && !self.indexes_may_repeat)
            .then_some(Compact { entries: &self.entries, names: &self.names })
    }

    /// Whether an open write may be the first to learn its value from its completion, and so explain a read.
    pub fn awaits_a_value(&self) -> bool {
        let lacks_value = |entry: &Entry| entry.f == Entry::WRITE && contains(&entry.input.unpack(), &Value::Null);
        self.arguments.are_as_invoked() && self.open.values().any(|open| lacks_value(&self.entries[open.slot as usize]))
    }

    pub fn drop_ended(&mut self) {
        self.entries.retain(Entry::is_open);
        self.entries.iter_mut().for_each(Entry::unshare);
        self.renumber_open();
    }

    pub fn put_back(&mut self, entries: Vec<Entry>) {
        let held = std::mem::replace(&mut self.entries, entries);
        self.entries.extend(held);
        self.entries.sort_unstable_by_key(|entry| entry.call);
        self.renumber_open();
    }

    fn renumber_open(&mut self) {
        for (slot, entry) in (0..).zip(&self.entries).filter(|(_, entry)| entry.is_open()) {
            self.open.entry(entry.process).and_modify(|open| open.slot = slot);
        }
    }

    /// Whether each entry means what it says, whatever follows it.
    pub fn entries_are_final(&self) -> bool {
        self.compact().is_some() && self.arguments.are_as_invoked()
    }

    pub fn push(&mut self, mut event: Event) -> Result<()> {
        let ClientEvent { line, time, .. } = event.rest;
        self.count_event(time).and_then(|()| self.add(&mut event)).map_err(|reason| Error::at(line, reason))
    }

    /// Takes what it keeps out of the event, which is cheaper than moving that.
    pub fn push_clients(&mut self, event: &mut ClientEvent) -> Result<()> {
        let line = event.line;
        self.count_event(event.time).and_then(|()| self.add_clients(event)).map_err(|reason| Error::at(line, reason))
    }

    fn count_event(&mut self, time: Option<Time>) -> Result<(), String> {
        if self.order != Order::File {
            self.times.push(time);
        }
        self.events += 1;
        if self.events == NEVER { Err(format!("a history may have at most {} events", NEVER - 1)) } else { Ok(()) }
    }

    fn add(&mut self, event: &mut Event) -> Result<(), String> {
        normalise_numbers(&mut event.process)?;
        let kind = event.kind.as_deref().and_then(|name| name.parse().ok());
        if let Some(kind) = kind {
            self.unnamed.fill_in(event, kind, self.has_invocations)?;
        }
        let Some(process) = self.client(event, kind)? else {
            self.annotate(event);
            return Ok(());
        };
        let kind = kind.ok_or_else(|| match &event.kind {
            Some(name) => format!("the type is {name:?}, and must be invoke, ok, fail or info"),
            None => "the event has no type".into(),
        })?;
        if event.is_inexact {
            return Err(INEXACT.into());
        }
        let f = self.names.functions.number(event.f.as_deref().ok_or("the event has no f")?);
        self.add_clients(&mut event.as_clients(process, kind, f))
    }

    fn add_clients(&mut self, event: &mut ClientEvent) -> Result<(), String> {
        if self.order == Order::Time && event.time.is_none() {
            return Err("ordering by time needs a time in every event: a number, or a date in RFC 3339".into());
        }
        match event.kind {
            EventType::Invoke if self.lacks_invocations => {
                Err("this is an invocation, but the transactions above it have none".into())
            }
            EventType::Invoke => {
                self.has_invocations = true;
                self.invoke(event)
            }
            _ if !self.has_invocations && self.order != Order::Time && self.is_transaction(event) => {
                self.complete_uninvoked(event)
            }
            _ => self.complete(event),
        }
    }

    /// Jepsen's long-fork test has its transactions under `read` and `write`.
    fn is_transaction(&self, event: &ClientEvent) -> bool {
        self.lacks_invocations || event.f == Entry::TXN || event.value.as_ref().is_some_and(Datum::is_transaction)
    }

    fn complete_uninvoked(&mut self, event: &mut ClientEvent) -> Result<(), String> {
        if !std::mem::replace(&mut self.lacks_invocations, true) {
            self.warn("the history has no invocations, so it says nothing of real time".into());
        }
        let steps = event.value.clone();
        self.invoke(event)?;
        event.value = steps;
        self.complete(event)
    }

    /// The client that the event is of, or `None` for an annotation. Passing over a real client's
    /// results could hide an anomaly, so what might be either is refused or warned of.
    fn client(&mut self, event: &Event, kind: Option<EventType>) -> Result<Option<i64>, String> {
        let is_operation = matches!(kind, Some(EventType::Invoke | EventType::Ok | EventType::Fail));
        let is_known = || event.f.as_deref().is_some_and(|f| self.knows_function(f));
        let number = match &event.process {
            Value::Number(number) => number.as_i64(),
            Value::String(name) => name.parse().ok(),
            _ => None,
        };
        match (number, &event.process) {
            (Some(-1), _) if self.open.contains_key(&-1) || (is_operation && is_known()) => return Ok(number),
            (Some(-1), _) => {}
            (Some(_), _) => return Ok(number),
            (None, Value::String(name)) if name.to_lowercase().contains("nemesis") => return Ok(None),
            (None, Value::String(name)) if is_operation || (kind.is_none() && is_known()) => {
                return Err(format!(
                    "process {name:?} is not a number, and only numbered processes are clients; \
                     an annotation has the type info"
                ));
            }
            (None, Value::String(_)) => return Ok(None),
            (None, Value::Null) if is_operation || (kind.is_none() && event.f.is_some()) => {
                return Err("the event has no process".into());
            }
            (None, Value::Null) => {}
            (None, other) => return Err(format!("the process is {other}, and must be an integer or a name")),
        }
        if kind != Some(EventType::Info) {
            self.doubtful_annotations.add(event.rest.line, || "this is no client's event, and was left out".into());
        }
        Ok(None)
    }

    fn annotate(&mut self, event: &mut Event) {
        let process = if event.process.is_null() { String::new() } else { key_name(&event.process) };
        let annotation = Annotation {
            position: self.events as usize - 1,
            process,
            f: event.f.take().unwrap_or_default().into(),
            value: event.rest.value.take().unwrap_or_default().unpack(),
        };
        if annotation.f == READING {
            self.independent = annotation.value["independent"].as_bool();
        }
        self.weight += ANNOTATION_WEIGHT;
        self.annotations.push(annotation);
    }

    fn invoke(&mut self, event: &mut ClientEvent) -> Result<(), String> {
        let process = event.process;
        let position = self.invocations;
        self.invocations += 1;
        let before =
            if self.compares_times() { self.comparison.invoke(event.time, event.line) } else { Latest::default() };
        let open = Open { slot: self.entries.len() as u32, position, began: event.time, before };
        if let Some(earlier) = self.open.insert(process, open) {
            let earlier = self.entries[earlier.slot as usize].line;
            return Err(format!("process {process} invokes while its operation on line {earlier} is still open"));
        }
        if event.value.is_none() && matches!(self.names.functions.word(event.f), "write" | "put") {
            self.arguments.valueless.push(position as usize);
        }
        let index = event.index.unwrap_or(u64::from(self.events) - 1);
        self.indexes_may_repeat |= self.last_index.replace(index) >= Some(index);
        let key = (!event.key.is_nil()).then(|| self.names.key_number(&event.key));
        let node = self.node(event);
        self.entries.push(Entry {
            call: self.events,
            ret: NEVER,
            line: event.line.try_into().unwrap_or(u32::MAX),
            index,
            process,
            f: event.f,
            key,
            node,
            input: event.value.take().unwrap_or_default(),
            outcome: Outcome::Info,
            is_final: event.is_final,
            has_set: false,
            rare: Rare::of(error(event), None),
        });
        Ok(())
    }

    fn complete(&mut self, event: &mut ClientEvent) -> Result<(), String> {
        let process = event.process;
        let open = self.open.remove(&process);
        let open = open.ok_or_else(|| format!("process {process} completes an operation that it did not invoke"))?;
        self.note_time(&open, event)?;
        self.refuse_mismatch(&self.entries[open.slot as usize], event)?;
        let node = self.node(event);
        let entry = &mut self.entries[open.slot as usize];
        entry.node = node.or(entry.node);
        entry.ret = self.events;
        entry.is_final |= event.is_final;
        entry.has_set = event.has_set;
        let is_partial =
            |value: &mut Datum| event.kind != EventType::Ok && *value != entry.input && LogFields::has_steps(value);
        if let Some(partial) = event.value.take_if(is_partial) {
            event.log.get_or_insert_default().partial = partial;
        }
        let error = error(event).or(entry.error().filter(|_| node.is_none()));
        entry.rare = Rare::of(error, event.log.take());
        if event.kind == EventType::Fail {
            entry.outcome = Outcome::Fail;
        } else if event.kind == EventType::Ok {
            let f = self.names.functions.word(event.f);
            if event.value.is_none() && OBSERVERS.contains(&f) {
                return Err(format!(
                    "this {f} is ok and has no value field; give its result as value, with null or nil for nothing"
                ));
            }
            let output = event.value.take().unwrap_or_default();
            if event.f != Entry::READ && output != entry.input {
                self.arguments.compare(open.position as usize, f, &entry.input, &output, event.line);
            }
            entry.outcome = Outcome::Ok(output);
        }
        self.weight += entry.weight() as u64;
        Ok(())
    }

    fn refuse_mismatch(&self, invocation: &Entry, completion: &ClientEvent) -> Result<(), String> {
        let Entry { process, line, .. } = invocation;
        if invocation.f != completion.f {
            let [invoked, f] = [invocation.f, completion.f].map(|f| self.names.functions.word(f));
            return Err(format!("process {process} completes {f:?}, but invoked {invoked:?} on line {line}"));
        }
        let invoked_key = invocation.key.map(|key| &self.names.keys[key as usize]);
        if !completion.key.is_nil() && invoked_key != Some(&completion.key) {
            let key = completion.key.unpack();
            return Err(format!("process {process} completes on key {key}, which it did not invoke on line {line}"));
        }
        Ok(())
    }

    /// A history without invocations says nothing of real time, in either order.
    fn compares_times(&self) -> bool {
        self.order == Order::Auto && !self.lacks_invocations
    }

    fn note_time(&mut self, open: &Open, completion: &ClientEvent) -> Result<(), String> {
        let invoked_on = self.entries[open.slot as usize].line as usize;
        if self.order == Order::Time && completion.time < open.began {
            return Err(format!("this completion has an earlier time than its invocation on line {invoked_on}"));
        }
        if self.compares_times() {
            self.comparison.complete(invoked_on);
            if completion.kind == EventType::Ok {
                let began = open.began.map(|time| Stamp { time, line: invoked_on });
                let ended = completion.time.map(|time| Stamp { time, line: completion.line });
                self.comparison.succeed(began, ended, open.before);
            }
        }
        Ok(())
    }

    fn node(&mut self, event: &ClientEvent) -> Option<u32> {
        (!event.node.is_empty()).then(|| self.names.nodes.number(event.node))
    }

    /// What was odd about the file.
    pub fn warnings(&self) -> Vec<String> {
        let repeated = [&self.doubtful_annotations, &self.arguments.disagreements];
        self.warnings.iter().cloned().chain(repeated.into_iter().filter_map(RepeatedWarning::warning)).collect()
    }

    pub fn finish(mut self) -> Result<History> {
        let operations = self.names.all_operations(std::mem::take(&mut self.entries));
        let annotations = std::mem::take(&mut self.annotations);
        let mut history = History { operations, annotations, gap: self.gap.take(), ..History::default() };
        history.conventions.independent = self.independent;
        history.conventions.fills_in_values = self.arguments.fill_in(&mut history.operations)?;
        if self.indexes_may_repeat {
            self.warnings.extend(replace_repeated_indexes(&mut history.operations));
        }
        if self.order == Order::Time || self.disagreement().is_some() {
            self.follow_times(&mut history)?;
        }
        history.warnings = self.warnings();
        Ok(history)
    }

    /// Orders the history by its times, or if those may be the wrong guide, gives it a second order.
    fn follow_times(&mut self, history: &mut History) -> Result<()> {
        let times = self.times.take().times();
        let spans = reorder::spans(&history.operations, &times).map_err(|op| match self.disagreement() {
            Some(disagreement) => disagreement.input_error(&format!("the operation on line {} lacks a time", op.line)),
            None => op.input_error("ordering by time needs a time in every event"),
        })?;
        let keeps_clients_order = || reorder::clients_keep_their_order(&history.operations, &spans);
        match self.disagreement() {
            None => reorder::by_time(history, &spans, &times),
            Some(found) if found.is_written_in_pairs && keeps_clients_order() => {
                self.warn("each invocation was written with its completion, so the times give the order".into());
                reorder::by_time(history, &spans, &times);
            }
            Some(disagreement) => {
                let mut by_time = history.clone();
                reorder::by_time(&mut by_time, &spans, &times);
                history.by_time = Some(Box::new((disagreement, by_time)));
            }
        }
        Ok(())
    }
}

/// Explanations cite operations by their indexes, so if any two share one, all get their positions. Says so if it did.
fn replace_repeated_indexes(operations: &mut [Operation]) -> Option<String> {
    let mut seen = HashSet::default();
    let &Operation { line, index, .. } = operations.iter().find(|op| !seen.insert(op.index))?;
    operations.iter_mut().for_each(|op| op.index = u64::from(op.call) - 1);
    Some(format!(
        "line {line}: the index {index} is repeated, so operations are cited by their position among the events"
    ))
}

fn error<'a>(event: &ClientEvent<'a>) -> Option<&'a str> {
    (!event.error.is_empty()).then_some(event.error)
}
