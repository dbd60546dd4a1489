//! The lines of `history.jsonl`, as types.

mod event;
mod line;
mod note;
mod operation;

pub use event::{Event, EventKind};
pub use note::{Ending, FaultEvent, FaultPhase, Machine, Note, Notice, Observation};
pub use operation::{Mishap, Outcome, Request, Source};
