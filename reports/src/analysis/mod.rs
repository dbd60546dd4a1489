//! What can be worked out from a history: latencies, outages, and what surrounds an anomaly.
//!
//! Events are gathered in a `Recording`, and a `Timeline` places operations among them. An `Incident` is what
//! one anomaly involves, and its `story` and its `Clues` are drawn from that. A batch's stories give its `causes`.

pub mod causes;
pub mod clients;
pub mod clues;
pub mod context;
pub mod failures;
pub mod fault;
pub mod incident;
pub mod jepsen_faults;
pub mod latency;
pub mod outages;
pub mod passing;
pub mod ranking;
pub mod ratio;
pub mod recording;
pub mod secrets;
pub mod series;
pub mod story;
pub mod template;
pub mod timeline;
pub mod timings;
pub mod topology;
pub mod words;
