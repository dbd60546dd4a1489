//! Builds a history from the events of a file, by pairing each completion with its invocation.

mod arguments;
mod builder;
mod event;
mod reorder;
mod time_log;
mod unnamed;
mod warning;

pub(crate) use builder::Builder;
pub(crate) use event::{ClientEvent, Event, EventType};
pub use reorder::Order;
pub(crate) use time_log::TimeLog;
pub(crate) use warning::RepeatedWarning;
