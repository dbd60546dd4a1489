//! The values that a target file gives its templates.

use super::origin::Origin;
use anyhow::{Result, bail};
use serde::Deserialize;
use std::collections::BTreeMap;
use toml::Value;

/// Defaults, which `--set` replaces.
#[derive(Default, Deserialize)]
#[serde(transparent)]
pub struct Variables {
    pub values: BTreeMap<String, Value>,
    /// How each float was typed, since 3.10 is not 3.1 to a program that takes it as a version.
    #[serde(skip)]
    pub typed_floats: BTreeMap<String, String>,
}

impl Variables {
    /// Has floats and dates print as they stand in the file.
    pub fn keep_as_typed(&mut self, origin: &Origin) {
        for (name, value) in &mut self.values {
            spell_out_dates(value);
            if value.is_float() {
                self.typed_floats.insert(name.clone(), origin.at(&format!("variables.{name}")).text().into());
            }
        }
    }

    /// Says whether there is such a variable. The new value has the type of the default, so that `false` is not a
    /// string, which counts as true.
    pub fn set(&mut self, name: &str, text: &str) -> Result<bool> {
        let Some(variable) = self.values.get_mut(name) else { return Ok(false) };
        *variable = match (&*variable, text.parse::<Value>()) {
            (Value::String(_), _) => text.into(),
            (Value::Float(_), Ok(Value::Integer(whole))) => Value::Float(whole as f64),
            (default, Ok(value)) if value.same_type(default) => value,
            (default, _) => {
                bail!("--set {name}={text}: the value must be of the type {}, as {default} is", default.type_str())
            }
        };
        spell_out_dates(variable);
        if variable.is_float() {
            self.typed_floats.insert(name.into(), text.into());
        }
        Ok(true)
    }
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
