//! What the operations of a history are supposed to do.

mod builtin;
mod check;
mod custom;
mod keys;
mod kv;
mod multi_register;
mod mutex;
mod pairs;
mod piecemeal;
mod register;
mod small_register;
mod unknown_values;

use crate::options::{NilReads, Options};
pub use builtin::Builtin;
pub(crate) use builtin::Family;
pub use check::check;
pub(crate) use check::{READ_AS_PAIRS, check_compact};
pub use custom::{Model, check_model};
pub(crate) use piecemeal::Piecemeal;
pub(crate) use small_register::Proof;
