//! etcd over gRPC. A set or a queue is the keys below its name.

use super::args::Args;
use super::connection::{Aborted, Connection};
use super::database::{self, Database, Transaction};
use super::etcd_messages::*;
use super::etcd_watch::Watcher;
use super::lock::{self, LockService};
use super::optimistic::{Conditional, Optimistic};
use super::store::{self, Store};
use anyhow::{Context, Result, anyhow};
use checker::events::{Outcome, Request};
use prost::Message;
use std::collections::BTreeMap;
use tonic::client::Grpc;
use tonic::transport::{Channel, Endpoint};

#[derive(Clone)]
pub struct Etcd {
    grpc: Grpc<Channel>,
    serializable: bool,
    watcher: Watcher,
}

impl Etcd {
    /// Connects when it is first used, and again whenever the connection has broken.
    pub fn lazy(args: &Args) -> Result<Etcd> {
        let channel = Endpoint::from_shared(format!("http://{}", args.address))?.connect_lazy();
        Ok(Etcd::on(channel, args))
    }

    fn on(channel: Channel, args: &Args) -> Etcd {
        Etcd { grpc: Grpc::new(channel), serializable: args.local_reads, watcher: Watcher::new(args.request_progress) }
    }

    async fn call<R: Message + Default + 'static>(
        &mut self,
        method: &'static str,
        request: impl Message + 'static,
    ) -> Result<R> {
        call(&mut self.grpc, method, request).await
    }

    async fn range(&mut self, request: RangeRequest) -> Result<RangeResponse> {
        // A past revision is the same on every member that has it.
        let serializable = self.serializable || request.revision > 0;
        self.call("/etcdserverpb.KV/Range", RangeRequest { serializable, ..request }).await
    }

    /// `limit` is 0 for all.
    async fn below(&mut self, name: &str, limit: i64) -> Result<Vec<KeyValue>> {
        let [key, range_end] = keys_below(name);
        Ok(self.range(RangeRequest { key, range_end, limit, ..RangeRequest::default() }).await?.kvs)
    }

    async fn delete(&mut self, [key, range_end]: [String; 2]) -> Result<Vec<String>> {
        let request = DeleteRangeRequest { key, range_end, prev_kv: true };
        let deleted: DeleteRangeResponse = self.call("/etcdserverpb.KV/DeleteRange", request).await?;
        Ok(deleted.prev_kvs.iter().map(KeyValue::text).collect())
    }

    async fn put_if(&mut self, compare: Vec<Compare>, writes: BTreeMap<String, String>) -> Result<bool> {
        let success = writes.into_iter().map(|(key, value)| PutRequest::new(key, value).into()).collect();
        Ok(self.call::<TxnResponse>("/etcdserverpb.KV/Txn", TxnRequest { compare, success }).await?.succeeded)
    }
}

/// Does nothing if an earlier attempt has done it.
pub async fn change_members(args: &Args) -> Result<()> {
    let mut etcd = Etcd::connect(args).await?;
    // The list is the member's own, and is current only after a linearizable read.
    etcd.get("ready").await?;
    let list: MemberListResponse = etcd.call("/etcdserverpb.Cluster/MemberList", ()).await?;
    let id = |url: &String| list.members.iter().find(|member| member.peer_urls.contains(url)).map(|member| member.id);
    if let Some(id) = args.remove.as_ref().and_then(id) {
        etcd.call::<()>("/etcdserverpb.Cluster/MemberRemove", MemberRemoveRequest { id }).await?;
    }
    if let Some(url) = args.add.as_ref().filter(|url| id(url).is_none()) {
        etcd.call::<()>("/etcdserverpb.Cluster/MemberAdd", MemberAddRequest { peer_urls: vec![url.clone()] }).await?;
    }
    Ok(())
}

/// The first key, and the first past them. `0` follows `/`.
fn keys_below(name: &str) -> [String; 2] {
    [format!("{name}/"), format!("{name}0")]
}

impl Connection for Etcd {
    async fn is(leader: bool, args: &Args) -> Result<bool> {
        let mut etcd = Self::connect(args).await?;
        if !leader {
            return etcd.get("ready").await.map(|_| true);
        }
        let status: StatusResponse = etcd.call("/etcdserverpb.Maintenance/Status", ()).await?;
        Ok(status.header.member_id == status.leader)
    }

    async fn connect(args: &Args) -> Result<Etcd> {
        let channel = Endpoint::from_shared(format!("http://{}", args.address))?.connect().await?;
        Ok(Etcd::on(channel, args))
    }

    async fn perform(&mut self, request: &Request) -> Result<Outcome> {
        if let Some(outcome) = lock::perform(self, request).await? {
            return Ok(outcome);
        }
        if let Some(outcome) = self.watcher.perform(&mut self.grpc, request).await? {
            return Ok(outcome);
        }
        match database::perform(self, request).await? {
            Some(outcome) => Ok(outcome),
            None => store::perform(self, request).await,
        }
    }
}

