//! Sequential consistency and the session guarantees, for registers and strings. `docs/weaker-levels.md` defines them.
//!
//! Neither can be judged key by key. `steps` puts all keys' operations together, and `sources` says which writes each
//! read can have seen. Given one choice of those, `order` looks for a sequential order, and `sessions` judges the
//! guarantees. Where values repeat, `choices` tries the other choices, and `search` tries the orders themselves.

mod check;
mod choices;
mod order;
mod search;
mod sessions;
mod sources;
mod steps;
mod views;
mod violation;

pub(crate) use check::check;
