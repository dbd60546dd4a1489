//! What a node is told first after each start: `init`, and for broadcast its neighbours.

use super::client::{Client, Failure};
use super::pipes::Incarnation;
use super::router::Network;
use nemesis::Processes;
use serde_json::{Value, json};
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(10);
const TICK: Duration = Duration::from_millis(50);

pub(super) struct Initializer {
    pub network: Network,
    pub processes: Processes,
    pub nodes: Vec<String>,
    pub topology: Option<Value>,
}

impl Initializer {
    /// Sends `init` at once, so that it comes before any other message.
    pub fn begin(&self, incarnation: &Incarnation) -> Client {
        let mut client = Client::new(&self.network);
        client.send(
            incarnation.node,
            &json!({"type": "init", "node_id": self.nodes[incarnation.node], "node_ids": self.nodes}),
            None,
        );
        client
    }

    /// Says whether the node lived to answer. The words of an error follow its name.
    pub async fn finish(&self, incarnation: &Incarnation, mut client: Client) -> Result<bool, String> {
        if !self.answered(incarnation, &mut client, "init").await? {
            return Ok(false);
        }
        let Some(topology) = &self.topology else { return Ok(true) };
        client.send(incarnation.node, &json!({"type": "topology", "topology": topology}), None);
        self.answered(incarnation, &mut client, "topology").await
    }

    async fn answered(&self, incarnation: &Incarnation, client: &mut Client, kind: &str) -> Result<bool, String> {
        let mut waited = Duration::ZERO;
        while incarnation.is_current() {
            match client.reply(&json!({"type": kind}), &[], TICK).await {
                Ok(_) => return Ok(true),
                Err(Failure::Malformed(words)) => return Err(words),
                Err(Failure::Refused { code, text }) => {
                    return Err(format!("answered {kind} with the error {code} ({:?})", text.unwrap_or_default()));
                }
                Err(Failure::Silence { stray, .. }) if waited >= TIMEOUT => return Err(silence(kind, stray)),
                // The time for which it is paused is not its own.
                Err(_) if self.processes.is_running(&self.nodes[incarnation.node]) => waited += TICK,
                Err(_) => {}
            }
        }
        Ok(false)
    }
}

fn silence(kind: &str, stray: Option<String>) -> String {
    let advice = format!(
        r#"must read standard input line by line, print a message whose body is {{"type": "{kind}_ok", "in_reply_to": <the request's msg_id>}}, end the line, and flush standard output"#
    );
    format!("did not answer {kind} within {} s. It {}", TIMEOUT.as_secs(), stray.unwrap_or(advice))
}
