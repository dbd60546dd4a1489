//! Converts between a struct of options and its command line.

use anyhow::{Result, anyhow};
use clap::{Arg, ArgAction, Args, Command};
use serde::Serialize;
use serde_json::Value;
use std::any::TypeId;
use std::ffi::OsString;
use std::time::Duration;

fn command<T: Args>() -> Command {
    T::augment_args(Command::new("shardquake").no_binary_name(true).disable_help_flag(true))
}

/// The options that these flags give. An error is the first line of what the command would print.
pub fn parse<T: Args>(flags: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> Result<T> {
    let parsed = command::<T>().try_get_matches_from(flags).and_then(|matches| T::from_arg_matches(&matches));
    parsed.map_err(|error| {
        anyhow!("{}", error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: "))
    })
}

/// The options of an empty command line. This lets each default be stated once, beside its flag.
pub fn defaults<T: Args>() -> T {
    parse([""; 0]).expect("no flag of these options is required")
}

/// The flags that give these options, without those that are at their defaults. It works from the serde
/// form, so each field must have the same name there as its flag has for an id.
pub fn print<T: Args + Serialize>(options: &T) -> Result<Vec<String>> {
    let (given, usual) = (serde_json::to_value(options)?, serde_json::to_value(defaults::<T>())?);
    let command = command::<T>();
    let mut flags = Vec::new();
    for arg in command.get_arguments() {
        let (Some(long), Some(value)) = (arg.get_long(), field(&given, arg, &command)) else { continue };
        if Some(value) == field(&usual, arg, &command) {
            continue;
        }
        let flag = format!("--{long}");
        match value {
            Value::Bool(_) => flags.push(flag),
            Value::Object(pairs) if matches!(arg.get_action(), ArgAction::Append) => {
                flags.extend(pairs.iter().flat_map(|(name, value)| [flag.clone(), format!("{name}={}", text(value))]));
            }
            _ if arg.get_value_parser().type_id() == TypeId::of::<Duration>() => {
                flags.extend([flag, humantime::parse_duration(&text(value))?.as_secs_f64().to_string()]);
            }
            _ => flags.extend([flag, text(value)]),
        }
    }
    Ok(flags)
}

/// A flag's value, which may be in a nested struct. A field that is a flag itself is not searched.
fn field<'a>(options: &'a Value, arg: &Arg, command: &Command) -> Option<&'a Value> {
    let fields = options.as_object()?;
    let mut nested = fields.iter().filter(|(name, _)| command.get_arguments().all(|arg| arg.get_id() != name.as_str()));
    fields.get(arg.get_id().as_str()).or_else(|| nested.find_map(|(_, group)| field(group, arg, command)))
}

fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(","),
        // A file that was read as its flag was parsed keeps its path beside its contents.
        Value::Object(_) => text(&value["path"]),
        _ => value.to_string().trim_end_matches(".0").into(),
    }
}

/// Parses the `NAME=VALUE` of a flag that may be repeated.
pub fn assignment(text: &str) -> Result<(String, String), String> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("expected NAME=VALUE".into())
}

/// Reads `NAME=NUMBER`.
pub fn number_assignment(text: &str) -> Result<(String, u64), String> {
    let (name, value) = assignment(text)?;
    Ok((name, value.parse().map_err(|_| "the value must be a whole number")?))
}

/// Stores the assignments of a repeated flag as a map, in which the last one for each name wins.
pub mod as_map {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use std::collections::BTreeMap;

    pub fn serialize<T: Serialize, S: Serializer>(pairs: &[(String, T)], to: S) -> Result<S::Ok, S::Error> {
        pairs.iter().map(|(name, value)| (name, value)).collect::<BTreeMap<_, _>>().serialize(to)
    }

    pub fn deserialize<'a, T: Deserialize<'a>, D: Deserializer<'a>>(from: D) -> Result<Vec<(String, T)>, D::Error> {
        Ok(BTreeMap::deserialize(from)?.into_iter().collect())
    }
}
