//! Turns what came of a workload's messages into an operation's outcome.

use super::complaints::Mistake;
use super::errors::definite_error;
use super::link::{Failure, Link};
use super::workloads::MaelstromWorkload;
use crate::api::{Answer, Session};
use async_trait::async_trait;
use checker::events::{Outcome, Request};
use std::sync::Arc;
use std::time::Duration;

pub(super) struct NodeSession {
    pub workload: Arc<MaelstromWorkload>,
    pub link: Link,
}

impl NodeSession {
    fn explain(&self, failure: Failure) -> Answer {
        let complain = |mistake, words| self.link.network.borrow().complain(mistake, self.link.node, || words);
        match failure {
            Failure::Down => Answer::fail("the node is down"),
            Failure::Ended => Answer::info("the node went down"),
            Failure::Refused { code, text } => {
                let text = text.map_or(String::new(), |text| format!(": {text}"));
                match definite_error(code) {
                    Some(name) if self.workload.has_definite_errors() => Answer::fail(format!("{name}{text}")),
                    _ => Answer::info(format!("error {code}{text}")),
                }
            }
            Failure::Silence { stray } => {
                if let Some(words) = stray {
                    complain(Mistake::StrayReply, words);
                }
                Answer::info(format!("no answer within {:?}", self.link.timeout))
            }
            Failure::Malformed(words) => {
                complain(Mistake::Reply, words);
                Answer::info("the reply had the wrong shape")
            }
        }
    }
}

#[async_trait(?Send)]
impl Session for NodeSession {
    async fn call(&mut self, request: &Request) -> Answer {
        let index = self.link.network.borrow().site.recorder.last_index();
        self.link.op = Some(index);
        let result = self.workload.perform(&mut self.link, request).await;
        let answer = result.map_or_else(|failure| self.explain(failure), Answer::ok);
        if let Outcome::Info(_) = answer.outcome {
            self.link = Link::new(self.link.network.clone(), self.link.node, self.link.timeout);
        }
        answer.from_node(&self.workload.options.names[self.link.node])
    }

    /// Each message has a timeout of its own.
    fn timeout(&self) -> Duration {
        Duration::from_secs(24 * 3600)
    }
}
