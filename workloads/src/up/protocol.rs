//! What passes through the control socket: one byte that may carry descriptors, a request as a line of JSON, and the
//! reply as another.

use crate::support::units;
use anyhow::{Context, Result};
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};
use serde::{Deserialize, Serialize};
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader, Interest};
use tokio::net::UnixStream;

const REQUEST_BYTES: u64 = 16 << 20;

#[derive(Serialize, Deserialize, clap::Subcommand)]
pub enum Request {
    /// Show the nodes, the faults in force, and what has happened lately
    Status,
    /// Open a shell on a node, or run one command there
    Shell(Shell),
    /// Make one client operation. It exits with 0 for ok, 1 for fail and 2 for info
    Op(Operation),
    /// Apply a fault until it is healed, or list the faults and their variants
    Fault(NewFault),
    /// Heal faults
    Heal {
        /// A fault's number or name [default: every fault]
        fault: Option<String>,
    },
    /// Heal every fault, stop the nodes and clean up
    Down,
}

#[derive(Serialize, Deserialize, clap::Args)]
pub struct Shell {
    /// The node, which may be down
    pub node: String,
    /// A program and its arguments [default: bash, or else sh]
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    pub command: Vec<String>,
    /// If the streams that come with this are a new pseudoterminal, its `TERM`.
    #[arg(skip)]
    pub terminal: Option<String>,
}

#[derive(Serialize, Deserialize, clap::Args)]
pub struct Operation {
    /// The kind of operation, such as read, write, append or txn
    pub f: String,
    /// Its argument, as JSON or else as text
    #[arg(allow_negative_numbers = true)]
    pub value: Option<String>,
    /// Its key
    #[arg(long)]
    pub key: Option<String>,
    /// The node that the client is given [default: the first that has a client]
    #[arg(long)]
    pub node: Option<String>,
}

#[derive(Serialize, Deserialize, clap::Args)]
pub struct NewFault {
    /// Such as partition, kill or power
    pub fault: Option<String>,
    /// Such as leader [default: node, or else leader with --node, or else the fault's first]
    pub variant: Option<String>,
    /// The node to hit, in place of the leader or of one at random
    #[arg(long, requires = "fault")]
    pub node: Option<String>,
    /// The role of a target file in which to hit the leader, or a node at random
    #[arg(long, requires = "fault", conflicts_with = "node")]
    pub role: Option<String>,
    /// Heal it after this time, such as 5s
    #[arg(long = "for", value_name = "T", requires = "fault", value_parser = units::duration)]
    pub lasts: Option<Duration>,
    /// Seeds its own choices, as in a plan's step [default: random]
    #[arg(long, value_name = "N", requires = "fault")]
    pub pick: Option<u32>,
}

/// What the client is to print, and its exit code.
#[derive(Default, Serialize, Deserialize)]
pub struct Reply {
    pub lines: Vec<String>,
    pub code: i32,
}

impl From<Vec<String>> for Reply {
    fn from(lines: Vec<String>) -> Reply {
        Reply { lines, code: 0 }
    }
}

/// Sends a request with these descriptors, which are then closed here, and waits for the reply.
pub fn ask(mut stream: std::os::unix::net::UnixStream, request: &Request, descriptors: Vec<OwnedFd>) -> Result<Reply> {
    let exchange = || {
        let raw: Vec<RawFd> = descriptors.iter().map(AsRawFd::as_raw_fd).collect();
        let rights = Vec::from_iter((!raw.is_empty()).then_some(ControlMessage::ScmRights(&raw)));
        sendmsg::<()>(stream.as_raw_fd(), &[IoSlice::new(b" ")], &rights, MsgFlags::empty(), None)?;
        drop(descriptors);
        writeln!(stream, "{}", serde_json::to_string(request)?)?;
        let mut reply = String::new();
        stream.read_to_string(&mut reply)?;
        anyhow::Ok(serde_json::from_str::<Result<Reply, String>>(&reply)?)
    };
    exchange().ok().context("the cluster went down before it answered")?.map_err(anyhow::Error::msg)
}

pub async fn receive(stream: &mut UnixStream) -> Result<(Request, Vec<OwnedFd>)> {
    let descriptors = stream.async_io(Interest::READABLE, || receive_descriptors(stream.as_raw_fd())).await?;
    let mut line = String::new();
    BufReader::new(stream.take(REQUEST_BYTES)).read_line(&mut line).await?;
    Ok((serde_json::from_str(&line).context("the request is too long, or from another version")?, descriptors))
}

fn receive_descriptors(socket: RawFd) -> io::Result<Vec<OwnedFd>> {
    let (mut byte, mut space) = ([0], nix::cmsg_space!([RawFd; 3]));
    let mut data = [IoSliceMut::new(&mut byte)];
    let message = recvmsg::<()>(socket, &mut data, Some(&mut space), MsgFlags::empty())?;
    let Some(ControlMessageOwned::ScmRights(received)) = message.cmsgs()?.next() else { return Ok(Vec::new()) };
    // SAFETY: the kernel has just made these descriptors. Unlike them, their clones are closed on exec.
    received.into_iter().map(|raw| unsafe { OwnedFd::from_raw_fd(raw) }.try_clone()).collect()
}
