//! Sends a node one request at a time, and checks the shape of its reply.

use super::message::quoted;
use super::router::{Address, Network};
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use std::collections::HashMap;
use std::time::Duration;
use tokio::sync::mpsc;

/// A field that a reply must have.
pub(super) struct Field {
    pub name: &'static str,
    /// Such as "a list".
    pub shape: &'static str,
    pub fits: fn(&Value) -> bool,
}

/// Why there is no result.
pub(super) enum Failure {
    /// The request was not sent, since the node is down.
    Down,
    /// The node went down before it answered.
    Ended,
    /// The node answered with an error.
    Refused { code: i64, text: Option<String> },
    /// There was no reply, but perhaps a message that was meant as one.
    Silence { waited: Duration, stray: Option<String> },
    /// These words follow the node's name.
    Malformed(String),
}

impl Failure {
    pub fn malformed(request: &str, reply: &str, mistake: &str) -> Failure {
        Failure::Malformed(format!("answered {request} with {}, but {mistake}", quoted(reply.as_bytes())))
    }
}

pub(super) struct Client {
    network: Network,
    address: Address,
    mailbox: mpsc::UnboundedReceiver<Box<RawValue>>,
    last_id: u64,
    /// The latest message that answers nothing which it has asked.
    stray: Option<String>,
    last_reply: Box<RawValue>,
}

impl Client {
    /// With a name that no client has had.
    pub fn new(network: &Network) -> Client {
        let (sender, mailbox) = mpsc::unbounded_channel();
        let address = network.borrow_mut().add_client(sender);
        Client { network: network.clone(), address, mailbox, last_id: 0, stray: None, last_reply: Box::default() }
    }

    /// `op` is the `index` of the operation that it is for.
    pub fn send(&mut self, node: Address, body: &Value, op: Option<u64>) {
        self.last_id += 1;
        self.stray = None;
        let mut body = body.clone();
        body["msg_id"] = self.last_id.into();
        self.network.borrow_mut().request(self.address, node, &body, op);
    }

    /// Waits for the reply to the last request. It can be called again after a silence.
    pub async fn reply(&mut self, request: &Value, fields: &[Field], timeout: Duration) -> Result<Value, Failure> {
        let Ok((reply, raw)) = tokio::time::timeout(timeout, self.next_reply()).await else {
            return Err(Failure::Silence { waited: timeout, stray: self.stray.clone() });
        };
        let kind = request["type"].as_str().unwrap_or_default();
        if reply.get("type").is_some_and(|kind| kind == "error") {
            // Go's library leaves out a code of 0.
            let code = reply.get("code").map_or(Some(0), Value::as_i64);
            let code = code.ok_or_else(|| Failure::malformed(kind, raw.get(), "an error's `code` is an integer"))?;
            return Err(Failure::Refused { code, text: reply.get("text").and_then(Value::as_str).map(String::from) });
        }
        vet(&reply, kind, fields).map_err(|mistake| Failure::malformed(kind, raw.get(), &mistake))?;
        self.last_reply = raw;
        Ok(reply.into())
    }

    /// As the node wrote it.
    pub fn last_reply_field(&self, name: &str) -> String {
        let fields: HashMap<String, &RawValue> = serde_json::from_str(self.last_reply.get()).unwrap_or_default();
        fields.get(name).map_or(String::new(), |field| field.get().into())
    }

    async fn next_reply(&mut self) -> (Map<String, Value>, Box<RawValue>) {
        loop {
            let raw = self.mailbox.recv().await.expect("the router keeps every client");
            let body: Map<String, Value> = serde_json::from_str(raw.get()).unwrap_or_default();
            match body.get("in_reply_to").and_then(Value::as_u64) {
                Some(id) if id == self.last_id => return (body, raw),
                Some(id) if (1..self.last_id).contains(&id) => {}
                _ => {
                    let line = quoted(raw.get().as_bytes());
                    let id = self.last_id;
                    self.stray =
                        Some(format!("sent {line}, but a reply needs `in_reply_to` with the request's `msg_id`, {id}"));
                }
            }
        }
    }
}

fn vet(reply: &Map<String, Value>, request: &str, fields: &[Field]) -> Result<(), String> {
    let kind = format!("{request}_ok");
    if reply.get("type").is_none_or(|own| *own != kind) {
        return Err(format!("its `type` must be \"{kind}\" or \"error\""));
    }
    for Field { name, shape, fits } in fields {
        if !reply.get(*name).is_some_and(fits) {
            return Err(format!("{kind} needs the field `{name}`, which is {shape}"));
        }
    }
    let allowed: Vec<&str> =
        ["type", "in_reply_to", "msg_id"].into_iter().chain(fields.iter().map(|field| field.name)).collect();
    match reply.keys().find(|name| !allowed.contains(&name.as_str())) {
        // Maelstrom looks at nothing else in an `init_ok`.
        Some(extra) if request != "init" => Err(format!("{kind} has no field `{extra}`, only {}", allowed.join(", "))),
        _ => Ok(()),
    }
}
