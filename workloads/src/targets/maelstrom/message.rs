//! A line of a node's standard output.

use serde::Deserialize;
use serde_json::value::RawValue;
use std::borrow::Cow;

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
                serde_json::error::Category::Syntax => "; if threads print, let each write a whole line at once",
                _ => "",
            };
            format!("which is not a message ({error}). {EXPECTED}{advice}")
        })
    }
}
