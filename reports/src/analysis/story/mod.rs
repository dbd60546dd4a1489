//! What led to an anomaly, as a value that both the page and `story.md` show.
//!
//! `events` has the faults and what the monitor saw. `value` follows a write through the reads of its key, `missing`
//! and `trail` follow lost elements, and `bank` finds a transfer that was read in part. `highlights` words what
//! stands out, with the `changes` in between. `terms` and `logs` pick lines of the logs, and `exchange` picks
//! messages. `gather` joins them all.
//!
//! Each sentence states something that was recorded. None is a verdict, or knows which bug is being looked for.

mod bank;
mod changes;
pub mod elements;
mod events;
mod exchange;
mod gather;
pub mod highlights;
pub mod logs;
pub mod missing;
mod terms;
mod trail;
mod value;

pub use gather::{Stories, Story, Told, stories};
pub use trail::is_client;
