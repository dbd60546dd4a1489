//! Histories: operations, each with the interval in which it ran.

mod abridge;
mod arguments;
mod builder;
mod call;
mod compact;
mod datum;
mod entry;
mod event;
mod operation;
mod packed;
mod recorder;
mod tally;
mod times;
mod unnamed;
mod whole;
mod write;

pub(crate) use arguments::{contains, fits};
pub(crate) use builder::Builder;
pub use call::Call;
pub(crate) use call::{brief, key_name};
pub(crate) use compact::Compact;
pub(crate) use datum::{Atom, Datum};
pub(crate) use entry::{End, Entry, FUNCTIONS, Names, in_order};
pub(crate) use event::{ClientEvent, Event, EventType, normalise_numbers};
pub(crate) use operation::{NEVER, Timed};
pub use operation::{Operation, Outcome};
pub(crate) use packed::{Items, Packed, pack};
pub use recorder::{Pending, Recorder};
pub(crate) use tally::Tally;
pub use times::Order;
pub(crate) use times::Time;
pub use whole::{Annotation, History, Witness};
pub(crate) use whole::{READING, Trimmed};
