//! The built-in data types, in the compact form that the graph check and the searches work on.

pub(crate) mod kv;
pub(crate) mod register;
