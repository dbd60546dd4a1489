//! What only tests use: planted bugs, small limits, failpoints, power cuts, and a trace of what a node did.
//! All of it is off unless the harness's own binary starts the node. `shardkv` cannot switch it on.
//!
//! The rest of the crate imports this module, so what needs the private types of another module is in
//! that module's own `instruments`. Unlike the client, all this may change with any release.

#![allow(missing_docs, reason = "most items are lists of names, which the manual explains")]

mod bug;
pub(crate) mod buggify;
pub(crate) mod failpoints;
mod journal;
pub(crate) mod knobs;
pub(crate) mod marks;
mod points;
mod power_cut;
pub(crate) mod promises;
mod rare_paths;
pub(crate) mod shadow;
pub(crate) mod syncs;
pub(crate) mod trace;

pub use bug::Bug;
pub use failpoints::{Failpoint, arm};
pub use journal::{Journal, JournalEntry};
pub use knobs::Knob;
pub use points::Point;
pub(crate) use power_cut::SECTOR_BYTES;
pub use power_cut::{PowerLoss, cut_power};
pub use rare_paths::Mark;
pub use trace::{Ballot, EntryId, MoveStep, Origin, Promises, TraceEvent, trace_path};
