//! Histories: operations, each with the interval in which it ran.
//!
//! An [`Operation`] is what users and checkers see. An `Entry` is the same operation packed, which is how millions are
//! read, held and spooled. Real time is nothing but the order of the events, so `call` and `ret` are positions.

mod abridge;
mod datum;
mod disagreement;
mod entry;
mod error;
mod log_fields;
mod operation;
mod packed;
mod pairing;
mod recorder;
mod shared;
mod time;
mod value;
mod whole;

pub(crate) use datum::{Atom, Datum};
pub(crate) use disagreement::Disagreement;
pub(crate) use entry::{Compact, Entry, FUNCTIONS, Interner, Names, Rare, in_order};
pub use error::Error;
pub(crate) use error::{RepeatedWarning, Result};
pub(crate) use log_fields::LogFields;
pub use operation::{Call, Operation, Outcome};
pub(crate) use operation::{NEVER, located};
pub(crate) use packed::{Items, Packed, pack};
pub use pairing::Order;
pub(crate) use pairing::{Builder, ClientEvent, Event, EventType};
pub use recorder::{Pending, Recorder};
pub use serde_json::Value;
pub(crate) use shared::Buffer;
pub(crate) use time::{Time, TimeLog};
pub use value::as_text;
pub(crate) use value::{as_text as key_name, brief, contains, fits, items, normalise_numbers};
pub use whole::{Annotation, History, Witness};
pub(crate) use whole::{READING, Trimmed};

/// Tables that keep the order of insertion, with a quicker hash than the standard one.
pub(crate) type IndexMap<K, V> = indexmap::IndexMap<K, V, foldhash::fast::RandomState>;
pub(crate) type IndexSet<T> = indexmap::IndexSet<T, foldhash::fast::RandomState>;
