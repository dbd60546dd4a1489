//! The run folder, its result types, and the HTML, histograms and JUnit XML made from a finished run.
//!
//! Nothing here decides a verdict: this crate stores and shows what has been decided. Imports go one way, from
//! `html` through `text` and `analysis` to `folder`.
//!
//! ```no_run
//! # fn main() -> anyhow::Result<()> {
//! let folder = reports::RunFolder::open("runs/latest".as_ref())?;
//! println!("{}", folder.results()?.verdict);
//! # Ok(()) }
//! ```

#![warn(missing_docs)]

mod folder;

mod analysis;

mod text;

mod html;

pub use analysis::causes::Cause;
pub use analysis::clues::Clues;
pub use analysis::failures::Failure;
pub use analysis::passing::Passing;
pub use analysis::ranking::{Evidence, plainest_first};
pub use analysis::recording::Recording;
pub use analysis::timeline::Timeline;
pub use folder::batch::{Batch, Entry};
pub use folder::bench::{Bench, Change};
pub use folder::files::{parse_json, read_json, write_file};
pub use folder::info::{RunInfo, Scope, Settings};
pub use folder::measurement::{Interval, Measurement, Round, median};
pub use folder::messages::Message;
pub use folder::results::{Coverage, Results};
pub use folder::run::RunFolder;
pub use folder::samples::{Percentiles, Samples, Times};
pub use folder::setup::{NodeSetup, RoleSetup, Setup};
pub use html::{bench_page, check_page, index_page, write_run_pages};
pub use text::story::story_in_brief;
