//! Tells the formats apart, and finds where the events begin below any comment or title.

use super::text;
use crate::history::{Builder, Error, Result};

/// How a history is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "lowercase", parse_err_ty = String, parse_err_fn = unknown_format)]
#[non_exhaustive]
pub enum Format {
    /// One object a line, or one array.
    #[strum(serialize = "json", serialize = "jsonl")]
    Json,
    /// Maps in a vector, a list or a bare stream.
    Edn,
    /// Lines such as `3 :invoke :cas [1 2]`, perhaps among other log lines.
    Text,
}

fn unknown_format(_: &str) -> String {
    "the formats are json, edn and text".into()
}

struct Line<'a> {
    number: usize,
    offset: usize,
    content: &'a str,
}

fn lines(text: &str) -> impl Iterator<Item = Line<'_>> {
    text.split_inclusive('\n').zip(1..).scan(0, |end, (content, number)| {
        let offset = std::mem::replace(end, *end + content.len());
        Some(Line { number, offset, content })
    })
}

/// What follows a tag such as `#jepsen.history.Op`, or a `#_`.
fn after_tag(text: &str) -> &str {
    let Some(tag) = text.strip_prefix('#') else { return text };
    tag.trim_start_matches(|letter: char| letter.is_alphanumeric() || "._/-#".contains(letter)).trim_start()
}

/// The format of the maps that `text` starts with, if it does start with maps or a list of them.
fn structured(text: &str) -> Option<Format> {
    let text = text.trim_start();
    let inside = after_tag(text.strip_prefix(['[', '(']).unwrap_or(text).trim_start());
    let is_list = text.starts_with(['[', '(']);
    match inside.strip_prefix('{').map(str::trim_start) {
        Some(fields) if fields.is_empty() || fields.starts_with('"') => Some(Format::Json),
        Some(_) => Some(Format::Edn),
        None if text.starts_with("#_") => Some(Format::Edn),
        None if is_list && (inside.is_empty() || inside.starts_with([';', ']', ')'])) => Some(Format::Edn),
        None => None,
    }
}

fn is_blank_or_comment(line: &str) -> bool {
    let line = line.trim_start();
    line.is_empty() || line.starts_with(';') || line.starts_with("//") || (line.starts_with('#') && !is_tagged(line))
}

fn is_tagged(line: &str) -> bool {
    !line.starts_with("# ") && structured(line).is_some()
}

/// Whether [`recognise`] says of this start what it would of any text that begins with it.
pub(super) fn is_recognisable(start: &str, given: Option<Format>) -> bool {
    let mut lines = lines(start).filter(|line| !is_blank_or_comment(line.content)).peekable();
    let last_colon = start.rfind(':');
    let begins_maps = |line: &Line| Some(line.offset) <= last_colon && structured(&start[line.offset..]).is_some();
    match given {
        Some(Format::Text) => true,
        Some(_) => lines.any(|line| begins_maps(&line)),
        // Below a title, maps may yet turn out to be quoted in a log.
        None => lines.peek().is_some_and(begins_maps) || lines.any(|line| text::holds_event(line.content)),
    }
}

/// The format, and the offset at which its events begin.
pub(super) fn recognise(text: &str, given: Option<Format>, builder: &mut Builder) -> Result<(Format, usize)> {
    let as_text = (Format::Text, 0);
    if given == Some(Format::Text) {
        return Ok(as_text);
    }
    let start_at = |line: &Line, format| (given.unwrap_or(format), line.offset);
    let Some(first) = lines(text).find(|line| !is_blank_or_comment(line.content)) else {
        return Ok((Format::Edn, text.len()));
    };
    if let Some(format) = structured(&text[first.offset..]) {
        return Ok(start_at(&first, format));
    }
    if given.is_none() && lines(text).any(|line| text::holds_event(line.content)) {
        return Ok(as_text);
    }
    for line in lines(text).filter(|line| !is_blank_or_comment(line.content)) {
        if let Some(format) = structured(&text[line.offset..]) {
            builder.warn(format!("line {}: the events start here, and the text above was skipped", line.number));
            return Ok(start_at(&line, format));
        }
        if text::names_fields(line.content) {
            return Err(Error::at(line.number, "this looks like an event, but an event must start its line with {"));
        }
    }
    Ok(if given.is_some() { start_at(&first, Format::Json) } else { as_text })
}
