//! What goes over the wire and into the log. MessagePack encodes fields by position and variants by name,
//! so changing either needs a new protocol version, and for a stored type a new data format. A new variant or
//! trailing field keeps the protocol's version if nothing depends on an older node reading it.

mod commands;
pub(crate) mod raft;
mod requests;
mod status;

pub(crate) use commands::{Applied, Command};
pub(crate) use requests::{Answer, LONG_POLL, Location, MemberChange, Refusal, Reply, Request};
pub use status::{NodeStatus, Progress, Role, ShardStatus};
