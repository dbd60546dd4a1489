//! Reads a target file, the files that it is based on, and the values of its variables.

use super::presets;
use super::spec::Spec;
use crate::api::ISOLATION;
use anyhow::{Context, Result, bail, ensure};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use toml::de::{DeTable, DeValue};
use toml::{Table, Value};

const MOST_BASES: usize = 16;
const MOST_BYTES: u64 = 1 << 20;

/// A preset or a file.
struct Source {
    text: String,
    /// `None` for a preset.
    folder: Option<PathBuf>,
}

/// `None` if `name` is neither a preset nor a file in `folder`.
fn find(name: &str, folder: &Path) -> Result<Option<Source>> {
    if let Some(preset) = presets::named(name) {
        ensure!(preset.is_built, "the preset {name} needs the Cargo feature {:?}", preset.feature);
        return Ok(Some(Source { text: preset.text.into(), folder: None }));
    }
    let path = std::path::absolute(folder.join(name))?;
    let Ok(metadata) = path.metadata() else { return Ok(None) };
    ensure!(metadata.len() <= MOST_BYTES, "{name} is larger than 1 MiB");
    let text = std::fs::read_to_string(&path).with_context(|| format!("cannot read {name}"))?;
    Ok(Some(Source { text, folder: path.parent().map(PathBuf::from) }))
}

pub fn load(name: &str, settings: &BTreeMap<String, String>, others: &[&str]) -> Result<Spec> {
    let Some(source) = find(name, Path::new("."))? else {
        let names: Vec<&str> = others.iter().copied().chain(presets::names().map(|name| -> &str { name })).collect();
        bail!("there is no target {name:?}: it is not a file, or one of {}", names.join(", "));
    };
    let load = || {
        let has_base = source.text.parse::<Table>()?.contains_key("base");
        let mut typed_floats = BTreeMap::new();
        let table = merged(&source, MOST_BASES, &mut typed_floats)?;
        // Read from the text, a mistake comes with its line.
        let mut spec: Spec = if has_base { table.clone().try_into()? } else { toml::from_str(&source.text)? };
        spec.contents = table.to_string();
        spec.here = source.folder.clone().map_or_else(std::env::current_dir, Ok)?;
        settings.iter().try_for_each(|(name, value)| set(&mut spec.variables, name, value))?;
        typed_floats.extend(settings.clone());
        typed_floats.retain(|name, _| spec.variables.get(name).is_some_and(Value::is_float));
        spec.typed_floats = typed_floats;
        spec.variables.iter_mut().for_each(|(_, value)| spell_out_dates(value));
        anyhow::Ok(spec)
    };
    load().with_context(|| format!("cannot use the target {name}"))
}

/// A file's top-level keys replace its base's, except that variables are replaced one by one.
fn merged(source: &Source, bases_left: usize, typed_floats: &mut BTreeMap<String, String>) -> Result<Table> {
    let mut table: Table = source.text.parse()?;
    let document = DeTable::parse(&source.text)?.into_inner();
    let variables = document.get("variables").and_then(|variables| variables.get_ref().as_table());
    for (name, value) in variables.into_iter().flatten() {
        if let DeValue::Float(_) = value.get_ref() {
            typed_floats.entry(name.get_ref().to_string()).or_insert_with(|| source.text[value.span()].into());
        }
    }
    let Some(base) = table.remove("base") else { return Ok(table) };
    let name = base.as_str().context("base must be the name of a preset or of a file")?;
    ensure!(bases_left > 0, "the bases go round in a circle, or are more than {MOST_BASES} deep");
    let base = find(name, source.folder.as_deref().unwrap_or(Path::new(".")))?;
    let base = base.with_context(|| {
        format!(
            "base must be a file beside this one, or one of {}, and {name:?} is neither",
            presets::names().collect::<Vec<_>>().join(", ")
        )
    })?;
    let mut merged = merged(&base, bases_left - 1, typed_floats)
        .map_err(|error| if bases_left == MOST_BASES { error.context(format!("in its base {name}")) } else { error })?;
    if let Some(folder) = base.folder.filter(|folder| Some(folder) != source.folder.as_ref()) {
        merged.iter_mut().filter(|(key, _)| *key != "variables").for_each(|(_, value)| fix_here(value, &folder));
    }
    if let (Some(Value::Table(defaults)), Some(Value::Table(own))) =
        (merged.get("variables"), table.get_mut("variables"))
    {
        *own = defaults.clone().into_iter().chain(own.clone()).collect();
    }
    merged.extend(table);
    Ok(merged)
}

/// Templates have no dates, and would print one as a table.
fn spell_out_dates(value: &mut Value) {
    match value {
        Value::Datetime(date) => *value = date.to_string().into(),
        Value::Array(items) => items.iter_mut().for_each(spell_out_dates),
        Value::Table(table) => table.iter_mut().for_each(|(_, item)| spell_out_dates(item)),
        _ => {}
    }
}

/// Makes `here` in a base's templates mean the base's own folder.
fn fix_here(value: &mut Value, folder: &Path) {
    match value {
        Value::String(template) if template.contains("{{") || template.contains("{%") => {
            *template =
                format!("{{% with here = {} %}}{template}{{% endwith %}}", serde_json::json!(folder.to_string_lossy()));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| fix_here(item, folder)),
        Value::Table(table) => table.iter_mut().for_each(|(_, item)| fix_here(item, folder)),
        _ => {}
    }
}

/// The new value has the type of the default, so that `false` is not a string, which counts as true.
fn set(variables: &mut BTreeMap<String, Value>, name: &str, text: &str) -> Result<()> {
    ensure!(name != ISOLATION || variables.contains_key(name), "it has no variable {name:?} for --isolation to set");
    let known = if variables.is_empty() {
        "it has none".into()
    } else {
        format!("it has {}", variables.keys().cloned().collect::<Vec<_>>().join(", "))
    };
    let variable = variables
        .get_mut(name)
        .with_context(|| format!("--set names no variable {name:?} of its [variables]; {known}"))?;
    *variable = match (&*variable, text.parse::<Value>()) {
        (Value::String(_), _) => text.into(),
        (Value::Float(_), Ok(Value::Integer(whole))) => Value::Float(whole as f64),
        (default, Ok(value)) if value.same_type(default) => value,
        (default, _) => {
            bail!("--set {name}={text}: the value must be of the type {}, as {default} is", default.type_str())
        }
    };
    Ok(())
}
