//! A YAML file as a tree in which every value knows its line and its key.

use anyhow::{Result, anyhow, ensure};
use saphyr::{MarkedYaml, ScalarStyle, YamlData};
use std::fmt::Display;
use std::rc::Rc;

pub const MOST_BYTES: usize = 256 << 10;
/// With every alias written out.
const MOST_EXPANDED_BYTES: usize = 16 << 20;
const MOST_DEPTH: usize = 32;

#[derive(Clone)]
pub struct Node {
    file: Rc<str>,
    pub line: usize,
    /// The keys that lead to it, with dots between them.
    keys: String,
    pub value: Value,
}

/// Nodes are equal if they say the same, wherever they are.
impl PartialEq for Node {
    fn eq(&self, other: &Node) -> bool {
        self.value == other.value
    }
}

#[derive(Clone, PartialEq)]
pub enum Value {
    Null,
    /// As it was typed, so that `3.10` and `no` stay what they are.
    Text(String),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

pub fn parse(text: &str, file: &str) -> Result<Node> {
    let mut loader = saphyr::YamlLoader::<MarkedYaml>::default();
    loader.early_parse(false);
    loader.alias_limit(10_000);
    let loaded = saphyr_parser::Parser::new_from_str(text).load(&mut loader, true);
    if let Some(error) = loader.error().or(loaded.as_ref().err()) {
        return Err(anyhow!("line {} of {file}: {}", error.marker().line(), error.info()));
    }
    let top = Node { file: file.into(), line: 1, keys: String::new(), value: Value::Null };
    let mut documents = loader.into_documents().into_iter();
    let Some(document) = documents.next() else { return Ok(top) };
    if let Some(second) = documents.find(|document| matches!(document.data, YamlData::Mapping(_))) {
        return Err(Node { line: second.span.start.line(), ..top }.error("a second document is not supported"));
    }
    top.filled(&document, 0, &mut { MOST_EXPANDED_BYTES })
}

impl Node {
    /// `room` is how many more bytes the tree may take.
    fn filled(mut self, yaml: &MarkedYaml, depth: usize, room: &mut usize) -> Result<Node> {
        ensure!(depth <= MOST_DEPTH, self.error(format!("it is nested more than {MOST_DEPTH} deep")));
        let length = if let YamlData::Representation(text, ..) = &yaml.data { text.len() } else { 0 };
        *room = room
            .checked_sub(length + self.keys.len())
            .ok_or_else(|| self.error("the file's aliases make it too large"))?;
        let child = |keys: String, at: &MarkedYaml| Node {
            file: self.file.clone(),
            line: at.span.start.line(),
            keys,
            value: Value::Null,
        };
        self.value = match &yaml.data {
            YamlData::Tagged(_, inner) => return self.filled(inner, depth + 1, room),
            YamlData::Representation(text, ScalarStyle::Plain, _)
                if ["", "~", "null", "Null", "NULL"].contains(&&**text) =>
            {
                Value::Null
            }
            YamlData::Representation(text, ScalarStyle::Plain, _)
                if ["True", "TRUE", "False", "FALSE"].contains(&&**text) =>
            {
                Value::Text(text.to_lowercase())
            }
            YamlData::Representation(text, ..) => Value::Text(text.to_string()),
            YamlData::Sequence(items) => {
                let items = items.iter().map(|item| child(self.keys.clone(), item).filled(item, depth + 1, room));
                Value::List(items.collect::<Result<_>>()?)
            }
            YamlData::Mapping(pairs) => {
                let (mut entries, mut merged) = (Vec::new(), Vec::new());
                for (key, item) in pairs {
                    let YamlData::Representation(name, ..) = &key.data else {
                        return Err(child(self.keys.clone(), key).error("a key must be text"));
                    };
                    if name == "<<" {
                        merged.push(child(self.keys.clone(), key).filled(item, depth + 1, room)?);
                        continue;
                    }
                    let keys = if self.keys.is_empty() { name.to_string() } else { format!("{}.{name}", self.keys) };
                    entries.push((name.to_string(), child(keys, key).filled(item, depth + 1, room)?));
                }
                // A map's own keys win over those that `<<` brings in, and earlier maps over later ones.
                for map in merged.iter().flat_map(Node::one_or_many) {
                    let new: Vec<_> = map
                        .entries()?
                        .iter()
                        .filter(|(name, _)| entries.iter().all(|(own, _)| own != name))
                        .cloned()
                        .collect();
                    entries.extend(new);
                }
                Value::Map(entries)
            }
            _ => Value::Null,
        };
        Ok(self)
    }

    /// Such as "line 7 of compose.yml, in services.db.image".
    pub fn place(&self) -> String {
        let keys = if self.keys.is_empty() { String::new() } else { format!(", in {}", self.keys) };
        format!("line {} of {}{keys}", self.line, self.file)
    }

    pub fn error(&self, message: impl Display) -> anyhow::Error {
        anyhow!("{}: {message}", self.place())
    }

    /// A key whose value is null counts as missing.
    pub fn get(&self, key: &str) -> Option<&Node> {
        let (_, node) = self.entries().ok()?.iter().find(|(name, _)| name == key)?;
        Some(node).filter(|node| !matches!(node.value, Value::Null))
    }

    pub fn entries(&self) -> Result<&[(String, Node)]> {
        match &self.value {
            Value::Map(entries) => Ok(entries),
            Value::Null => Ok(&[]),
            _ => Err(self.error("it must be a map, with lines such as `key: value`")),
        }
    }

    pub fn items(&self) -> Result<&[Node]> {
        match &self.value {
            Value::List(items) => Ok(items),
            Value::Null => Ok(&[]),
            _ => Err(self.error("it must be a list")),
        }
    }

    pub fn one_or_many(&self) -> &[Node] {
        self.items().unwrap_or(std::slice::from_ref(self))
    }

    pub fn is_map(&self) -> bool {
        matches!(self.value, Value::Map(_))
    }
}
