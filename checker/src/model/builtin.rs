//! The built-in models' names and operations.

use crate::Call;
use std::{fmt, str::FromStr};

/// The models that come with the crate. They are much faster than the same rules in a [`Model`](crate::Model).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Builtin {
    /// Strings with `get`, `put`, `append`, `delete` and `cas`. A missing key reads as `""` or nil.
    Kv,
    /// `read` and `write`, or `get` and `put`; and `delete`.
    Register,
    /// Those, and `cas` with `[old, new]`.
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

impl Builtin {
    /// Each built-in model.
    pub fn all() -> impl Iterator<Item = Builtin> {
        NAMES.iter().map(|&(_, model)| model)
    }

    pub(super) fn functions(self) -> &'static [&'static str] {
        match self {
            Builtin::Kv => &["get", "put", "append", "delete", "cas"],
            Builtin::Register => &["read", "write", "delete", "get", "put"],
            Builtin::CasRegister => &["read", "write", "cas", "delete", "get", "put"],
            Builtin::MultiRegister => &["txn", "read", "write"],
            Builtin::Mutex => &["acquire", "release"],
        }
    }

    /// Why the model cannot take an operation, naming the kind of history if it is a well-known one.
    pub(super) fn lacks(self, call: &Call) -> String {
        let mut steps = call.value.as_array().into_iter().flatten();
        let family = match &*call.f {
            "txn" if steps.any(|step| step[0] == "append") => "an Elle list-append history",
            "add" => "a set or counter history",
            "enqueue" | "dequeue" | "drain" => "a queue history",
            f => return format!("the {self} model has no operation {f:?}, only {}", self.functions().join(", ")),
        };
        format!("this is {family}, which Shardquake does not check")
    }
}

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
