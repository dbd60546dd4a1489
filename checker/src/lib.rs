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

mod checker;
mod collections;
mod confirm;
mod consistency;
mod convergence;
mod datatype;
mod decision;
mod diagnosis;
mod edge;
mod error;
pub mod events;
mod exercise;
mod finding;
mod format;
mod graph;
mod history;
mod judge;
mod limits;
mod logs;
mod maelstrom;
mod memory;
mod model;
mod options;
mod reading_doubts;
mod replay;
mod report;
mod search;
mod stream;
mod summary;
mod transactions;

pub use checker::{Checker, short_witness};
pub use consistency::Consistency;
pub use convergence::Convergence;
pub use edge::{Edge, Relation};
pub use error::Error;
pub use format::{Format, Reader, history_file, open_history};
pub use history::{Annotation, Call, History, Operation, Order, Outcome, Pending, Recorder, Witness};
pub use limits::{Limits, Progress};
pub use logs::Polled;
pub use maelstrom::{AtLevels, Level, MaelstromTest};
pub use memory::MemoryUse;
pub use model::{Builtin, Model, check, check_model};
pub use options::{NilReads, Options};
pub use report::{Anomaly, Counts, KeyReport, Method, Report, Verdict};
pub use serde_json::Value;
pub use stream::{Judged, Stream};
pub use summary::{Chart, Curve, Summary};
