//! The description of a test: what was asked for, and the same with its parts found and its defaults filled in.

pub mod aim;
mod options;
mod prepared;
mod suite;

pub use options::{CommonOptions, SavedPlan, TestOptions};
pub use prepared::{Prepared, check_consistency, check_exclusive};
pub use suite::Suite;
