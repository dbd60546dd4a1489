//! What the operations of a history are supposed to do.

pub(super) mod check;
pub(super) mod custom;
pub(super) mod incremental;
mod keys;
mod kv;
mod multi_register;
mod mutex;
mod pairs;
mod refusals;
mod register;
pub(super) mod small_register;
mod unknown_values;
