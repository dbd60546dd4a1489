//! One client's connection to the system.

use async_trait::async_trait;
use checker::events::{ClientError, Outcome, Request, Source};
use serde_json::Value;
use std::fmt::Display;
use std::time::Duration;

/// One client's connection. It carries any request, and knows nothing of workloads.
#[async_trait(?Send)]
pub trait Session {
    /// Makes one attempt. A retry could apply a write twice, unless the system suppresses duplicates.
    async fn call(&mut self, request: &Request) -> Answer;

    /// After this long a call is given up, with its outcome unknown, and the session is replaced.
    fn timeout(&self) -> Duration {
        Duration::from_secs(2)
    }

    /// Does what should not count towards a call's time, such as starting a process. It is called
    /// before the load begins and before each call, and must return in the end.
    async fn get_ready(&mut self) {}

    /// Stops, or resumes, whatever it does between calls, such as renewing a lease. It gets no call while it is paused.
    fn set_paused(&mut self, _is_paused: bool) {}
}

/// Which client a session is for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Seat {
    /// From 0.
    pub number: usize,
    /// The node that it should talk to. Clients are spread over the nodes.
    pub node: String,
    /// It only reads, and should be on a host that no fault cuts off, to see what a deposed leader says.
    pub is_reader: bool,
    /// It makes the final reads of `node`, and should be answered from that node's own copy if it can be.
    pub is_final: bool,
}

/// What came of a call.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Answer {
    /// How it ended.
    pub outcome: Outcome,
    /// Where the answer came from.
    pub source: Source,
    /// The answer as a client process printed it, for messages about it.
    pub printed: Option<String>,
}

impl From<Outcome> for Answer {
    fn from(outcome: Outcome) -> Answer {
        Answer { outcome, source: Source::default(), printed: None }
    }
}

impl Answer {
    /// It was done, with this result.
    pub fn ok(result: impl Into<Value>) -> Answer {
        Outcome::Ok(result.into()).into()
    }

    /// It was certainly not done.
    pub fn fail(reason: impl Display) -> Answer {
        Outcome::Fail(reason.to_string()).into()
    }

    /// It was perhaps done, or may be yet. When in doubt, say this.
    pub fn info(reason: impl Display) -> Answer {
        Outcome::Info(reason.to_string()).into()
    }

    /// The outcome is unknown through the client's own fault.
    pub fn client_error(client_error: ClientError, reason: impl Display) -> Answer {
        let mut answer = Answer::info(reason);
        answer.source.client_error = Some(client_error);
        answer
    }

    /// Names the node that answered.
    pub fn from_node(mut self, node: impl Into<String>) -> Answer {
        self.source.node = Some(node.into());
        self
    }
}
