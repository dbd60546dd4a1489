//! One store process: a replica, the service in front of it, and its background tasks.

mod instruments;
mod migrator;
mod outgoing;
mod peers;
mod run;
mod service;
mod state;
#[cfg(test)]
mod tests;
mod throttle;
mod watches;

pub use instruments::UnderTest;
pub use run::{NodeArgs, run_node};
