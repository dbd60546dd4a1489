//! Pairs each completion with its invocation.

use super::arguments::Arguments;
use super::event::{Event, EventType, normalise_numbers};
use super::tally::Tally;
use super::times::{self, Beginning, Order, Span, Time};
use super::{Annotation, Call, Detail, History, NEVER, Operation, Outcome, READING};
use crate::Error;
use foldhash::{HashMap, HashSet};
use serde_json::Value;
use std::sync::Arc;

/// Process -1 is a client only if it does one of these, or what some other client does.
const BUILTIN_FUNCTIONS: [&str; 9] = ["read", "write", "cas", "get", "put", "append", "txn", "acquire", "release"];

struct Open {
    position: usize,
    began: Option<Time>,
    /// Of the operations that stand wholly before it in the file, the last to begin.
    latest_before: Option<Beginning>,
}

#[derive(Default)]
pub(crate) struct Builder {
    history: History,
    order: Order,
    events: u32,
    open: HashMap<i64, Open>,
    functions: HashSet<Arc<str>>,
    keys: HashSet<Arc<Value>>,
    nodes: HashMap<Box<str>, Arc<Detail>>,
    arguments: Arguments,
    latest_completed: Option<Beginning>,
    /// These two are kept only to order by time.
    spans: Vec<Span>,
    annotation_times: Vec<Time>,
    reads_without_value: Tally,
    doubtful_annotations: Tally,
    times_out_of_order: Tally,
}

impl Builder {
    pub fn new(order: Order) -> Builder {
        Builder { order, ..Builder::default() }
    }

    pub fn warn(&mut self, warning: String) {
        self.history.warnings.push(warning);
    }

    pub fn is_empty(&self) -> bool {
        self.events == 0
    }

    pub fn knows_function(&self, f: &str) -> bool {
        BUILTIN_FUNCTIONS.contains(&f) || self.functions.contains(f)
    }

    pub fn push(&mut self, event: Event) -> Result<(), Error> {
        let line = event.line;
        self.add(event).map_err(|reason| Error::at(line, reason))
    }

