//! A compose file with what surrounds it: its folder, its variables, and the notes that are made on it.

use super::variables;
use super::yaml::{self, Node, Value};
use crate::targets::file::user_files::{read_text, real_path};
use anyhow::{Context, Result};
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::path::{Path, PathBuf};

pub struct Project {
    pub top: Node,
    folder: PathBuf,
    /// The folder of the target file.
    destination: PathBuf,
    /// Those of its `.env`.
    variables: BTreeMap<String, String>,
    /// Each with its line.
    notes: RefCell<BTreeSet<(usize, String)>>,
}

impl Project {
    pub fn open(file: &Path, destination: &Path) -> Result<Project> {
        let top = yaml::parse(&read_text(file, yaml::MOST_BYTES)?, &file.to_string_lossy())?;
        let folder = real_path(std::path::absolute(file)?.parent().context("it is not a file")?);
        let defaults = folder.join(".env");
        let variables =
            defaults.is_file().then(|| variables::read_file(&defaults, &|name, _| std::env::var(name).ok()));
        let (variables, destination) =
            (variables.transpose()?.unwrap_or_default(), real_path(&std::path::absolute(destination)?));
        let project = Project { top, folder, destination, variables, notes: RefCell::default() };
        for extension in ["override.yml", "override.yaml"] {
            let other = file.with_extension(extension);
            if other.exists() {
                let advice = "is not read; `docker compose config` writes both as one file";
                project.note(&project.top, format!("{} {advice}", other.display()));
            }
        }
        Ok(project)
    }

    /// What Compose puts before a service's name, to name the image that it builds.
    pub fn name(&self) -> Result<String> {
        let of_folder = self.folder.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let of_folder = of_folder.replace(|letter: char| !letter.is_ascii_alphanumeric() && !"-_".contains(letter), "");
        Ok(self.text_at(&self.top, "name")?.unwrap_or(of_folder))
    }

    /// Tells the user of something that is not as it would be in Docker.
    pub fn note(&self, node: &Node, text: impl Display) {
        let note = format!("{}: {text}", node.place()).replace(char::is_control, " ");
        self.notes.borrow_mut().insert((node.line, note));
    }

    /// Makes a note of each of a map's keys but these.
    pub fn note_others(&self, node: &Node, known: &[&str]) -> Result<()> {
        let others = node.entries()?.iter().filter(|(key, _)| !known.contains(&&**key) && !key.starts_with("x-"));
        others.for_each(|(_, other)| self.note(other, "not carried over"));
        Ok(())
    }

    pub fn notes(&self) -> Vec<String> {
        self.notes.borrow().iter().map(|(_, note)| note.clone()).collect()
    }

    /// The value of a variable that `node` uses. With `is_needed`, nothing stands in for it.
    pub fn variable(&self, node: &Node, name: &str, is_needed: bool) -> Option<String> {
        if let Ok(value) = std::env::var(name) {
            self.note(node, format!("the value of {name} in your environment is written into the target file"));
            return Some(value);
        }
        let value = self.variables.get(name).cloned();
        if value.is_none() && is_needed {
            self.note(node, format!("the variable {name} is not set, and counts as empty"));
        }
        value
    }

    /// A single value, with its variables filled in.
    pub fn text(&self, node: &Node) -> Result<String> {
        let Value::Text(text) = &node.value else { return Err(node.error("it must be a single value")) };
        variables::interpolate(text, &|name, is_needed| self.variable(node, name, is_needed))
            .map_err(|error| node.error(error))
    }

    pub fn text_at(&self, node: &Node, key: &str) -> Result<Option<String>> {
        node.get(key).map(|node| self.text(node)).transpose()
    }

    pub fn flag_at(&self, node: &Node, key: &str) -> Result<Option<bool>> {
        let Some(node) = node.get(key) else { return Ok(None) };
        match &*self.text(node)?.to_lowercase() {
            "true" | "yes" | "on" => Ok(Some(true)),
            "false" | "no" | "off" => Ok(Some(false)),
            _ => Err(node.error("it must be true or false")),
        }
    }

    /// Where a path in the compose file leads.
    pub fn path(&self, text: &str) -> PathBuf {
        let in_home = text.strip_prefix("~/").zip(std::env::home_dir()).map(|(rest, home)| home.join(rest));
        real_path(&in_home.unwrap_or_else(|| self.folder.join(text)))
    }

    /// Whether a run that is started beside the compose file or the target file would have its folder in this one.
    pub fn may_hold_runs(&self, path: &Path) -> bool {
        self.folder.starts_with(path) || self.destination.starts_with(path)
    }

    /// A path as the target file gives it. One in the project is relative, so that both can be moved together.
    pub fn for_target_file(&self, path: &Path) -> String {
        let mut ancestors = self.destination.ancestors().enumerate().filter(|_| path.starts_with(&self.folder));
        let relative = ancestors
            .find_map(|(ups, ancestor)| Some(Path::new(&"../".repeat(ups)).join(path.strip_prefix(ancestor).ok()?)));
        relative.as_deref().unwrap_or(path).to_string_lossy().into()
    }
}
