//! What every preset's client does.

use super::args::Args;
use anyhow::Result;
use checker::events::{Outcome, Request};
use std::net::SocketAddr;

pub(super) trait Connection: Sized {
    async fn is(leader: bool, args: &Args) -> Result<bool>;
    async fn connect(args: &Args) -> Result<Self>;
    /// After an error the outcome is unknown, unless the error is [`Aborted`].
    async fn perform(&mut self, request: &Request) -> Result<Outcome>;

    /// Forgets a transaction that was aborted. If this fails, the connection is closed.
    async fn roll_back(&mut self) -> Result<()> {
        Ok(())
    }

    /// The server that got the last request, if that is not always the client's own node.
    fn server(&self) -> Option<SocketAddr> {
        None
    }
}

/// Marks the error of a request that has certainly done nothing, and never will.
#[derive(Debug)]
pub(super) struct Aborted;

impl std::fmt::Display for Aborted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("aborted")
    }
}
