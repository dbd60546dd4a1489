//! The client library.

mod admin;
mod error;
mod instruments;
mod session;

pub use error::Error;
pub use instruments::Pinned;
pub use session::{Client, SentWrite};
