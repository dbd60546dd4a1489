//! `echo`: each payload must come back.

use super::evidence::{Findings, cited, notes};
use crate::targets::maelstrom::client::{Failure, Field};
use crate::targets::maelstrom::link::Link;
use crate::targets::maelstrom::protocol::Protocol;
use crate::workload::{Client, Generator, Setup};
use async_trait::async_trait;
use checker::{History, Report};
use reports::events::Request;
use reports::events::{FaultEvent, Note};
use serde_json::{Value, json};

pub(super) struct Echo;

#[async_trait(?Send)]
impl Generator for Echo {
    async fn next(&mut self, client: &mut Client) -> anyhow::Result<Request> {
        Ok(Request::new("echo", format!("Please echo {}", client.draw(0..128))))
    }
}

#[async_trait(?Send)]
impl Protocol for Echo {
    fn name(&self) -> &'static str {
        "echo"
    }

    fn generator(&self, _: &Setup) -> Box<dyn Generator> {
        Box::new(Echo)
    }

    async fn perform(&self, link: &mut Link, request: &Request) -> Result<Value, Failure> {
        let field = Field { name: "echo", shape: "the request's own", fits: |_| true };
        link.ask(json!({"type": "echo", "echo": request.value}), field).await
    }

    fn check(&self, history: &History, _: &checker::Options) -> Result<Report, checker::Error> {
        let mut findings = Findings::new(history, "that each payload comes back");
        let stops_nodes = |note: &Note| matches!(note, Note::Fault(FaultEvent { fault, .. }) if ["kill", "pause"].contains(&&**fault));
        let excuses_silence = notes(history).any(|(_, note)| stops_nodes(&note));
        for op in history.operations() {
            let asked = &op.input.value;
            match op.output() {
                Some(answer) if answer != asked => {
                    findings.blame("wrong-echo", &[op], format!("{} sent {asked}, and got {answer}.", cited(op)));
                }
                None if !excuses_silence && op.interval().1.is_some() => {
                    let error = op.error().unwrap_or_default();
                    findings.blame(
                        "no-echo",
                        &[op],
                        format!("{} sent {asked}, and got no echo_ok: {error}.", cited(op)),
                    );
                }
                _ => {}
            }
        }
        Ok(findings.report)
    }
}
