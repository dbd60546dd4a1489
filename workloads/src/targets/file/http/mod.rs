//! The client that `[client.http]` describes. It runs as a process of its own, like any other, so that it can be
//! placed on the test's network.

pub mod check;
pub mod client;
pub mod language;
mod resolver;
pub mod spec;
