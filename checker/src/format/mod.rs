//! Reads histories in JSON, EDN and Jepsen's text, and writes them as JSON.

mod decoder;
mod edn;
mod edn_value;
mod event;
mod files;
mod json;
mod maps;
mod plain;
mod plain_list;
mod reader;
mod recognise;
mod scanner;
mod text;
mod write;

pub(crate) use decoder::{Decoder, PIECE_BYTES};
pub use files::{history_file, open_history};
pub use reader::Reader;
pub use recognise::Format;
