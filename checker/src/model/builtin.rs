//! The built-in models' names and operations.

use crate::Call;
use crate::collections::Collection;
use crate::transactions::Datatype;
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
    /// Elle's transactions on lists, such as `[["append", "x", 2], ["r", "y", [1]]]`.
    ListAppend,
    /// Elle's transactions on registers, such as `[["w", "x", 2], ["r", "y", 1]]`.
    RwRegister,
    /// `add`, and a last `read` of all the elements.
    Set,
    /// The same with reads throughout.
    SetFull,
    /// `add` of an amount, and `read` of the sum.
    Counter,
    /// `enqueue`, `dequeue`, and `drain` at the end.
    TotalQueue,
    /// `generate`, which must never give one id twice.
    UniqueIds,
    /// `transfer` between accounts, and `read` of them all.
    Bank,
}

/// What judges a model's histories.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Family {
    Linearizability,
    Transactions(Datatype),
    Collection(Collection),
}

const NAMES: [(&str, Builtin); 13] = [
    ("kv", Builtin::Kv),
    ("register", Builtin::Register),
    ("cas-register", Builtin::CasRegister),
    ("multi-register", Builtin::MultiRegister),
    ("mutex", Builtin::Mutex),
    ("list-append", Builtin::ListAppend),
    ("rw-register", Builtin::RwRegister),
    ("set", Builtin::Set),
    ("set-full", Builtin::SetFull),
    ("counter", Builtin::Counter),
    ("total-queue", Builtin::TotalQueue),
    ("unique-ids", Builtin::UniqueIds),
    ("bank", Builtin::Bank),
];

impl Builtin {
    /// Each built-in model.
    pub fn all() -> impl Iterator<Item = Builtin> {
        NAMES.iter().map(|&(_, model)| model)
    }

    /// Whether [`Options::consistency`](crate::Options::consistency) means anything to it.
    pub fn takes_consistency(self) -> bool {
        matches!(self, Builtin::ListAppend | Builtin::RwRegister | Builtin::SetFull)
    }

    pub(crate) fn family(self) -> Family {
        match self {
            Builtin::Kv | Builtin::Register | Builtin::CasRegister | Builtin::MultiRegister | Builtin::Mutex => {
                Family::Linearizability
            }
            Builtin::ListAppend => Family::Transactions(Datatype::Lists),
            Builtin::RwRegister => Family::Transactions(Datatype::Registers),
            Builtin::Set => Family::Collection(Collection::Set),
            Builtin::SetFull => Family::Collection(Collection::SetFull),
            Builtin::Counter => Family::Collection(Collection::Counter),
            Builtin::TotalQueue => Family::Collection(Collection::Queue),
            Builtin::UniqueIds => Family::Collection(Collection::Ids),
            Builtin::Bank => Family::Collection(Collection::Bank),
        }
    }

    /// Whether what is wrong with the start of a history stays wrong. A missing element may yet turn up.
    pub(crate) fn judges_unfinished_histories(self) -> bool {
        !matches!(self, Builtin::Set | Builtin::SetFull | Builtin::TotalQueue)
    }

    pub(super) fn functions(self) -> &'static [&'static str] {
        match self {
            Builtin::Kv => &["get", "put", "append", "delete", "cas"],
            Builtin::Register => &["read", "write", "delete", "get", "put"],
            Builtin::CasRegister => &["read", "write", "cas", "delete", "get", "put"],
            Builtin::MultiRegister => &["txn", "read", "write"],
            Builtin::Mutex => &["acquire", "release"],
            Builtin::ListAppend | Builtin::RwRegister => &["txn"],
            Builtin::Set | Builtin::SetFull | Builtin::Counter => &["add", "read"],
            Builtin::TotalQueue => &["enqueue", "dequeue", "drain"],
            Builtin::UniqueIds => &["generate"],
            Builtin::Bank => &["transfer", "read", "open"],
        }
    }

    /// Why the model cannot take an operation.
    pub(super) fn lacks(self, call: &Call) -> String {
        let mut steps = call.value.as_array().into_iter().flatten();
        match &*call.f {
            "txn" if steps.any(|step| step[0] == "append") => format!("the {self} model has no step \"append\""),
            f => format!("the {self} model has no operation {f:?}, only {}", self.functions().join(", ")),
        }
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
