//! Sets, counters, queues, ids and banks, with the meanings that Jepsen gives them. `docs/differences.md` has the
//! differences. Locks with fencing tokens are judged here too, since they also need no search.
//!
//! A key's `ops` may be too many for memory. Counters and banks take them in passes, and sets, queues and ids take
//! them a class of elements at a time.

mod balances;
mod bank;
mod bounds;
mod chart;
mod check;
mod counter;
mod elements;
mod finals;
mod findings;
mod holds;
mod ids;
mod ledger;
mod lock;
mod ops;
mod queue;
mod set;
mod sums;
mod transfers;

pub(crate) use check::check;
