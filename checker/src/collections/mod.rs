//! Sets, counters, queues, ids and banks, with the meanings that Jepsen gives them. `docs/differences.md` has the
//! differences.

mod bank;
mod check;
mod counter;
mod elements;
mod finals;
mod findings;
mod ids;
mod ledger;
mod ops;
mod queue;
mod set;
mod sums;
mod transfers;

pub(crate) use check::check;
