//! One client's link to its node. It sends one request at a time, and checks the shape of each reply.

use super::message::quoted;
use super::router::{Address, Network};
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use std::collections::HashMap;
use std::time::Duration;
use tokio::sync::mpsc;

/// The field that a reply must have.
#[derive(Clone, Copy)]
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
    Silence { stray: Option<String> },
    /// These words follow the node's name.
    Malformed(String),
}

impl Failure {
    pub fn malformed(request: &str, reply: &str, mistake: &str) -> Failure {
        Failure::Malformed(format!("answered {request} with {}, but {mistake}", quoted(reply.as_bytes())))
    }
}

pub(super) struct Link {
    pub network: Network,
    pub node: Address,
    /// How long it waits for each reply.
    pub timeout: Duration,
    /// The `index` of the operation in progress.
    pub op: Option<u64>,
    address: Address,
    mailbox: mpsc::UnboundedReceiver<Box<RawValue>>,
    last_id: u64,
    /// The latest message that answers nothing which it has asked.
    stray: Option<String>,
    last_reply: Box<RawValue>,
}

impl Link {
    /// Its client gets a name that no other has had.
    pub fn new(network: Network, node: Address, timeout: Duration) -> Link {
        let (sender, mailbox) = mpsc::unbounded_channel();
        let address = network.borrow_mut().add_client(sender);
        Link { network, node, timeout, op: None, address, mailbox, last_id: 0, stray: None, last_reply: Box::default() }
    }

    /// A call that counts as one operation in the figures. It gives the field of the reply, if there is to be one.
    pub async fn call(&mut self, body: Value, field: Option<Field>) -> Result<Value, Failure> {
        self.network.borrow_mut().meter.invoked += 1;
        let reply = self.call_uncounted(body, field).await?;
        self.network.borrow_mut().meter.succeeded += 1;
        Ok(reply)
    }

    pub async fn call_uncounted(&mut self, body: Value, field: Option<Field>) -> Result<Value, Failure> {
        let incarnation = self.network.borrow().initialized(self.node).ok_or(Failure::Down)?;
        let kind = body["type"].as_str().unwrap_or_default().to_owned();
        self.send(body);
        tokio::select! {
            biased;
            reply = self.reply(&kind, field) => reply,
            () = incarnation.ended.wait() => Err(Failure::Ended),
        }
    }

    pub fn send(&mut self, mut body: Value) {
        self.last_id += 1;
        self.stray = None;
        body["msg_id"] = self.last_id.into();
        self.network.borrow_mut().request(self.address, self.node, &body, self.op);
    }

    /// Waits for the reply to the last request, whose `type` was `kind`. It can be called again after a silence.
    pub async fn reply(&mut self, kind: &str, field: Option<Field>) -> Result<Value, Failure> {
        let Ok((mut reply, raw)) = tokio::time::timeout(self.timeout, self.next_reply()).await else {
            return Err(Failure::Silence { stray: self.stray.clone() });
        };
        if reply.get("type").is_some_and(|kind| kind == "error") {
            // Go's library leaves out a code of 0.
            let code = reply.get("code").map_or(Some(0), Value::as_i64);
            let code = code.ok_or_else(|| Failure::malformed(kind, raw.get(), "an error's `code` is an integer"))?;
            return Err(Failure::Refused { code, text: reply.get("text").and_then(Value::as_str).map(String::from) });
        }
        vet(&reply, kind, field).map_err(|mistake| Failure::malformed(kind, raw.get(), &mistake))?;
        self.last_reply = raw;
        Ok(field.and_then(|field| reply.remove(field.name)).unwrap_or_default())
    }

    /// A field of the last reply, as the node wrote it.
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

fn vet(reply: &Map<String, Value>, request: &str, field: Option<Field>) -> Result<(), String> {
    let kind = format!("{request}_ok");
    if reply.get("type").is_none_or(|own| *own != kind) {
        return Err(format!("its `type` must be \"{kind}\" or \"error\""));
    }
    if let Some(Field { name, shape, .. }) = field.filter(|field| !reply.get(field.name).is_some_and(field.fits)) {
        return Err(format!("{kind} needs the field `{name}`, which is {shape}"));
    }
    let allowed: Vec<&str> =
        ["type", "in_reply_to", "msg_id"].into_iter().chain(field.map(|field| field.name)).collect();
    match reply.keys().find(|name| !allowed.contains(&name.as_str())) {
        // Maelstrom looks at nothing else in an `init_ok`.
        Some(extra) if request != "init" => Err(format!("{kind} has no field `{extra}`, only {}", allowed.join(", "))),
        _ => Ok(()),
    }
}
