//! What can be worked out from a history: latencies, outages, and what surrounds an anomaly.

pub mod clients;
pub mod failures;
pub mod incident;
pub mod jepsen_faults;
pub mod latency;
pub mod outages;
pub mod recording;
pub mod story;
pub mod timings;
pub mod topology;
