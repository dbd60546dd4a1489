//! Histories: operations, each with the interval in which it ran.
//!
//! An [`Operation`] is what users and checkers see. An `Entry` is the same operation packed, which is how millions are
//! read, held and spooled. Real time is nothing but the order of the events, so `call` and `ret` are positions.

mod abridge;
mod compact;
mod datum;
mod disagreement;
mod entry;
mod error;
mod operation;
mod packed;
mod pairing;
mod recorder;
mod time;
mod value;
mod whole;

pub(crate) use compact::Compact;
pub(crate) use datum::{Atom, Datum};
pub(crate) use disagreement::Disagreement;
pub(crate) use entry::{Entry, FUNCTIONS, Names, in_order};
pub use error::Error;
pub use operation::{Call, Operation, Outcome};
pub(crate) use operation::{NEVER, located};
pub(crate) use packed::{Items, Packed, pack};
pub use pairing::Order;
pub(crate) use pairing::{Builder, ClientEvent, Event, EventType, RepeatedWarning, TimeLog};
pub use recorder::{Pending, Recorder};
pub use serde_json::Value;
pub(crate) use time::Time;
pub(crate) use value::{brief, contains, fits, key_name, normalise_numbers};
pub use whole::{Annotation, History, Witness};
pub(crate) use whole::{READING, Trimmed};