impl Store for Etcd {
    async fn get(&mut self, key: &str) -> Result<Option<(String, i64)>> {
        let mut found = self.range(RangeRequest { key: key.into(), ..RangeRequest::default() }).await?;
        Ok(found.kvs.pop().map(|pair| (pair.text(), pair.mod_revision)))
    }

    async fn put(&mut self, key: &str, value: &str) -> Result<()> {
        self.call("/etcdserverpb.KV/Put", PutRequest::new(key, value)).await
    }

    async fn swap(&mut self, key: &str, version: Option<i64>, value: &str) -> Result<bool> {
        self.put_if(vec![Compare::last_written_at(key, version)], [(key.into(), value.into())].into()).await
    }
}

/// A lock is a key that its lease deletes. It is written only once, and the revision of that write is its token.
impl LockService for Etcd {
    async fn acquire(&mut self, lock: &str, lease_seconds: f64) -> Result<Option<i64>> {
        // Most attempts fail, and each would otherwise leave a lease behind.
        if self.get(lock).await.context(Aborted)?.is_some() {
            return Ok(None);
        }
        let request = LeaseGrantRequest { seconds: lease_seconds.ceil() as i64 };
        let lease: LeaseGrantResponse = self.call("/etcdserverpb.Lease/LeaseGrant", request).await.context(Aborted)?;
        self.if_token_is(lock, None, PutRequest { lease: lease.id, ..PutRequest::new(lock, "") }.into()).await
    }

    async fn write_guarded(&mut self, lock: &str, token: i64, value: &str) -> Result<bool> {
        let put = PutRequest::new(format!("{lock}/data"), value);
        Ok(self.if_token_is(lock, Some(token), put.into()).await?.is_some())
    }

    async fn release(&mut self, lock: &str, token: i64) -> Result<bool> {
        let delete = Some(DeleteRangeRequest { key: lock.into(), ..DeleteRangeRequest::default() });
        Ok(self.if_token_is(lock, Some(token), RequestOp { put: None, delete }).await?.is_some())
    }
}

impl Etcd {
    /// Gives the revision of the step, if it was taken. A lock that is free has no token.
    async fn if_token_is(&mut self, lock: &str, token: Option<i64>, step: RequestOp) -> Result<Option<i64>> {
        let request = TxnRequest { compare: vec![Compare::last_written_at(lock, token)], success: vec![step] };
        let answer: TxnResponse = self.call("/etcdserverpb.KV/Txn", request).await?;
        Ok(answer.succeeded.then_some(answer.header.revision))
    }
}

/// Every read is as of the first, so a transaction that only reads has nothing to commit.
struct Snapshot<'a> {
    etcd: &'a mut Etcd,
    revision: Option<i64>,
    unchanged: Vec<Compare>,
}

impl Conditional for Snapshot<'_> {
    async fn watch(&mut self, key: &str) -> Result<Option<String>> {
        let request = RangeRequest { key: key.into(), revision: self.revision.unwrap_or(0), ..RangeRequest::default() };
        let found = self.etcd.range(request).await?;
        self.revision.get_or_insert(found.header.revision);
        self.unchanged.push(Compare::last_written_at(key, found.kvs.first().map(|pair| pair.mod_revision)));
        Ok(found.kvs.first().map(KeyValue::text))
    }

    async fn write_if_unchanged(self, writes: BTreeMap<String, String>) -> Result<bool> {
        if writes.is_empty() { Ok(true) } else { self.etcd.put_if(self.unchanged, writes).await }
    }
}

impl Database for Etcd {
    async fn begin(&mut self, _only_reads: bool) -> Result<impl Transaction> {
        Ok(Optimistic::new(Snapshot { etcd: self, revision: None, unchanged: Vec::new() }))
    }

    async fn add(&mut self, set: &str, element: &str) -> Result<()> {
        self.put(&format!("{set}/{element}"), element).await
    }

    async fn elements(&mut self, set: &str) -> Result<Vec<String>> {
        Ok(self.below(set, 0).await?.iter().map(KeyValue::text).collect())
    }

    async fn dequeue(&mut self, queue: &str) -> Result<Option<String>> {
        let Some(first) = self.below(queue, 1).await.context(Aborted)?.pop() else { return Ok(None) };
        let taken = self.delete([first.key, String::new()]).await?.pop();
        taken.map(Some).ok_or(anyhow!("another client took the element")).context(Aborted)
    }

    async fn drain(&mut self, queue: &str) -> Result<Vec<String>> {
        self.delete(keys_below(queue)).await
    }

    /// Each write gets a revision of its own.
    async fn generate(&mut self, key: &str) -> Result<i64> {
        let request = PutRequest::new(key, "");
        Ok(self.call::<PutResponse>("/etcdserverpb.KV/Put", request).await?.header.revision)
    }

    async fn increment(&mut self, key: &str, amount: i64) -> Result<i64> {
        let mut txn = self.begin(false).await?;
        let sum = txn.read(key).await.context(Aborted)?.map_or(Ok(0), |text| text.parse::<i64>())? + amount;
        txn.write(key, &sum.to_string()).await?;
        txn.commit().await.map(|()| sum)
    }
}
