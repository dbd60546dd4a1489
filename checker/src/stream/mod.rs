//! Checks a history while it is read, in memory that does not grow with it. `docs/method.md` has the argument.
//!
//! A *look* is one check of what has been read so far, and `driver` decides when to take one. `by_key` hands each key
//! its new operations, `key_state` decides what to do with them, and `window` proves them valid and forgets them. All
//! go to the spool as well, from which `recall` fetches them when a window fails. Collections, logs and transactions
//! cannot be judged by key, so `in_order` spools them for their checkers to take in passes.

mod by_key;
mod context;
mod driver;
mod in_order;
mod input;
mod judged;
mod key_state;
mod recall;
mod spooled;
mod verdict;
mod window;

pub use driver::Stream;
pub use judged::Judged;
