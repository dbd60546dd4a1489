//! What a workload makes its calls through.

use super::client::{Client, Failure, Field};
use super::meter::Meter;
use super::pipes::Incarnation;
use super::router::Address;
use serde_json::Value;
use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

/// For each node, the latest incarnation in which it has been initialized.
pub(super) type Initialized = Rc<RefCell<Vec<Option<Incarnation>>>>;

/// One client's link to its node.
pub(super) struct Link {
    pub client: Client,
    pub node: Address,
    pub initialized: Initialized,
    pub meter: Rc<RefCell<Meter>>,
    pub timeout: Duration,
    /// The `index` of the operation in progress.
    pub op: u64,
}

impl Link {
    /// A call that counts as one operation in the figures.
    pub async fn call(&mut self, body: Value, fields: &[Field]) -> Result<Value, Failure> {
        self.meter.borrow_mut().invoked += 1;
        let reply = self.call_uncounted(body, fields).await?;
        self.meter.borrow_mut().succeeded += 1;
        Ok(reply)
    }

    pub async fn call_uncounted(&mut self, body: Value, fields: &[Field]) -> Result<Value, Failure> {
        let incarnation =
            self.initialized.borrow()[self.node].clone().filter(Incarnation::is_current).ok_or(Failure::Down)?;
        self.client.send(self.node, &body, Some(self.op));
        tokio::select! {
            biased;
            reply = self.client.reply(&body, fields, self.timeout) => reply,
            () = incarnation.ended.wait() => Err(Failure::Ended),
        }
    }

    /// The one field of the reply.
    pub async fn ask(&mut self, body: Value, field: Field) -> Result<Value, Failure> {
        let name = field.name;
        Ok(self.call(body, &[field]).await?[name].take())
    }
}
