//! Requests as calls on the store's client.

use super::knobs;
use crate::api::Recorder;
use crate::targets::text::{as_text, as_value, integer_or_text};
use crate::{Answer, Outcome, Seat, Session, Site};
use async_trait::async_trait;
use checker::WatchResponse;
use checker::events::{ClientError, Observation, Request};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};
use std::time::Duration;
use system::{Attempts, Bytes, Client, Config, Error, Event, GroupId, ShardId, Watch, WatchError};

/// The store's client has a deadline of its own, and knows better than we do what became of a write.
const BACKSTOP: Duration = Duration::from_secs(60);

/// A late retry is sent at once, or up to this much later.
const LATEST_RETRY: Duration = Duration::from_secs(8);

const LONGEST_IMPATIENCE: Duration = Duration::from_millis(10);

pub const OPERATIONS: [&str; 14] = [
    "get", "put", "append", "read", "write", "cas", "delete", "update", "watch", "next", "join", "leave", "move",
    "query",
];

pub struct StoreSession {
    client: Client,
    watch: Option<Box<Watch>>,
    shards: usize,
    /// The chances that an acknowledged write is this client's last, and that it arrives again.
    churn: f64,
    late_retries: f64,
    /// The chance that a write is given up almost at once.
    impatience: f64,
    rng: ChaCha8Rng,
    /// For noting late retries.
    recorder: Option<Recorder>,
}

impl StoreSession {
    pub fn plain(client: Client, shards: usize) -> StoreSession {
        let rng = ChaCha8Rng::seed_from_u64(0);
        StoreSession {
            client,
            watch: None,
            shards,
            churn: 0.0,
            late_retries: 0.0,
            impatience: 0.0,
            rng,
            recorder: None,
        }
    }

    pub fn new(mut client: Client, shards: usize, site: &Site, seat: &Seat) -> StoreSession {
        if let Some(&milliseconds) = site.knobs.get(knobs::CLIENT_TIMEOUT_MS) {
            client = client.with_timeout(Duration::from_millis(milliseconds));
        }
        let share = |knob, whole: f64| site.knobs.get(knob).map_or(0.0, |&parts| parts as f64 / whole);
        StoreSession {
            churn: share(knobs::CHURN_PERCENT, 100.0),
            late_retries: share(knobs::LATE_RETRY_PERCENT, 100.0),
            impatience: share(knobs::IMPATIENCE_PERMILLE, 1000.0),
            rng: ChaCha8Rng::seed_from_u64(site.settings.seed ^ seat.number as u64),
            recorder: Some(site.recorder.clone()),
            ..StoreSession::plain(client, shards)
        }
    }

    async fn perform(&mut self, request: &Request) -> Option<Result<Value, Error>> {
        if is_read(request) || !self.rng.random_bool(self.impatience) {
            return perform(&mut self.client, request).await;
        }
        let usual = self.client.replace_timeout(LONGEST_IMPATIENCE.mul_f64(self.rng.random()));
        let result = perform(&mut self.client, request).await;
        self.client.replace_timeout(usual);
        result
    }

    /// `None` if the request names no revision.
    async fn poll(&mut self, request: &Request) -> Option<Answer> {
        let key = request.key.as_deref().unwrap_or_default();
        let mut watch = match self.watch.take().filter(|watch| request.f == "next" && watch.key() == key) {
            Some(watch) => watch,
            None => Box::new(self.client.watch_after(key, request.value.as_u64()?)),
        };
        let event = |Event { revision, key, value, .. }: Event| {
            (
                revision,
                key.to_string(),
                value.map_or(Value::Null, |value| integer_or_text(&String::from_utf8_lossy(&value))),
            )
        };
        let result = match watch.poll().await {
            Ok(events) => {
                let events = WatchResponse::Events(events.into_iter().map(event).collect());
                let progress = WatchResponse::Progress(watch.revision());
                Ok(if events.revision() == progress.revision() { json!([events]) } else { json!([events, progress]) })
            }
            Err(WatchError::Compacted { revision }) => Ok(json!([WatchResponse::Compacted(revision)])),
            Err(WatchError::Store(error)) => Err(error),
        };
        Some(answer(request, result, self.watch.insert(watch).attempts(), self.shards))
    }

