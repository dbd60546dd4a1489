//! A line of a node's standard output.

use serde::Deserialize;
use serde_json::value::RawValue;
use std::borrow::Cow;

const QUOTED_BYTES: usize = 300;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Line<'a> {
    #[serde(borrow)]
    pub src: Cow<'a, str>,
    #[serde(borrow)]
    pub dest: Cow<'a, str>,
    #[serde(borrow)]
    pub body: &'a RawValue,
    /// A node that passes a message on may leave it in.
    #[serde(default, rename = "id")]
    _id: Option<serde::de::IgnoredAny>,
}

impl Line<'_> {
    /// The error says what was expected.
    pub fn parse(bytes: &[u8]) -> Result<Line<'_>, String> {
        const EXPECTED: &str = r#"Each line of standard output must be one JSON object such as {"src": "n1", "dest": "c1", "body": {...}}"#;
        if !bytes.starts_with(b"{") {
            return Err(format!("which is not a message. {EXPECTED}; print anything else to standard error"));
        }
        serde_json::from_slice(bytes).map_err(|error| {
            let advice = match error.classify() {
                serde_json::error::Category::Eof => ", with no line break inside it",
                serde_json::error::Category::Syntax => {
                    ". Print anything else to standard error, and let each thread write a whole line at once"
                }
                _ => "",
            };
            format!("which is not a message ({error}). {EXPECTED}{advice}")
        })
    }
}

/// The start of what a node printed. Its quotes stay as they are, so that its author knows it again.
pub(super) fn quoted(bytes: &[u8]) -> String {
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(QUOTED_BYTES)]);
    format!("`{start}{}`", if bytes.len() > QUOTED_BYTES { "…" } else { "" })
}
