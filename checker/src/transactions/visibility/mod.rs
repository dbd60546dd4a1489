//! Decides the levels between read committed and serializable that say which writes a read may not miss.
//!
//! Each such level is a `rule`: given an order of the transactions, it says which of them are visible to a read. The
//! history keeps the level if, in some order that keeps the `ww` and `wr` edges, no read misses a visible write.
//! `steps` has each transaction's reads and writes, and `order` holds one order of them all. `view` finds a missed write
//! in that order, `search` changes the order until none is left or no other can help, and `explain` gives the words.

mod explain;
mod order;
mod rule;
mod search;
mod steps;
mod view;

pub(super) use explain::explain;
pub(super) use rule::Rule;
pub(super) use search::search;
pub(super) use steps::Steps;
