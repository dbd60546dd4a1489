//! Decides whether a history of concurrent operations is linearizable, or keeps a level of transactional
//! isolation, and explains it if not.
//!
//! Check a file in one of Jepsen's formats against a built-in model:
//!
//! ```
//! use checker::{Builtin, History, Options, Verdict};
//!
//! let history = History::parse(b"
//!     0 :invoke :write 1
//!     0 :ok     :write 1
//!     1 :invoke :read  nil
//!     1 :ok     :read  nil", None)?;
//! let report = checker::check(&history, Builtin::Register, &Options::default())?;
//! assert_eq!(report.verdict, Verdict::Invalid);
//! assert_eq!(report.anomalies[0].kind, "stale-read");
//! # Ok::<(), checker::Error>(())
//! ```
//!
//! Or record your own system in a test, and judge it by your own [`Model`]:
//!
//! ```
//! use checker::{Limits, Model, Recorder, Verdict};
//! use std::sync::atomic::{AtomicU64, Ordering};
//!
//! struct Counter;
//! impl Model for Counter {
//!     type State = u64;
//!     type Input = u64; // the amount to add
//!     type Output = u64; // the total before
//!     fn initial(&self) -> u64 { 0 }
//!     fn step(&self, total: &u64, amount: &u64, before: Option<&u64>) -> impl IntoIterator<Item = u64> {
//!         before.is_none_or(|before| before == total).then(|| total + amount)
//!     }
//! }
//!
//! let (counter, recorder) = (AtomicU64::new(0), Recorder::new());
//! std::thread::scope(|threads| for process in 0..4 {
//!     let (counter, recorder) = (&counter, &recorder);
//!     threads.spawn(move || recorder.invoke(process, 5).ok(counter.fetch_add(5, Ordering::SeqCst)));
//! });
//! let report = checker::check_model(&recorder.finish(), &Counter, &Limits::default())?;
//! assert_eq!(report.verdict, Verdict::Valid, "{report}");
//! # Ok::<(), checker::Error>(())
//! ```

#![warn(missing_docs)]

// Each module imports only from those above it.
mod history;

pub mod events;

mod format;

mod options;

mod report;

mod spool;

mod linearizability;

mod sequential;

mod transactions;

mod collections;

mod logs;

mod watches;

mod checkers;

mod stream;

pub use checkers::{AtLevels, Checker, Convergence, MaelstromTest, check, short_witness};
pub use format::{Format, Reader, history_file, open_history};
pub use history::as_text;
pub use history::{Annotation, Call, Error, History, Operation, Order, Outcome, Pending, Recorder, Value, Witness};
pub use linearizability::{Model, check_model};
pub use logs::Polled;
pub use options::{Builtin, Consistency, Levels, Limits, MemoryUse, NilReads, Options, Progress};
pub use report::{
    Anomaly, Chart, Counts, Curve, Edge, KeyReport, Method, Relation, Report, Seen, Sighting, Summary, Verdict,
};
pub use stream::{Judged, Stream};
pub use watches::WatchResponse;
