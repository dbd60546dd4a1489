//! What the operations of a history are supposed to do.

mod custom;
mod keys;
pub(crate) mod kv;
mod multi_register;
mod mutex;
pub(crate) mod register;

pub use custom::{Model, check_model};

use crate::{Call, Error, History, Limits, Report, Value};
use std::{fmt, str::FromStr};

/// The models that come with the crate. They are much faster than the same rules in a [`Model`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Builtin {
    /// Strings with `get`, `put` and `append`. A missing key reads as `""` or nil.
    Kv,
    /// `read` and `write`.
    Register,
    /// `read`, `write`, and `cas` with `[old, new]`.
    CasRegister,
    /// `txn` with steps such as `[["read", "x", 1], ["write", "y", 2]]`.
    MultiRegister,
    /// `acquire` and `release`.
    Mutex,
}

const NAMES: [(&str, Builtin); 5] = [
    ("kv", Builtin::Kv),
    ("register", Builtin::Register),
    ("cas-register", Builtin::CasRegister),
    ("multi-register", Builtin::MultiRegister),
    ("mutex", Builtin::Mutex),
];

impl FromStr for Builtin {
    type Err = String;

    fn from_str(name: &str) -> Result<Builtin, String> {
        let found = NAMES.iter().find(|(known, _)| *known == name).map(|&(_, model)| model);
        found.ok_or_else(|| format!("the models are {}", NAMES.map(|(name, _)| name).join(", ")))
    }
}

impl fmt::Display for Builtin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(NAMES.iter().find(|(_, model)| model == self).map_or("", |(name, _)| name))
    }
}

/// What a read of nil says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NilReads {
    /// That the register is unset.
    #[default]
    Unset,
    /// Nothing. This is how Knossos takes it.
    Unknown,
}

/// How to read a history under a built-in model.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The value of every key at the start. The default is nil.
    pub initial: Value,
    /// Whether values are Jepsen's `[key value]` pairs. By default that is recognised.
    pub independent: Option<bool>,
    /// Check only this key.
    pub key: Option<String>,
    /// What a read of nil says.
    pub nil_reads: NilReads,
    /// Call a history in which nothing succeeded valid, and not unknown.
    pub allow_empty: bool,
    /// Use the search even where the graph check would do. It is there to test one against the other.
    pub always_search: bool,
    /// Time and memory.
    pub limits: Limits,
}

/// Checks a history against a built-in model.
pub fn check(history: &History, model: Builtin, options: &Options) -> Result<Report, Error> {
    let keys = keys::Keys::recognise(history, model, options)?;
    let describe = &|position: u32| {
        let op = &history.operations[position as usize];
        format!("#{} ({})", op.index, op.summary())
    };
    let mut report = match model {
        Builtin::Kv => kv::check(&keys, describe),
        Builtin::Register | Builtin::CasRegister => register::check(&keys, describe),
        Builtin::MultiRegister => multi_register::check(&keys, describe),
        Builtin::Mutex => mutex::check(&keys, describe),
    }?;
    if keys.paired {
        report.notes.push("values were read as [key value] pairs, and each key was checked alone".into());
    }
    let is_nil_read = |&index: &u64| {
        let mut named = history.operations.iter().filter(|op| op.index == index && &*op.input.f == "read");
        named.any(|op| keys.view(op).is_ok_and(|view| view.output.is_some_and(Value::is_null)))
    };
    if options.nil_reads == NilReads::Unset
        && report.anomalies.iter().take(10).flat_map(|anomaly| &anomaly.culprit).any(is_nil_read)
    {
        let note = "an anomaly rests on a read of nil, taken to mean \"unset\"; \
                    Knossos lets nil match anything, as does --nil-reads unknown";
        report.notes.push(note.into());
    }
    Ok(if options.allow_empty { report } else { report.unless_empty() })
}

/// Why a model cannot take an operation, naming the kind of history if it is a well-known one.
fn lacks(model: Builtin, call: &Call) -> String {
    let elle =
        call.value.as_array().into_iter().flatten().any(|step| matches!(step[0].as_str(), Some("r" | "w" | "append")));
    let family = match &*call.f {
        "txn" if elle => "an Elle transaction history",
        "add" => "a set or counter history",
        "enqueue" | "dequeue" | "drain" => "a queue history",
        f => {
            let fits = match f {
                "get" | "put" | "append" => "kv",
                "read" | "write" | "cas" => "cas-register",
                "txn" => "multi-register",
                "acquire" | "release" => "mutex",
                _ => return format!("the {model} model has no operation {f:?}"),
            };
            return format!("the {model} model has no operation {f:?}; try the {fits} model");
        }
    };
    format!("this is {family}, which Shardquake does not check")
}
