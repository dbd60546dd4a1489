//! Sets, counters, queues, ids and banks, with the meanings that Jepsen gives them. `docs/collections.md` has the differences.

mod bank;
mod check;
mod counter;
mod elements;
mod findings;
mod ids;
mod ops;
mod queue;
mod set;
mod set_full;

pub(crate) use check::{Collection, check};
