//! The run folder, its result types, and the HTML, histograms and JUnit XML made from a finished run.
//!
//! ```no_run
//! # fn main() -> anyhow::Result<()> {
//! let folder = reports::RunFolder::open("runs/latest".as_ref())?;
//! println!("{}", folder.results()?.verdict);
//! # Ok(()) }
//! ```

#![warn(missing_docs)]

mod analysis;
mod doubt;
pub mod events;
mod folder;
mod html;
mod text;
mod traffic;

pub use doubt::{Doubt, DoubtKind};
pub use traffic::{MessageCounts, Quantiles, Traffic};

pub use analysis::failures::Failure;
pub use analysis::incident::Clues;
pub use analysis::recording::Recording;
pub use folder::batch::{Batch, Entry};
pub use folder::bench::Bench;
pub use folder::comparison::{Change, Figure};
pub use folder::info::{RunInfo, Scope, Settings};
pub use folder::measurement::{Interval, Measurement, Round, median};
pub use folder::messages::Message;
pub use folder::results::{Coverage, Evidence, Results, plainest_first};
pub use folder::run::RunFolder;
pub use html::{check_page, run_page};
