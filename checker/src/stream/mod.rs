//! Checks a history while it is read, in memory that does not grow with it. `docs/method.md` has the argument.
//!
//! A *look* is one check of what has been read so far, and `driver` decides when to take one.
//! `by_key` hands each key its new operations, `key_state` decides what to do
//! with them, and `window` proves them valid and forgets them. All go to the `spool` as well, from which
//! `recall` fetches them when a window fails. Transactions, collections and logs cannot be judged by key, and
//! stay in memory in packed form.

mod block;
mod by_key;
mod context;
mod driver;
mod input;
mod judged;
mod key_state;
mod recall;
mod spool;
mod verdict;
mod window;

pub use driver::Stream;
pub use judged::Judged;