    /// Neither of these may change anything, so neither is an operation.
    fn after_write(&mut self, invocation: u64) {
        if self.rng.random_bool(self.late_retries)
            && let Some(recorder) = self.recorder.clone()
            && let Some(write) = self.client.last_write()
        {
            let delay = LATEST_RETRY.mul_f64(self.rng.random::<f64>().powi(4));
            let resent = self.client.fork().resend(write);
            tokio::task::spawn_local(async move {
                tokio::time::sleep(delay).await;
                recorder.note(Observation::Resend { of: invocation }.into());
                resent.await;
            });
        }
        if self.rng.random_bool(self.churn) {
            self.client = self.client.fork();
        }
    }
}

fn shown(config: Config) -> Value {
    json!({"num": config.num, "groups": config.groups, "owners": config.owners})
}

fn is_read(request: &Request) -> bool {
    matches!(&*request.f, "get" | "read" | "query" | "watch" | "next")
}

fn answer(request: &Request, result: Result<Value, Error>, attempts: &Attempts, shards: usize) -> Answer {
    let timeout = matches!(result, Err(Error::NotDone(_)));
    let mut answer = match result {
        Ok(value) => Answer::ok(value),
        Err(Error::Refused(reason) | Error::NotDone(reason)) => Answer::fail(reason),
        Err(Error::Unknown(reason)) => Answer::info(reason),
    };
    answer.source.node = attempts.node.map(|node| node.id.to_string());
    answer.source.shard = request.key.as_ref().map(|key| ShardId::of(key, shards).0);
    answer.source.groups = attempts.groups.iter().filter(|_| !is_read(request)).map(|group| group.0).collect();
    answer.source.repeat = attempts.repeat;
    answer.source.timeout = timeout;
    answer
}

/// `None` if the store has no such operation.
async fn perform(client: &mut Client, request: &Request) -> Option<Result<Value, Error>> {
    let key = request.key.as_deref().unwrap_or_default();
    let value = &request.value;
    let stored = |value: &Value| Bytes::from(as_text(value));
    let returned = |bytes: Bytes| as_value(request, &String::from_utf8_lossy(&bytes));
    let number = |at: usize| value[at].as_u64().map(|number| number as u32);
    Some(match &*request.f {
        "get" | "read" => client.get(key).await.map(|found| found.map_or(Value::Null, returned)),
        "put" | "write" => client.put(key, stored(value)).await.map(|()| value.clone()),
        "update" => client.put_with_revision(key, stored(value)).await.map(Value::from),
        "append" => client.append(key, stored(value)).await.map(|()| value.clone()),
        "cas" => match client.cas(key, (!value[0].is_null()).then(|| stored(&value[0])), stored(&value[1])).await {
            Ok(false) => Err(Error::Refused("the value was another".into())),
            swapped => swapped.map(|_| value.clone()),
        },
        "delete" => client.delete(key).await.map(Value::Bool),
        "join" => client.join(&[GroupId(number(0)?)]).await.map(shown),
        "leave" => client.leave(&[GroupId(number(0)?)]).await.map(shown),
        "move" => client.move_shards(&[(ShardId(number(0)?), GroupId(number(1)?))]).await.map(shown),
        "query" => client.query(None).await.map(shown),
        _ => return None,
    })
}

#[async_trait(?Send)]
impl Session for StoreSession {
    async fn call(&mut self, request: &Request) -> Answer {
        if matches!(&*request.f, "watch" | "next")
            && let Some(answer) = self.poll(request).await
        {
            return answer;
        }
        let invocation = self.recorder.as_ref().map_or(0, Recorder::last_index);
        let Some(result) = self.perform(request).await else {
            let reason = format!("shardkv has no operation {} {}", request.f, request.value);
            return Answer::client_error(ClientError::Malformed, reason);
        };
        let answer = answer(request, result, self.client.attempts(), self.shards);
        if matches!(answer.outcome, Outcome::Ok(_)) && !is_read(request) {
            self.after_write(invocation);
        }
        answer
    }

    fn timeout(&self) -> Duration {
        BACKSTOP
    }
}
