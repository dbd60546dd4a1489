//! The run folder, its result types, and the HTML, histograms and JUnit XML made from a finished run.
//!
//! ```no_run
//! # fn main() -> anyhow::Result<()> {
//! let folder = reports::RunFolder::open("runs/latest".as_ref())?;
//! println!("{}", folder.results()?.verdict);
//! # Ok(()) }
//! ```

#![warn(missing_docs)]

mod batch;
mod bench;
mod folder;
mod html;
mod latency;
mod recording;
mod results;

pub use batch::{Batch, Entry};
pub use bench::{Bench, Interval, Measurement};
pub use folder::{RunFolder, RunInfo, Settings};
pub use html::{check_page, run_page};
pub use recording::Recording;
pub use results::{Coverage, Results};
