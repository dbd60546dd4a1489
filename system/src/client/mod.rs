//! The client library.

mod admin;
mod instruments;
mod pins;
mod session;
mod watch;

pub use session::Client;
pub use watch::{Watch, WatchError};
