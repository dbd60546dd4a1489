//! What the operations of a history are supposed to do.

mod builtin;
mod check;
mod custom;
mod keys;
mod kv;
mod multi_register;
mod mutex;
mod options;
mod pairs;
mod piecemeal;
mod register;
mod small_register;
mod unknown_values;

pub use builtin::Builtin;
pub(crate) use check::READ_AS_PAIRS;
pub use check::check;
pub use custom::{Model, check_model};
pub use options::{NilReads, Options};
pub(crate) use piecemeal::Piecemeal;
pub(crate) use small_register::Proof;
