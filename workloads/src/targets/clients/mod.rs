//! The presets' clients. They speak the same protocol as a user's own client, each to one endpoint
//! and with no retries.

mod etcd;
mod redis;
mod zookeeper;

use crate::recorder::{Outcome, Request, Source, as_text, as_value};
use crate::target::Session;
use anyhow::{Result, ensure};
use futures_util::future::LocalBoxFuture;
use serde_json::{Value, json};
use std::net::SocketAddr;
use std::time::Duration;

#[derive(clap::Parser)]
pub struct Args {
    #[arg(value_parser = ["etcd", "redis", "zookeeper"])]
    system: String,
    address: SocketAddr,
    /// Read from the node's own copy
    #[arg(long)]
    local_reads: bool,
    /// Answer with the exit code, and take no requests
    #[arg(long, value_parser = ["ready", "leader"])]
    is: Option<String>,
}

trait Store: Sized {
    async fn is(leader: bool, args: &Args) -> Result<bool>;
    async fn connect(args: &Args) -> Result<Self>;
    /// The value, and its version.
    async fn get(&mut self, key: &str) -> Result<Option<(String, i64)>>;
    async fn put(&mut self, key: &str, value: &str) -> Result<()>;
    /// Writes only if the key has this version, or with `None` is missing.
    async fn swap(&mut self, key: &str, version: Option<i64>, value: &str) -> Result<bool>;

    /// Returns false if it certainly did nothing.
    async fn append(&mut self, key: &str, suffix: &str) -> Result<bool> {
        let Ok(found) = self.get(key).await else { return Ok(false) };
        let (value, version) = found.unzip();
        self.swap(key, version, &(value.unwrap_or_default() + suffix)).await
    }
}

/// `None` if the operation certainly did nothing.
async fn perform(store: &mut impl Store, request: &Request) -> Result<Option<Value>> {
    let Request { f, key, value } = request;
    let key = key.as_deref().unwrap_or_default();
    let done = match &**f {
        "get" | "read" => return Ok(Some(json!(store.get(key).await?.map(|(text, _)| as_value(request, &text))))),
        "append" => store.append(key, &as_text(value)).await?,
        "cas" => match store.get(key).await {
            Ok(Some((old, version))) if old == as_text(&value[0]) => {
                store.swap(key, Some(version), &as_text(&value[1])).await?
            }
            _ => false,
        },
        _ => store.put(key, &as_text(value)).await.map(|()| true)?,
    };
    Ok(done.then_some(Value::Null))
}

async fn serve<S: Store>(args: &Args) -> Result<()> {
    if let Some(question) = &args.is {
        ensure!(S::is(question == "leader", args).await?, "{} is not {question}", args.address);
        return Ok(());
    }
    let (mut connection, (sender, mut lines)) = (None, tokio::sync::mpsc::channel(1));
    // The runtime must stay free, since a connection has keep-alives to send between requests.
    std::thread::spawn(move || std::io::stdin().lines().try_for_each(|line| sender.blocking_send(line)));
    while let Some(line) = lines.recv().await {
        let line: Value = line?.parse()?;
        let request: Request = serde_json::from_value(line.clone())?;
        let store = if let Some(store) = connection.take() { Ok(store) } else { S::connect(args).await };
        let (kind, value, error) = match store {
            Ok(store) => attempt(store, &request, &mut connection).await,
            Err(error) => ("fail", Value::Null, format!("cannot connect: {error:#}")),
        };
        println!("{}", json!({"id": line["id"], "type": kind, "value": value, "error": error}));
    }
    Ok(())
}

/// Keeps the connection only if it worked.
async fn attempt<S: Store>(mut store: S, request: &Request, keep: &mut Option<S>) -> (&'static str, Value, String) {
    let outcome = perform(&mut store, request).await;
    *keep = outcome.is_ok().then_some(store);
    match outcome {
        Ok(Some(value)) => ("ok", value, String::new()),
        Ok(None) => ("fail", Value::Null, "the value was another, or could not be read".into()),
        Err(error) => {
            (if matches!(&*request.f, "get" | "read") { "fail" } else { "info" }, Value::Null, format!("{error:#}"))
        }
    }
}

/// The etcd client inside the harness, for benchmarks, where a process and a pipe for each client
/// would be charged to etcd. Clones share a connection, as the store's sessions do.
#[derive(Clone)]
pub struct InProcess {
    etcd: etcd::Etcd,
    node: String,
}

impl Args {
    /// The arguments, if this command line runs our own etcd client.
    pub fn of_etcd_client(words: &[String]) -> Option<Args> {
        let ours = std::env::current_exe().is_ok_and(|ours| ours == *words[0]);
        let args = <Args as clap::Parser>::try_parse_from(&words[1..]).ok();
        args.filter(|args| ours && args.system == "etcd")
    }
}

impl InProcess {
    pub fn new(args: &Args, node: &str) -> Result<InProcess> {
        Ok(InProcess { etcd: etcd::Etcd::lazy(args)?, node: node.into() })
    }
}

impl Session for InProcess {
    fn call<'a>(&'a mut self, request: &'a Request) -> LocalBoxFuture<'a, (Outcome, Source)> {
        Box::pin(async move {
            let outcome = match tokio::time::timeout(Duration::from_secs(5), perform(&mut self.etcd, request)).await {
                Ok(Ok(Some(found))) if request.value.is_null() => Outcome::Ok(found),
                Ok(Ok(Some(_))) => Outcome::Ok(request.value.clone()),
                Ok(Ok(None)) => Outcome::Fail("the value was another".into()),
                Ok(Err(error)) => Outcome::Info(format!("{error:#}")),
                Err(_) => Outcome::Info("no answer".into()),
            };
            (outcome, Source { node: Some(self.node.clone()), ..Source::default() })
        })
    }
}

pub fn main(args: Args) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    match &*args.system {
        "etcd" => runtime.block_on(serve::<etcd::Etcd>(&args)),
        "redis" => runtime.block_on(serve::<redis::Redis>(&args)),
        _ => runtime.block_on(serve::<zookeeper::ZooKeeper>(&args)),
    }
}
