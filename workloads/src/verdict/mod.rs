//! Decides a run's verdict from its events and its checker's report, and a batch's from its runs.
//! Nothing here does any I/O.

mod batch;
mod judge;
mod overload;
mod service;
mod tally;
#[cfg(test)]
mod tests;

pub use batch::of_batch;
pub use judge::{Expected, judge};
pub use overload::is_overloaded;
pub use tally::{Tally, finding};
