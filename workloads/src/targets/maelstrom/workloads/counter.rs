//! `g-counter` and `pn-counter`. They need be right only in the end, so our `counter` model asks too much.

use super::evidence::{Findings, began, cited, demand_each_node, ended, finals, successes};
use crate::targets::maelstrom::client::{Failure, Field};
use crate::targets::maelstrom::link::Link;
use crate::targets::maelstrom::protocol::Protocol;
use crate::workload::{Client, Generator, Setup};
use async_trait::async_trait;
use checker::{History, Operation, Outcome, Report};
use reports::events::Request;
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::time::Duration;

pub(super) struct Counter {
    pub name: &'static str,
    pub least_delta: i64,
    pub nodes: Vec<String>,
}

struct Requests {
    least_delta: i64,
}

#[async_trait(?Send)]
impl Generator for Requests {
    async fn next(&mut self, client: &mut Client) -> anyhow::Result<Request> {
        loop {
            let delta = client.draw(0..10) as i64 - 5;
            if client.chance(0.5) {
                return Ok(Request::new("read", ()));
            } else if delta >= self.least_delta {
                return Ok(Request::new("add", delta));
            }
        }
    }

    async fn final_reads(&mut self) -> anyhow::Result<Vec<Request>> {
        Ok(vec![Request::new("read", ())])
    }
}

#[async_trait(?Send)]
impl Protocol for Counter {
    fn name(&self) -> &'static str {
        self.name
    }

    fn generator(&self, _: &Setup) -> Box<dyn Generator> {
        Box::new(Requests { least_delta: self.least_delta })
    }

    async fn perform(&self, link: &mut Link, request: &Request) -> Result<Value, Failure> {
        if request.f == "read" {
            let field = Field { name: "value", shape: "an integer", fits: Value::is_i64 };
            return link.ask(json!({"type": "read"}), field).await;
        }
        link.call(json!({"type": "add", "delta": request.value}), &[]).await?;
        Ok(request.value.clone())
    }

    fn check(&self, history: &History, _: &checker::Options) -> Result<Report, checker::Error> {
        let mut findings =
            Findings::new(history, "that every node ends at the sum of the adds, and no read is beyond them");
        let is_possible_add = |op: &&Operation| &*op.input.f == "add" && op.outcome != Outcome::Fail;
        let adds: Vec<&Operation> = history.operations().iter().filter(is_possible_add).collect();
        let reads = finals(history, "read");
        judge_final_reads(&reads, &adds, &mut findings);
        judge_bounds(&adds, &mut findings);
        demand_each_node(&mut findings.report, &reads, &self.nodes);
        if adds.iter().all(|add| add.output().is_none() || delta(add) == 0) {
            findings.report.doubt("nothing was added, so the history proves nothing");
        }
        Ok(findings.report)
    }

    fn quiet_time(&self, recovery: Duration) -> Duration {
        recovery
    }

    fn has_definite_errors(&self) -> bool {
        false
    }
}

fn delta(add: &Operation) -> i64 {
    add.input.value.as_i64().unwrap_or(0)
}

fn value(read: &Operation) -> i64 {
    read.output().and_then(Value::as_i64).unwrap_or(0)
}

/// Every acknowledged add, and any choice of the others.
fn possible_sums(adds: &[&Operation]) -> BTreeSet<i64> {
    let (certain, open): (Vec<&Operation>, Vec<_>) = adds.iter().partition(|add| add.output().is_some());
    let mut sums = BTreeSet::from([certain.into_iter().map(delta).sum::<i64>()]);
    let mut open: Vec<i64> = open.into_iter().map(delta).collect();
    open.sort_unstable();
    for equal in open.chunk_by(|one, other| one == other) {
        // Batches of 1, 2, 4 and so on make up any number of them.
        let mut left = equal.len() as i64;
        let mut batch = 1;
        while left > 0 {
            let amount = batch.min(left) * equal[0];
            sums.extend(sums.clone().into_iter().map(|sum| sum + amount));
            left -= batch;
            batch *= 2;
        }
    }
    sums
}

fn judge_final_reads<'h>(reads: &[&'h Operation], adds: &[&Operation], findings: &mut Findings<'h>) {
    let sums = possible_sums(adds);
    let allowed = match (sums.first(), sums.last()) {
        (Some(least), Some(most)) if least < most => format!("allow only some sums from {least} to {most}"),
        (sum, _) => format!("come to {}", sum.unwrap_or(&0)),
    };
    let (possible, wrong): (Vec<&Operation>, Vec<_>) = reads.iter().partition(|read| sums.contains(&value(read)));
    for read in wrong {
        let explanation = format!("The final read {} is {}, but the adds {allowed}.", cited(read), value(read));
        findings.blame("wrong-sum", &[read], explanation);
    }
    if let Some(&other) = possible.iter().find(|read| value(read) != value(possible[0])) {
        let one = possible[0];
        let explanation =
            format!("The final read {} is {}, and {} is {}.", cited(one), value(one), cited(other), value(other));
        findings.blame("final-reads-differ", &[one, other], explanation);
    }
}

/// A read may lack any add, but can hold none that had not begun.
fn judge_bounds(adds: &[&Operation], findings: &mut Findings) {
    let mut reads: Vec<&Operation> = successes(findings.history, "read").collect();
    reads.sort_by_key(|read| ended(read));
    let mut adds = adds.iter().peekable();
    let mut least = 0;
    let mut most = 0;
    for read in reads {
        while let Some(add) = adds.next_if(|add| began(add) < ended(read)) {
            least += delta(add).min(0);
            most += delta(add).max(0);
        }
        let kind = match value(read) {
            value if value < least => "read-too-low",
            value if value > most => "read-too-high",
            _ => continue,
        };
        let explanation =
            format!("{} read {}, but the adds up to then allow from {least} to {most}.", cited(read), value(read));
        findings.blame(kind, &[read], explanation);
    }
}
