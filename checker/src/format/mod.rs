//! Reads histories in JSON, EDN and Jepsen's text, and writes them as JSON.

mod decoder;
mod edn;
mod edn_value;
mod event;
mod json;
mod maps;
mod plain;
mod plain_lists;
mod reader;
mod recognise;
mod scanner;
mod text;
mod write;

pub(crate) use decoder::{Decoder, PIECE_BYTES};
pub use reader::{Reader, history_file, open_history};
pub use recognise::Format;
