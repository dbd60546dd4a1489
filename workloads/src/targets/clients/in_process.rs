//! The etcd client inside the harness, for benchmarks, where a process and a pipe for each client
//! would be charged to etcd.

use super::args::{Args, System};
use super::connection::Connection;
use super::etcd::Etcd;
use crate::{Answer, Request, Session};
use anyhow::Result;
use async_trait::async_trait;
use clap::Parser;
use std::time::Duration;

/// Clones share a connection, as the store's sessions do.
#[derive(Clone)]
pub struct InProcess {
    etcd: Etcd,
    node: String,
}

impl InProcess {
    /// The arguments, if these words after our own program's name run the etcd client.
    pub fn standing_in_for(words: &[String]) -> Option<Args> {
        Args::try_parse_from(words).ok().filter(|args| args.system == System::Etcd)
    }

    pub fn new(args: &Args, node: &str) -> Result<InProcess> {
        Ok(InProcess { etcd: Etcd::lazy(args)?, node: node.into() })
    }
}

#[async_trait(?Send)]
impl Session for InProcess {
    async fn call(&mut self, request: &Request) -> Answer {
        let answer = match tokio::time::timeout(Duration::from_secs(5), self.etcd.perform(request)).await {
            Ok(Ok(outcome)) => outcome.into(),
            Ok(Err(error)) => Answer::info(format!("{error:#}")),
            Err(_) => Answer::info("no answer"),
        };
        answer.from_node(&self.node)
    }
}
