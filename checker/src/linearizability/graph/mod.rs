//! The check for keys on which each value is written at most once. `docs/method.md` has the argument.
//!
//! `register` and `kv` link each write to the version that it extends, `chains` orders the chains
//! that the links form, and `explain` puts a contradiction into words.

#![allow(clippy::result_large_err, reason = "a key ends at its first violation, so there is one at most")]

mod chains;
mod emptied;
mod explain;
pub(crate) mod kv;
mod links;
pub(crate) mod register;
