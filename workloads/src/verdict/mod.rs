//! Decides a run's verdict from its events and its checker's report. Nothing here does any I/O.

mod judge;
mod service;
mod tally;
#[cfg(test)]
mod tests;

pub use judge::{Premises, judge};
pub use tally::Tally;
