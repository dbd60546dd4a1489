//! Requests as calls on the store's client.

use crate::recorder::{Outcome, Request, Source, as_text, as_value};
use crate::target::Session;
use futures_util::future::LocalBoxFuture;
use serde_json::{Value, json};
use system::harness::{self, Pinned, Trace};
use system::{Bytes, Client, Config, Error, GroupId, ShardId};

pub struct Ordinary {
    pub client: Client,
    pub shards: usize,
}

pub struct Reader {
    pub pinned: Pinned,
    pub shards: usize,
}

fn stored(value: &Value) -> Bytes {
    as_text(value).into()
}

fn returned(request: &Request, value: Option<Bytes>) -> Value {
    value.map_or(Value::Null, |bytes| as_value(request, &String::from_utf8_lossy(&bytes)))
}

fn shown(config: Config) -> Value {
    json!({"num": config.num, "groups": config.groups, "owners": config.owners})
}

fn completion(request: &Request, result: Result<Value, Error>, trace: &Trace, shards: usize) -> (Outcome, Source) {
    let writes = !matches!(&*request.f, "get" | "read" | "query");
    let source = Source {
        node: trace.node.map(|node| node.id.to_string()),
        shard: request.key.as_ref().map(|key| ShardId::of(key, shards).0),
        groups: trace.groups.iter().filter(|_| writes).map(|group| group.0).collect(),
        repeat: trace.repeat,
        timeout: matches!(result, Err(Error::NotDone(_))),
    };
    let outcome = match result {
        Ok(value) => Outcome::Ok(value),
        Err(Error::Refused(reason) | Error::NotDone(reason)) => Outcome::Fail(reason),
        Err(Error::Unknown(reason)) => Outcome::Info(reason),
    };
    (outcome, source)
}

impl Session for Ordinary {
    fn call<'a>(&'a mut self, request: &'a Request) -> LocalBoxFuture<'a, (Outcome, Source)> {
        Box::pin(async move {
            let (client, key, value) = (&mut self.client, request.key.as_deref().unwrap_or_default(), &request.value);
            let number = |at: usize| value[at].as_u64().expect("the workload makes numbers") as u32;
            let result = match &*request.f {
                "get" | "read" => client.get(key).await.map(|found| returned(request, found)),
                "put" | "write" => client.put(key, stored(value)).await.map(|()| value.clone()),
                "append" => client.append(key, stored(value)).await.map(|()| value.clone()),
                "cas" => match client.cas(key, Some(stored(&value[0])), stored(&value[1])).await {
                    Ok(false) => Err(Error::Refused("the value was another".into())),
                    swapped => swapped.map(|_| value.clone()),
                },
                "join" => client.join(&[GroupId(number(0))]).await.map(shown),
                "leave" => client.leave(&[GroupId(number(0))]).await.map(shown),
                "move" => client.move_shards(&[(ShardId(number(0)), GroupId(number(1)))]).await.map(shown),
                "query" => client.query(None).await.map(shown),
                f => unreachable!("no workload makes {f}"),
            };
            completion(request, result, harness::trace(client), self.shards)
        })
    }
}

impl Session for Reader {
    fn call<'a>(&'a mut self, request: &'a Request) -> LocalBoxFuture<'a, (Outcome, Source)> {
        Box::pin(async move {
            let result = match &request.key {
                Some(key) => self.pinned.get(key).await.map(|found| returned(request, found)),
                None => self.pinned.query().await.map(shown),
            };
            completion(request, result, self.pinned.trace(), self.shards)
        })
    }
}
