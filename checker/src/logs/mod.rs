//! Append-only logs that clients send to, poll, and commit their places in, as in Maelstrom's `kafka` workload.

mod ops;
mod rules;

pub use ops::Polled;
pub(crate) use rules::check;
