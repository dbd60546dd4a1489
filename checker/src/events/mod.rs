//! The lines of the `history.jsonl` that Shardquake's own runs write, as types.
//!
//! A [`History`](crate::History) reads the same file as it reads any of Jepsen's, and keeps only what a checker needs.

mod doubt;
mod event;
mod note;
mod request;
mod sites;
mod traffic;

pub use doubt::{Doubt, DoubtKind};
pub use event::{Event, EventKind};
pub use note::{Ending, FaultEvent, FaultPhase, LogExcerpt, MachineLoad, Note, Notice, Observation};
pub use request::{ClientError, Outcome, Request, Source};
pub use sites::{SiteCount, masked};
pub use traffic::{MessageCounts, Quantiles, Traffic};
