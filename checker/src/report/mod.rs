//! What a check answers: the verdict, the anomalies with their evidence, and what was measured.

mod anomaly;
mod edge;
mod readings;
mod sighting;
mod summary;
mod verdict;

pub use anomaly::Anomaly;
pub(crate) use anomaly::{MOST_OPS, initial_value_advice};
pub use edge::{Edge, Relation};
pub(crate) use readings::{allow_for_gap, allowing_for_ties, in_every_reading, lines_suffice};
pub use sighting::{Seen, Sighting};
pub use summary::{Chart, Curve, Summary};
pub(crate) use verdict::MOST_OF_A_KIND;
pub use verdict::{Counts, KeyReport, Method, Report, Verdict};
