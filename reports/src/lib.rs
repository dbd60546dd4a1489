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
mod batch_files;
mod bench;
mod bench_files;
mod cause;
mod clients;
mod comparison;
mod doubt;
pub mod events;
mod failures;
mod first_release;
mod folder;
mod html;
mod jepsen_faults;
mod latency;
mod measurement;
mod messages;
mod outages;
mod recording;
mod results;
mod run_info;
mod story;
mod timings;
mod topology;
mod traffic;

pub use doubt::{Doubt, DoubtKind};
pub use folder::RunFolder;
pub use html::check_page;
pub use results::{Coverage, Results};
pub use run_info::{RunInfo, Scope, Settings};
pub use traffic::{MessageCounts, Quantiles, Traffic};

// These serve the `shardquake` command alone, and are not a public API.
#[doc(hidden)]
pub use {
    batch::{Batch, Entry},
    bench::Bench,
    cause::Clues,
    comparison::{Change, Figure},
    failures::Failure,
    html::run_page,
    measurement::{Interval, Measurement, Round, median},
    messages::Message,
    recording::Recording,
    results::{Evidence, plainest_first},
};
