//! Reads, writes and compare-and-set of unique integers.

use super::extras::Extras;
use super::keys::{ExtraOps, Keys};
use super::shapes::{integer, value_after, written};
use super::standard::Standard;
use crate::api::{Client, Generator};
use anyhow::Result;
use async_trait::async_trait;
use checker::Builtin;
use checker::events::Request;
use serde_json::{Value, json};
use std::collections::HashMap;

pub(super) const REGISTER: Standard = Standard {
    name: "register",
    model: Builtin::CasRegister,
    functions: &["read", "write", "cas"],
    optional: &["cas"],
    generator: |setup| {
        Ok(Box::new(Requests {
            keys: Keys::new(setup),
            has_cas: setup.supports("cas"),
            deletes: Extras::of(setup).deletes,
            latest: HashMap::new(),
        }))
    },
};

struct Requests {
    keys: Keys,
    has_cas: bool,
    deletes: f64,
    /// The last value that anyone saw in each key, which gives a `cas` a good chance.
    latest: HashMap<String, Value>,
}

#[async_trait(?Send)]
impl Generator for Requests {
    async fn next(&mut self, client: &mut Client) -> Result<Request> {
        self.keys.note_last_read(client);
        let roll = if client.is_reader { 0 } else { client.draw(0..10) };
        let key = self.keys.choose(client, roll >= 4);
        // Nobody writes 0, so a `cas` from it must fail.
        let old = self.latest.get(&key.name).and_then(Value::as_u64).unwrap_or(0);
        let deletes = client.chance(self.deletes) && key.extra_ops == ExtraOps::Deletes;
        let request = match roll {
            0..4 => Request::new("read", ()),
            _ if deletes && !key.is_unread => Request::new("delete", ()),
            _ if self.has_cas && (roll >= 6 || key.is_unread) => Request::new("cas", json!([old, client.unique()])),
            _ if key.is_unread => Request::new("read", ()),
            _ => Request::new("write", client.unique()),
        };
        Ok(request.on(key.name))
    }

    async fn final_reads(&mut self) -> Result<Vec<Request>> {
        Ok(self.keys.all().map(|key| Request::new("read", ()).on(key)).collect())
    }

    fn accept(&mut self, request: &Request, result: Value) -> Result<Value, String> {
        let result = match &*request.f {
            "read" => integer(result)?,
            "delete" => result,
            _ => written(request, &result)?,
        };
        self.latest.extend(request.key.clone().map(|key| (key, value_after(request, &result))));
        Ok(result)
    }
}
