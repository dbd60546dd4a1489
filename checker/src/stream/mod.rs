//! Checks a history while it is read, in memory that does not grow with it. `docs/method.md` has the argument.
//!
//! `reading` drives the rest. `ledger` hands each key its new operations, `key_log` decides what to do
//! with them, and `window` proves them valid and forgets them. All go to the `spool` as well, from which
//! `recall` fetches them when a window fails.

mod block;
mod context;
mod held;
mod input;
mod judged;
mod key_log;
mod ledger;
mod overview;
mod reading;
mod recall;
mod spool;
mod verdict;
mod window;

pub use judged::Judged;
pub use reading::Stream;
