//! Builds a history from the events of a file, by pairing each completion with its invocation.

mod arguments;
mod builder;
mod event;
mod reorder;
mod unnamed;

pub(crate) use builder::Builder;
pub(crate) use event::{ClientEvent, Event, EventType};
pub use reorder::Order;
