//! The `watch` workload on etcd, over a gRPC stream that stays open from one request to the next.

use super::connection::Aborted;
use super::etcd_messages::*;
use crate::targets::text::{as_text, integer_or_text};
use anyhow::{Context, Result, bail};
use checker::WatchResponse as Response;
use checker::events::{Outcome, Request};
use futures_util::stream;
use serde_json::{Value, json};
use std::time::Duration;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tonic::client::Grpc;
use tonic::transport::Channel;
use tonic::{Code, Status, Streaming};

/// How long a request waits for its first response, and for each further one.
const FIRST_WAIT: Duration = Duration::from_millis(20);
const FURTHER_WAIT: Duration = Duration::from_millis(1);
/// A request takes no more responses once it has this many events, which keeps its answer within the protocol's limit.
const MOST_EVENTS: usize = 2000;

/// One connection's watch.
pub struct Watcher {
    requests_progress: bool,
    open: Option<Box<Open>>,
}

struct Open {
    name: String,
    requests: mpsc::UnboundedSender<WatchRequest>,
    responses: Streaming<WatchResponse>,
}

/// A copy of a client shares its connection, but not its watch.
impl Clone for Watcher {
    fn clone(&self) -> Watcher {
        Watcher::new(self.requests_progress)
    }
}

impl Watcher {
    pub fn new(requests_progress: bool) -> Watcher {
        Watcher { requests_progress, open: None }
    }

    /// Returns `None` for an operation of another workload.
    pub async fn perform(&mut self, grpc: &mut Grpc<Channel>, request: &Request) -> Result<Option<Outcome>> {
        let key = request.key.clone().unwrap_or_default();
        let put = |key: String, value: &Value| PutRequest::new(key, as_text(value));
        let revision = || request.value.as_i64().and_then(|revision| revision.checked_add(1)).context("bad revision");
        let result = match &*request.f {
            "update" => {
                let done: PutResponse = call(grpc, "/etcdserverpb.KV/Put", put(key, &request.value)).await?;
                json!(done.header.revision)
            }
            "update-all" => {
                let changes = request.value.as_object().context("the changes are no object")?;
                let success = changes.iter().map(|(key, value)| put(key.clone(), value).into()).collect();
                let done: TxnResponse =
                    call(grpc, "/etcdserverpb.KV/Txn", TxnRequest { compare: Vec::new(), success }).await?;
                json!(done.header.revision)
            }
            // etcd names the first revision that it keeps or delivers, and our requests name the one before.
            "compact" => {
                let done =
                    call::<()>(grpc, "/etcdserverpb.KV/Compact", CompactionRequest { revision: revision()? }).await;
                let is_refusal =
                    |error: &anyhow::Error| error.downcast_ref().map(Status::code) == Some(Code::OutOfRange);
                done.map_err(|error| if is_refusal(&error) { error.context(Aborted) } else { error })?;
                Value::Null
            }
            "watch" | "next" => json!(self.poll(grpc, key, revision()?, request.f == "next").await.context(Aborted)?),
            _ => return Ok(None),
        };
        Ok(Some(Outcome::Ok(result)))
    }

    /// The stream is kept only if all that was taken from it is in the answer.
    async fn poll(
        &mut self,
        grpc: &mut Grpc<Channel>,
        name: String,
        start_revision: i64,
        continues: bool,
    ) -> Result<Vec<Response>> {
        let mut open = match self.open.take().filter(|open| continues && open.name == name) {
            Some(open) => open,
            None => Open::new(grpc, name, start_revision).await?,
        };
        if self.requests_progress {
            let _ = open.requests.send(WatchRequest { create: None, progress: Some(()) });
        }
        let (mut responses, mut events) = (Vec::new(), 0);
        while events < MOST_EVENTS {
            let wait = if responses.is_empty() { FIRST_WAIT } else { FURTHER_WAIT };
            let response = match timeout(wait, open.receive()).await {
                Ok(Ok(response)) => response,
                Ok(Err(error)) => return if responses.is_empty() { Err(error) } else { Ok(responses) },
                Err(_) => break,
            };
            events += if let Response::Events(events) = &response { events.len() } else { 0 };
            responses.push(response);
            if let Some(Response::Compacted(_)) = responses.last() {
                return Ok(responses);
            }
        }
        if responses.is_empty() {
            // A connection whose server has gone is silent too, until something is sent on it.
            call::<StatusResponse>(grpc, "/etcdserverpb.Maintenance/Status", ()).await?;
        }
        self.open = Some(open);
        Ok(responses)
    }
}

impl Open {
    async fn new(grpc: &mut Grpc<Channel>, name: String, start_revision: i64) -> Result<Box<Open>> {
        // `0` follows `/`.
        let range_end = name.strip_suffix('/').map_or(String::new(), |prefix| format!("{prefix}0"));
        let create = WatchCreateRequest { key: name.clone(), range_end, start_revision, progress_notify: true };
        let (requests, mut queue) = mpsc::unbounded_channel();
        let _ = requests.send(WatchRequest { create: Some(create), progress: None });
        let outgoing = tonic::Request::new(stream::poll_fn(move |context| queue.poll_recv(context)));
        grpc.ready().await?;
        let method = "/etcdserverpb.Watch/Watch".parse()?;
        let mut responses: Streaming<WatchResponse> =
            grpc.streaming(outgoing, method, tonic_prost::ProstCodec::default()).await?.into_inner();
        match responses.message().await? {
            Some(WatchResponse { created: true, canceled: false, .. }) => {
                Ok(Box::new(Open { name, requests, responses }))
            }
            other => bail!("the watch was not created: {}", other.unwrap_or_default().cancel_reason),
        }
    }

    async fn receive(&mut self) -> Result<Response> {
        let response = self.responses.message().await?.context("the stream ended")?;
        let event = |event: &WatchEvent| {
            let value = if event.is_delete { Value::Null } else { integer_or_text(&event.kv.text()) };
            (event.kv.mod_revision as u64, event.kv.key.clone(), value)
        };
        Ok(match response {
            WatchResponse { compact_revision: kept @ 1.., .. } => Response::Compacted(kept as u64 - 1),
            WatchResponse { canceled: true, cancel_reason, .. } => bail!("the watch was cancelled: {cancel_reason}"),
            WatchResponse { events, .. } if !events.is_empty() => Response::Events(events.iter().map(event).collect()),
            WatchResponse { header, .. } => Response::Progress(header.revision as u64),
        })
    }
}
