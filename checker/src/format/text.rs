//! Jepsen's text: `3 :invoke :cas [1 2]`, bare or behind a log prefix, among other log lines.

use super::edn_value::Cursor;
use super::event::{EVENT_BYTES, Extent, Problem, too_large, unfinished};
use crate::history::{Builder, Error, Event, EventType, RepeatedWarning, Result};

const LEFT_OUT: &str = "this looks like an operation, but was left out: an event is a process, a :type, an :f and a \
                        value, outside any brackets or quotes";

fn word(text: &str) -> (&str, &str) {
    let text = text.trim_start();
    text.split_once(char::is_whitespace).unwrap_or((text, ""))
}

fn is_type(word: &str) -> bool {
    word.trim_start_matches(':').parse::<EventType>().is_ok()
}

fn starts_with_event(text: &str, starts_line: bool) -> bool {
    let (process, rest) = word(text);
    let (kind, rest) = word(rest);
    let has_function = word(rest).0.starts_with(':');
    if process.parse::<i64>().is_ok() {
        // At the start of a line, what is nearly an event is taken for one, so that its mistake is reported.
        return (is_type(kind) && has_function) || (starts_line && kind.starts_with(':'));
    }
    let could_be_process = starts_line || process == ":nemesis" || matches!(kind, ":invoke" | ":ok");
    // In a map, `:type :ok :f :read` has the same shape.
    could_be_process && !process.ends_with(":type") && is_type(kind) && kind.starts_with(':') && has_function
}

/// Whether a bracket or a quote that opens in `prefix` closes in `rest`.
fn encloses(prefix: &str, rest: &str) -> bool {
    if !prefix.bytes().any(|byte| matches!(byte, b'(' | b'{' | b'[' | b'"')) {
        return false;
    }
    let surplus = |text: &str, one: char, other: char| text.matches(one).count() > text.matches(other).count();
    let in_brackets = [('(', ')'), ('{', '}'), ('[', ']')]
        .into_iter()
        .any(|(open, close)| surplus(prefix, open, close) && surplus(rest, close, open));
    let is_odd = |text: &str| text.matches('"').count() % 2 == 1;
    in_brackets || (is_odd(prefix) && is_odd(rest))
}

/// The part of a line from the process on, if it holds an event that is not quoted in some other message.
fn event_in(line: &str) -> Option<&str> {
    let mut rest = line;
    while !rest.is_empty() && !starts_with_event(rest, rest.len() == line.len()) {
        rest = word(rest).1;
    }
    let prefix = &line[..line.len() - rest.len()];
    let is_comment = prefix.trim_start().starts_with(';');
    (!rest.is_empty() && !is_comment && !encloses(prefix, rest)).then_some(rest)
}

pub(super) fn holds_event(line: &str) -> bool {
    !names_fields(line) && event_in(line).is_some()
}

/// Whether the line holds an event as a map, in JSON or EDN.
pub(super) fn names_fields(line: &str) -> bool {
    let has = |field: &str| line.contains(&format!(":{field} ")) || line.contains(&format!("\"{field}\""));
    has("process") && has("type")
}

fn words(line: &str) -> Vec<&str> {
    let words = line.split(|letter: char| letter.is_whitespace() || ",\"()[]{}|".contains(letter));
    words.filter(|word| !word.is_empty()).collect()
}

/// Whether a line that was not read as an event has a process, a type and a function in a row all the same, and does
/// not merely quote them.
fn is_misspelt_event(line: &str, builder: &Builder) -> bool {
    let is_event = |[process, kind, f]: &[&str; 3]| {
        let (prefix, rest) = line.split_at(process.as_ptr().addr() - line.as_ptr().addr());
        process.trim_end_matches(':').parse::<i64>().is_ok()
            && is_type(&kind.to_ascii_lowercase())
            && builder.knows_function(f.trim_start_matches(':'))
            && !encloses(prefix, rest)
    };
    !line.trim_start().starts_with(';') && words(line).array_windows().any(is_event)
}

