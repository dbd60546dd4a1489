//! The client's end of the line protocol, for the clients that come with Shardquake.

use checker::events::{Outcome, Request};
use serde::Deserialize;
use serde_json::{Value, json};
use std::time::Duration;

/// One line from the harness.
pub struct Call {
    id: Value,
    pub request: Request,
    /// How long to try. Without it, the harness ends a client that takes too long.
    pub timeout: Option<Duration>,
}

impl Call {
    pub fn parse(line: &str) -> anyhow::Result<Call> {
        let fields: Value = line.parse()?;
        let timeout = fields["timeout"].as_f64().map(Duration::try_from_secs_f64).transpose()?;
        Ok(Call { id: fields["id"].clone(), request: Request::deserialize(&fields)?, timeout })
    }

    pub fn answer(&self, outcome: Outcome) -> Value {
        match outcome {
            Outcome::Ok(value) => json!({"id": self.id, "type": "ok", "value": value}),
            Outcome::Fail(error) => json!({"id": self.id, "type": "fail", "error": error}),
            Outcome::Info(error) => json!({"id": self.id, "type": "info", "error": error}),
        }
    }

    /// The answer of a client that is itself at fault, which makes the run unknown.
    #[cfg(target_os = "linux")]
    pub fn give_up(&self, error: &anyhow::Error) -> Value {
        json!({"id": self.id, "type": "error", "error": format!("{error:#}")})
    }
}
