//! What the operations of a history are supposed to do.

pub(super) mod accesses;
pub(super) mod check;
pub(super) mod coverage;
pub(super) mod custom;
pub(super) mod incremental;
mod keys;
mod kv;
mod micro_ops;
mod multi_register;
mod mutex;
mod pairs;
mod refusals;
mod register;
mod registers;
mod small_register;
mod unknown_values;
