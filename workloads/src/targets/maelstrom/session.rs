//! Turns what came of a workload's messages into an operation's outcome.

use super::client::{Client, Failure};
use super::complaints::{Complaints, Mistake};
use super::errors::definite_error;
use super::link::Link;
use super::protocol::Protocol;
use super::router::Network;
use crate::api::{Answer, Recorder, Session};
use async_trait::async_trait;
use checker::events::{Outcome, Request};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

pub(super) struct NodeSession {
    pub protocol: Arc<dyn Protocol>,
    pub link: Link,
    pub node: String,
    pub network: Network,
    pub complaints: Rc<Complaints>,
    pub recorder: Recorder,
}

impl NodeSession {
    fn explain(&self, failure: Failure) -> Answer {
        match failure {
            Failure::Down => Answer::fail("the node is down"),
            Failure::Ended => Answer::info("the node went down"),
            Failure::Refused { code, text } => {
                let text = text.map_or(String::new(), |text| format!(": {text}"));
                match definite_error(code) {
                    Some(name) if self.protocol.has_definite_errors() => Answer::fail(format!("{name}{text}")),
                    _ => Answer::info(format!("error {code}{text}")),
                }
            }
            Failure::Silence { waited, stray } => {
                if let Some(words) = stray {
                    self.complaints.make(Mistake::StrayReply, &self.node, || words);
                }
                Answer::info(format!("no answer within {waited:?}"))
            }
            Failure::Malformed(words) => {
                self.complaints.make(Mistake::Reply, &self.node, || words);
                Answer::info("the reply had the wrong shape")
            }
        }
    }
}

#[async_trait(?Send)]
impl Session for NodeSession {
    async fn call(&mut self, request: &Request) -> Answer {
        self.link.op = self.recorder.last_index();
        let answer = match self.protocol.perform(&mut self.link, request).await {
            Ok(result) => Answer::ok(result),
            Err(failure) => self.explain(failure),
        };
        if let Outcome::Info(_) = answer.outcome {
            self.link.client = Client::new(&self.network);
        }
        answer.from_node(&self.node)
    }

    /// Each message has a timeout of its own.
    fn timeout(&self) -> Duration {
        Duration::from_secs(24 * 3600)
    }
}
