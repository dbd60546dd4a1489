//! The controller: numbered configurations that map shards to groups, and the directory of
//! addresses. Nothing here does I/O or reads a clock.

mod config;
mod directory;
mod rebalance;
mod state;

pub(crate) use config::Change;
pub use config::Config;
pub use directory::Member;
pub(crate) use directory::{Directory, Members};
pub(crate) use state::{ChangeResult, ControllerState, Registration, unknown_group};