    fn add(&mut self, mut event: Event) -> Result<(), String> {
        self.events += 1;
        if self.events == NEVER {
            return Err(format!("a history may have at most {} events", NEVER - 1));
        }
        normalise_numbers(&mut event.process)?;
        let kind = event.kind.as_deref().and_then(EventType::named);
        let Some(process) = self.client(&event, kind)? else {
            self.annotate(event);
            return Ok(());
        };
        let kind = kind.ok_or_else(|| match &event.kind {
            Some(name) => format!("the type is {name:?}, and must be invoke, ok, fail or info"),
            None => "the event has no type".into(),
        })?;
        if self.order == Order::Time && event.time.is_none() {
            return Err("ordering by time needs a time in every event: a number, or UTC in RFC 3339".into());
        }
        normalise_numbers(&mut event.key)?;
        event.value.iter_mut().try_for_each(normalise_numbers)?;
        if kind == EventType::Invoke { self.invoke(process, event) } else { self.complete(process, kind, event) }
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
            self.doubtful_annotations.add(event.line, || "this is no client's event, and was left out".into());
        }
        Ok(None)
    }

    fn annotate(&mut self, event: Event) {
        let process = match event.process {
            Value::String(name) => name,
            Value::Null => String::new(),
            number => number.to_string(),
        };
        let annotation = Annotation {
            position: self.events as usize - 1,
            process,
            f: event.f.unwrap_or_default().into(),
            value: event.value.unwrap_or_default(),
        };
        if annotation.f == READING {
            self.history.reading.independent = annotation.value["independent"].as_bool();
        }
        if self.order == Order::Time {
            let latest = self.spans.last().map(|span| span.start);
            self.annotation_times.push(event.time.or(latest).unwrap_or_default());
        }
        self.history.annotations.push(annotation);
    }

    fn invoke(&mut self, process: i64, event: Event) -> Result<(), String> {
        let position = self.history.operations.len();
        let open = Open { position, began: event.time, latest_before: self.latest_completed };
        if let Some(earlier) = self.open.insert(process, open) {
            let earlier = self.history.operations[earlier.position].line;
            return Err(format!("process {process} invokes while its operation on line {earlier} is still open"));
        }
        let detail = self.detail(&event);
        let f = self.function(event.f.as_deref().ok_or("the event has no f")?);
        if event.value.is_none() && matches!(&*f, "write" | "put") {
            self.arguments.note_valueless(position);
        }
        if let (Order::Time, Some(start)) = (self.order, event.time) {
            self.spans.push(Span { start, end: None });
        }
        let input = Call { f, key: self.key(event.key), value: event.value.unwrap_or_default() };
        self.history.operations.push(Operation {
            input,
            outcome: Outcome::Info,
            process,
            index: event.index.unwrap_or(u64::from(self.events) - 1),
            line: event.line.try_into().unwrap_or(u32::MAX),
            call: self.events,
            ret: NEVER,
            detail,
        });
        Ok(())
    }

    fn complete(&mut self, process: i64, kind: EventType, event: Event) -> Result<(), String> {
        let f = event.f.as_deref().ok_or("the event has no f")?;
        let open = self.open.remove(&process);
        let open = open.ok_or_else(|| format!("process {process} completes an operation that it did not invoke"))?;
        let detail = self.detail(&event);
        self.note_time(&open, &event)?;
        let op = &mut self.history.operations[open.position];
        if *op.input.f != *f {
            return Err(format!("process {process} completes {f:?}, but invoked {:?} on line {}", op.input.f, op.line));
        }
        if !event.key.is_null() && op.input.key.as_deref() != Some(&event.key) {
            let key = &event.key;
            return Err(format!(
                "process {process} completes on key {key}, which it did not invoke on line {}",
                op.line
            ));
        }
        if event.value.is_none() && kind == EventType::Ok && matches!(f, "read" | "get") {
            self.reads_without_value.add(event.line, || format!("this {f} has no value field, and counts as nil"));
        }
        op.outcome = match kind {
            EventType::Ok => Outcome::Ok(event.value.unwrap_or_default()),
            EventType::Fail => Outcome::Fail,
            EventType::Info | EventType::Invoke => Outcome::Info,
        };
        op.ret = self.events;
        op.detail = Detail::merged(op.detail.take(), detail);
        self.arguments.compare(open.position, op, event.line);
        Ok(())
    }

    fn note_time(&mut self, open: &Open, completion: &Event) -> Result<(), String> {
        let invoked_on = self.history.operations[open.position].line as usize;
        if self.order == Order::Time {
            if completion.time < open.began {
                return Err(format!("this completion has an earlier time than its invocation on line {invoked_on}"));
            }
            self.spans[open.position].end = completion.time;
            return Ok(());
        }
        if let (Some(ended), Some(earlier)) = (completion.time, open.latest_before)
            && ended < earlier.time
        {
            self.times_out_of_order.add(completion.line, || {
                format!(
                    "by its time this operation ended before the one on line {} began, which stands wholly before it. \
                     The file's order counts; if the times are right, use --order time",
                    earlier.line
                )
            });
        }
        let beginning = open.began.map(|time| Beginning { time, line: invoked_on });
        self.latest_completed = self.latest_completed.max(beginning);
        Ok(())
    }

    fn function(&mut self, name: &str) -> Arc<str> {
        self.functions.get(name).cloned().unwrap_or_else(|| {
            let name: Arc<str> = name.into();
            self.functions.insert(name.clone());
            name
        })
    }

    fn key(&mut self, key: Value) -> Option<Arc<Value>> {
        (!key.is_null()).then(|| {
            self.keys.get(&key).cloned().unwrap_or_else(|| {
                let key = Arc::new(key);
                self.keys.insert(key.clone());
                key
            })
        })
    }

    /// Most events name one of a few nodes and no error, and those share their detail.
    fn detail(&mut self, event: &Event) -> Option<Arc<Detail>> {
        let node = event.node.as_deref().filter(|node| !node.is_empty());
        if let Some(error) = event.error.as_deref().filter(|error| !error.is_empty()) {
            return Some(Arc::new(Detail { node: node.map(Box::from), error: Some(error.into()) }));
        }
        let node = node?;
        if !self.nodes.contains_key(node) {
            self.nodes.insert(node.into(), Arc::new(Detail { node: Some(node.into()), error: None }));
        }
        self.nodes.get(node).cloned()
    }

    pub fn finish(self) -> Result<History, Error> {
        let mut history = self.history;
        let tallies = [self.reads_without_value, self.doubtful_annotations, self.times_out_of_order];
        history.warnings.extend(tallies.into_iter().filter_map(Tally::into_warning));
        history.reading.fills_in_values = self.arguments.fill_in(&mut history.operations, &mut history.warnings)?;
        if self.order == Order::Time {
            history.reading.by_time = true;
            history.tie_break =
                times::reorder(&mut history.operations, &self.spans, &mut history.annotations, &self.annotation_times);
        }
        Ok(history)
    }
}