/// Whether a line that was not read as an event may have been meant as one.
fn resembles_event(line: &str, builder: &Builder) -> bool {
    let words = words(line);
    let resembles = |[process, kind, f]: &[&str; 3]| {
        let is_numbered = process.trim_end_matches(':').ends_with(|last: char| last.is_ascii_digit());
        let is_function = builder.knows_function(f.trim_start_matches(':'));
        let has_type = is_type(&kind.to_ascii_lowercase());
        (is_function && has_type) || (is_numbered && kind.starts_with(':') && (is_function || has_type))
    };
    names_fields(line) || words.array_windows().any(resembles)
}

#[derive(Default)]
pub(super) struct Lines {
    misspelt: RepeatedWarning,
    /// Lines that only resemble events. They may well be messages about operations, such as Jepsen's results.
    unread: RepeatedWarning,
    has_text: bool,
}

impl Lines {
    /// Gives how much of the text it has used, and moves the builder's line past that.
    pub fn read(&mut self, text: &str, extent: Extent, builder: &mut Builder) -> Result<usize> {
        let used = if extent == Extent::Rest { text.len() } else { text.rfind('\n').map_or(0, |end| end + 1) };
        self.has_text |= !text.trim().is_empty();
        for content in text[..used].split_inclusive('\n') {
            self.read_line(content, builder)?;
            builder.line += 1;
        }
        if extent == Extent::Rest { self.finish(builder).map(|()| used) } else { Ok(used) }
    }

    fn read_line(&mut self, content: &str, builder: &mut Builder) -> Result<()> {
        let line = builder.line;
        match event_in(content) {
            Some(event) if event.len() > EVENT_BYTES => return Err(Error::at(line, too_large())),
            Some(event) => read_event(event, line, builder)?,
            None if is_misspelt_event(content, builder) => self.misspelt.add(line, || LEFT_OUT.into()),
            None if resembles_event(content, builder) => self.unread.add(line, || LEFT_OUT.into()),
            None => {}
        }
        Ok(())
    }

    fn finish(&self, builder: &mut Builder) -> Result<()> {
        let (misspelt, unread) = (self.misspelt.warning(), self.unread.warning());
        if builder.events == 0 && self.has_text {
            let no_history =
                Error::at(1, "this is not a history in JSON, EDN or Jepsen's text: no line holds an event");
            return Err(misspelt.or(unread).map_or(no_history, Error::Input));
        }
        misspelt.into_iter().for_each(|warning| builder.note_gap(warning));
        unread.into_iter().for_each(|warning| builder.warn(warning));
        Ok(())
    }
}

/// `event` runs to the end of its line.
fn read_event(event: &str, line: usize, builder: &mut Builder) -> Result<()> {
    let (process, rest) = word(event);
    let (kind, rest) = word(rest);
    let (f, rest) = word(rest);
    let is_client = process.parse::<i64>().is_ok();
    let mut cursor = Cursor::new(rest);
    let value = match cursor.value(0) {
        // Whatever follows a completion's value is the error column, which an invocation lacks.
        Ok(_) if kind.ends_with("invoke") && is_client && !cursor.rest.trim().is_empty() => {
            return Err(Error::at(line, "an invocation has one value; write a key and a value as [key value]"));
        }
        // Where the file is known to be cut, what looks like a whole value may be the start of one.
        Ok(_) if builder.gap.is_some() && !event.ends_with('\n') => return unfinished(event, builder),
        Ok(_) if matches!(rest.trim_start(), "n" | "ni") => return unfinished(event, builder),
        Ok(value) => value,
        Err(_) if !is_client => serde_json::Value::Null,
        Err(Problem::Unfinished) if !event.ends_with('\n') => return unfinished(event, builder),
        Err(Problem::Unfinished) => return Err(Error::at(line, "the value is missing or unfinished")),
        Err(Problem::Malformed(reason)) => return Err(Error::at(line, reason)),
    };
    if value.is_number() && !event.ends_with(char::is_whitespace) {
        builder.warn(format!("line {line}: the file ends in a number with no line end, and may be cut short"));
    }
    let [process, kind, f] = [process, kind, f].map(|word| word.trim_start_matches(':'));
    let (kind, f, error) = (Some(kind.into()), Some(f.into()), cursor.rest.trim().into());
    let mut event = Event { process: process.into(), kind, f, error, ..Event::default() };
    (event.rest.line, event.rest.has_set) = (line, cursor.has_read_set);
    event.set_value(value);
    builder.push(event)
}
