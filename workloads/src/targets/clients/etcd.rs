//! etcd over gRPC. The few messages that we need are declared here, so that a build needs no protoc.

use super::args::Args;
use super::store::Store;
use anyhow::Result;
use prost::Message;

use tonic::client::Grpc;
use tonic::transport::{Channel, Endpoint};

#[derive(Clone, PartialEq, Message)]
struct RangeRequest {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(bool, tag = "7")]
    serializable: bool,
}

#[derive(Clone, PartialEq, Message)]
struct RangeResponse {
    #[prost(message, repeated, tag = "2")]
    kvs: Vec<KeyValue>,
}

#[derive(Clone, PartialEq, Message)]
struct KeyValue {
    #[prost(int64, tag = "3")]
    mod_revision: i64,
    #[prost(bytes = "vec", tag = "5")]
    value: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
struct PutRequest {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(string, tag = "2")]
    value: String,
}

/// With the default `result`, which is "equal".
#[derive(Clone, PartialEq, Message)]
struct Compare {
    #[prost(int32, tag = "2")]
    target: i32,
    #[prost(string, tag = "3")]
    key: String,
    #[prost(int64, optional, tag = "6")]
    mod_revision: Option<i64>,
}

const TARGET_MOD_REVISION: i32 = 2;

#[derive(Clone, PartialEq, Message)]
struct RequestOp {
    #[prost(message, optional, tag = "2")]
    put: Option<PutRequest>,
}

#[derive(Clone, PartialEq, Message)]
struct TxnRequest {
    #[prost(message, repeated, tag = "1")]
    compare: Vec<Compare>,
    #[prost(message, repeated, tag = "2")]
    success: Vec<RequestOp>,
}

#[derive(Clone, PartialEq, Message)]
struct TxnResponse {
    #[prost(bool, tag = "2")]
    succeeded: bool,
}

#[derive(Clone, PartialEq, Message)]
struct ResponseHeader {
    #[prost(uint64, tag = "2")]
    member_id: u64,
}

#[derive(Clone, PartialEq, Message)]
struct StatusResponse {
    #[prost(message, optional, tag = "1")]
    header: Option<ResponseHeader>,
    #[prost(uint64, tag = "4")]
    leader: u64,
}

#[derive(Clone)]
pub struct Etcd {
    grpc: Grpc<Channel>,
    serializable: bool,
}

impl Etcd {
    /// Connects when it is first used, and again whenever the connection has broken.
    pub fn lazy(args: &Args) -> Result<Etcd> {
        let channel = Endpoint::from_shared(format!("http://{}", args.address))?.connect_lazy();
        Ok(Etcd { grpc: Grpc::new(channel), serializable: args.local_reads })
    }
    async fn call<R: Message + Default + 'static>(
        &mut self,
        method: &'static str,
        request: impl Message + 'static,
    ) -> Result<R> {
        self.grpc.ready().await?;
        Ok(self
            .grpc
            .unary(tonic::Request::new(request), method.parse()?, tonic_prost::ProstCodec::default())
            .await?
            .into_inner())
    }
}

impl Store for Etcd {
    async fn is(leader: bool, args: &Args) -> Result<bool> {
        let mut etcd = Self::connect(args).await?;
        if !leader {
            return etcd.get("ready").await.map(|_| true);
        }
        let status: StatusResponse = etcd.call("/etcdserverpb.Maintenance/Status", ()).await?;
        Ok(status.header.is_some_and(|header| header.member_id == status.leader))
    }

    async fn connect(args: &Args) -> Result<Etcd> {
        let channel = Endpoint::from_shared(format!("http://{}", args.address))?.connect().await?;
        Ok(Etcd { grpc: Grpc::new(channel), serializable: args.local_reads })
    }

    async fn get(&mut self, key: &str) -> Result<Option<(String, i64)>> {
        let mut found: RangeResponse = self
            .call("/etcdserverpb.KV/Range", RangeRequest { key: key.into(), serializable: self.serializable })
            .await?;
        Ok(found.kvs.pop().map(|pair| (String::from_utf8_lossy(&pair.value).into(), pair.mod_revision)))
    }

    async fn put(&mut self, key: &str, value: &str) -> Result<()> {
        self.call("/etcdserverpb.KV/Put", PutRequest { key: key.into(), value: value.into() }).await
    }

    async fn swap(&mut self, key: &str, version: Option<i64>, value: &str) -> Result<bool> {
        // A missing key has revision 0.
        let compare = vec![Compare { target: TARGET_MOD_REVISION, key: key.into(), mod_revision: version.or(Some(0)) }];
        let success = vec![RequestOp { put: Some(PutRequest { key: key.into(), value: value.into() }) }];
        Ok(self.call::<TxnResponse>("/etcdserverpb.KV/Txn", TxnRequest { compare, success }).await?.succeeded)
    }
}
