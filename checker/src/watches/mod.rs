//! Watches, which deliver the updates of a key or a prefix in the order of their revisions. `docs/watches.md` has the
//! operations and the anomalies.

mod check;
mod findings;
mod ops;
mod revisions;
mod streams;

pub(crate) use check::check;
pub use ops::WatchResponse;
