//! Sets, counters, queues, ids and banks, with the meanings that Jepsen gives them. `docs/differences.md` has the
//! differences. Locks with fencing tokens are judged here too, since they also need no search.

mod bank;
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
