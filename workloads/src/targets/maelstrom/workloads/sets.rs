//! `broadcast` and `g-set`, which differ only in their words.

use super::evidence::{Findings, began, cited, demand_each_node, ended, finals, successes};
use crate::targets::maelstrom::client::{Failure, Field};
use crate::targets::maelstrom::link::Link;
use crate::targets::maelstrom::protocol::Protocol;
use crate::workload::{Client, Generator, Setup};
use async_trait::async_trait;
use checker::{Builtin, Checker, History, Operation, Report};
use reports::events::Request;
use serde_json::{Value, json};
use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

#[derive(Clone)]
pub(super) struct Set {
    is_broadcast: bool,
    /// The type of the request that adds, its field, and that of a read's reply.
    add: &'static str,
    element: &'static str,
    elements: &'static str,
    nodes: Vec<String>,
}

impl Set {
    pub fn broadcast(nodes: &[String]) -> Set {
        Set { is_broadcast: true, add: "broadcast", element: "message", elements: "messages", nodes: nodes.into() }
    }

    pub fn growing(nodes: &[String]) -> Set {
        Set { is_broadcast: false, add: "add", element: "element", elements: "value", nodes: nodes.into() }
    }

    /// For each element, the add or the read that was the first to show that it is in the set.
    fn known<'h>(&self, history: &'h History) -> BTreeMap<u64, &'h Operation> {
        let added = successes(history, self.add).filter_map(|add| Some((add.input.value.as_u64()?, add)));
        let read = successes(history, "read").flat_map(|read| elements_of(read).map(move |element| (element, read)));
        let mut known = BTreeMap::<u64, &Operation>::new();
        for (element, op) in added.chain(read) {
            let first = known.entry(element).or_insert(op);
            if ended(op) < ended(first) {
                *first = op;
            }
        }
        known
    }

    /// By `set-full` alone, a node that lags for good escapes unless its read is the very last.
    fn compare_final_reads<'h>(&self, findings: &mut Findings<'h>) {
        let known = self.known(findings.history);
        let reads = finals(findings.history, "read");
        for &read in &reads {
            let held: HashSet<u64> = elements_of(read).collect();
            let mut missing = known.iter().filter(|(element, op)| !held.contains(element) && ended(op) < began(read));
            let Some((element, &witness)) = missing.next() else { continue };
            let verb = if &*witness.input.f == "read" { "read" } else { "acknowledged" };
            let others = match missing.count() {
                0 => String::new(),
                count => format!(", and {count} more"),
            };
            let explanation =
                format!("{} {verb} {element}, but the final read {} lacks it{others}.", cited(witness), cited(read));
            findings.blame("lost-element", &[witness, read], explanation);
        }
        demand_each_node(&mut findings.report, &reads, &self.nodes);
    }
}

fn elements_of(read: &Operation) -> impl Iterator<Item = u64> {
    read.output().and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_u64)
}

/// Go writes an empty list as null, and some languages write 1 as 1.0.
fn as_list(value: Value) -> Vec<Value> {
    let Value::Array(elements) = value else { return Vec::new() };
    let whole = |element: &Value| element.as_f64().filter(|number| element.is_f64() && number.fract() == 0.0);
    elements.into_iter().map(|element| whole(&element).map_or(element, |number| (number as i64).into())).collect()
}

struct Requests {
    add: &'static str,
    added: u64,
}

#[async_trait(?Send)]
impl Generator for Requests {
    async fn next(&mut self, client: &mut Client) -> anyhow::Result<Request> {
        if client.chance(0.5) {
            return Ok(Request::new("read", ()));
        }
        self.added += 1;
        Ok(Request::new(self.add, self.added - 1))
    }

    async fn final_reads(&mut self) -> anyhow::Result<Vec<Request>> {
        Ok(vec![Request::new("read", ())])
    }
}

#[async_trait(?Send)]
impl Protocol for Set {
    fn name(&self) -> &'static str {
        if self.is_broadcast { "broadcast" } else { "g-set" }
    }

    fn generator(&self, _: &Setup) -> Box<dyn Generator> {
        Box::new(Requests { add: self.add, added: 0 })
    }

    async fn perform(&self, link: &mut Link, request: &Request) -> Result<Value, Failure> {
        if let Some(element) = request.value.as_u64() {
            link.meter.borrow_mut().add_began(element);
            link.call(json!({"type": self.add, self.element: element}), &[]).await?;
            link.meter.borrow_mut().add_ended(element, Instant::now());
            return Ok(element.into());
        }
        let began = Instant::now();
        let field = Field { name: self.elements, shape: "a list", fits: |value| value.is_array() || value.is_null() };
        let elements = as_list(link.ask(json!({"type": "read"}), field).await?);
        link.meter.borrow_mut().read_ended(&elements, began, Instant::now());
        Ok(elements.into())
    }

    fn check(&self, history: &History, options: &checker::Options) -> Result<Report, checker::Error> {
        let as_set = history.edited(|op| {
            if &*op.input.f == self.add {
                op.input.f = "add".into();
            }
        });
        let mut report = Builtin::SetFull.check(&as_set, options)?;
        let mut findings = Findings::new(history, "");
        self.compare_final_reads(&mut findings);
        if !findings.report.anomalies.is_empty() {
            report.anomalies.retain(|anomaly| anomaly.kind != "lost-element");
        }
        report.merge(findings.report);
        report.summary.checked =
            Some("that every node ends with all that was added, and none shows anything else".into());
        Ok(report)
    }

    fn quiet_time(&self, recovery: Duration) -> Duration {
        recovery
    }

    fn has_definite_errors(&self) -> bool {
        self.is_broadcast
    }

    fn has_topology(&self) -> bool {
        self.is_broadcast
    }
}
