//! Reads histories in JSON, EDN and Jepsen's text.

mod edn;
mod edn_value;
mod event;
mod json;
mod reader;
mod recognise;
mod text;

pub use reader::Reader;
pub use recognise::Format;
