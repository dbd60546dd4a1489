//! The description of a test: what was asked for, and the same with its parts found and its defaults filled in.

mod flags;
mod options;
mod prepared;
mod suite;

pub use flags::{TestFlags, Variables};
pub use options::{SavedPlan, Shape, TestOptions};
pub use prepared::{Prepared, check_consistency};
pub use suite::Suite;
