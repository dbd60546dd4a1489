//! The client library.

mod admin;
mod instruments;
mod pins;
mod session;

pub use session::Client;
