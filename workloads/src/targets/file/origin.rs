//! Says where in a target file, or in one of its bases, a key was written.

use anyhow::{Result, anyhow};
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use toml::Spanned;
use toml::de::{DeTable, DeValue, ValueDeserializer};

pub const MOST_BYTES: usize = 1 << 20;
/// The files of a target share one range of positions, in which each has this many. A value's span thus still says
/// which file it is from when the files have been merged.
pub const POSITIONS_PER_FILE: usize = 2 * MOST_BYTES;

/// A TOML value with its position.
pub type Item<'a> = Spanned<DeValue<'a>>;

/// A preset or a file.
pub struct Source {
    pub name: String,
    pub text: String,
    /// `None` for a preset.
    pub folder: Option<PathBuf>,
}

/// Where each part of a table is from, when that was put together from the files.
#[derive(Clone, Default)]
pub struct Origin {
    sources: Arc<[Source]>,
    spans: Spans,
}

#[derive(Clone, Default)]
struct Spans {
    whole: Range<usize>,
    /// By key, or by index.
    parts: BTreeMap<String, Spans>,
}

/// It is shown as "line 7 of my.toml, in role.db.ready", which suits the context of an error.
#[derive(Clone)]
pub struct Place {
    sources: Arc<[Source]>,
    span: Range<usize>,
}

impl Origin {
    /// Reads a value, and keeps where its parts are from.
    pub fn parse<T: DeserializeOwned>(sources: &Arc<[Source]>, item: Item) -> Result<(T, Origin)> {
        let spans = Spans::of(&item);
        let value = T::deserialize(ValueDeserializer::from(item))
            .map_err(|error| Place::new(sources, error.span().unwrap_or(spans.whole.clone())).error(error.message()))?;
        Ok((value, Origin { sources: sources.clone(), spans }))
    }

    /// The place of a key such as `client.command` or `commands.0`, or else of the nearest table that should have it.
    pub fn at(&self, key: &str) -> Place {
        Place::new(&self.sources, self.spans.nearest(key))
    }
}

impl Spans {
    fn of(item: &Item) -> Spans {
        let parts = match item.get_ref() {
            DeValue::Table(table) => table.iter().map(|(key, item)| (key.to_string(), Spans::of(item))).collect(),
            DeValue::Array(items) => {
                (0..).zip(items).map(|(index, item)| (format!("{index}"), Spans::of(item))).collect()
            }
            _ => BTreeMap::new(),
        };
        Spans { whole: item.span(), parts }
    }

    /// A key may itself hold dots, as the name of a file does.
    fn nearest(&self, path: &str) -> Range<usize> {
        let mut ends = path.match_indices('.').map(|(end, _)| end).chain([path.len()]).rev();
        let step = ends.find_map(|end| Some((self.parts.get(&path[..end])?, path.get(end + 1..))));
        match step {
            Some((part, Some(rest))) => part.nearest(rest),
            Some((part, None)) => part.whole.clone(),
            None => self.whole.clone(),
        }
    }
}

/// The keys that lead to the innermost key or value that covers a position.
fn keys_to(value: &DeValue, position: usize) -> Option<Vec<String>> {
    let within = |item: &Spanned<DeValue>| {
        keys_to(item.get_ref(), position).or_else(|| item.span().contains(&position).then(Vec::new))
    };
    match value {
        DeValue::Array(items) => items.iter().find_map(within),
        DeValue::Table(table) => table.iter().find_map(|(key, item)| {
            let rest = within(item).or_else(|| key.span().contains(&position).then(Vec::new))?;
            Some([vec![key.get_ref().to_string()], rest].concat())
        }),
        _ => None,
    }
}

impl Place {
    pub fn new(sources: &Arc<[Source]>, span: Range<usize>) -> Place {
        Place { sources: sources.clone(), span }
    }

    fn source(&self) -> &Source {
        &self.sources[self.span.start / POSITIONS_PER_FILE]
    }

    fn start(&self) -> usize {
        self.span.start % POSITIONS_PER_FILE
    }

    /// The folder of the file, unless that is a preset.
    pub fn folder(&self) -> Option<&Path> {
        self.source().folder.as_deref()
    }

    /// The value as it was typed.
    pub fn text(&self) -> &str {
        self.source().text.get(self.start()..self.start() + self.span.len()).unwrap_or_default()
    }

    /// The place of an array's item, given the array's.
    pub fn item(&self, index: usize) -> Place {
        let span = DeValue::parse(self.text()).ok().and_then(|array| Some(array.get_ref().get(index)?.span()));
        let span = span.map_or(self.span.clone(), |span| self.span.start + span.start..self.span.start + span.end);
        Place { span, ..self.clone() }
    }

    /// The part of a value of many lines that has these words, if they can be found.
    pub fn narrowed_to(&self, words: &str) -> Place {
        let start = self.span.start + self.text().find(words).unwrap_or(0);
        Place { span: start..self.span.end, ..self.clone() }
    }

    pub fn error(&self, message: impl Display) -> anyhow::Error {
        anyhow!("{self}: {message}")
    }
}

impl Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Source { name, text, folder } = self.source();
        let line = 1 + text.bytes().take(self.start()).filter(|&byte| byte == b'\n').count();
        write!(formatter, "line {line} of {}{name}", if folder.is_some() { "" } else { "the preset " })?;
        // An empty span stands for the file as a whole.
        let document = DeTable::parse(text).ok().filter(|_| !self.span.is_empty());
        let keys = document.and_then(|table| keys_to(&DeValue::Table(table.into_inner()), self.start()));
        keys.map_or(Ok(()), |keys| write!(formatter, ", in {}", keys.join(".")))
    }
}
