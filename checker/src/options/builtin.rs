//! The built-in models' names and operations.

use crate::history::Call;
use std::{fmt, str::FromStr};

/// The models that come with the crate. They are much faster than the same rules in a [`Model`](crate::Model).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Builtin {
    /// Strings with `get`, `put`, `append`, `delete` and `cas`. A missing key reads as `""` or nil.
    Kv,
    /// `read` and `write`, or `get` and `put`; and `delete`.
    Register,
    /// A register that also has `cas` with `[old, new]`.
    CasRegister,
    /// `txn` with steps such as `[["read", "x", 1], ["write", "y", 2]]`.
    MultiRegister,
    /// A lock with `acquire` and `release`.
    Mutex,
    /// Elle's transactions on lists, such as `[["append", "x", 2], ["r", "y", [1]]]`.
    ListAppend,
    /// Elle's transactions on registers, such as `[["w", "x", 2], ["r", "y", 1]]`.
    RwRegister,
    /// `add`, and a last `read` of all the elements.
    Set,
    /// A set that is read throughout, and not only at the end.
    SetFull,
    /// `add` of an amount, and `read` of the sum.
    Counter,
    /// `enqueue`, `dequeue`, and `drain` at the end.
    TotalQueue,
    /// `generate`, which must never give one id twice.
    UniqueIds,
    /// `transfer` between accounts, and `read` of them all.
    Bank,
    /// Maelstrom's `echo`, whose payload must come back.
    Echo,
    /// Maelstrom's `broadcast`: `set-full`, with each process reading a node of its own.
    Broadcast,
    /// Maelstrom's `g-set`, which is `broadcast` with `add` as its write.
    GSet,
    /// Maelstrom's `pn-counter`: a counter that need be right only in each node's final read.
    PnCounter,
    /// Maelstrom's `g-counter`, which is `pn-counter` with no negative add.
    GCounter,
    /// Maelstrom's `lin-kv`: `cas-register`, in which a refused `cas` must have had its reason.
    LinKv,
    /// Append-only logs with `send` and `poll`, as in Maelstrom's `kafka`.
    Log,
}

const NAMES: [(&str, Builtin); 20] = [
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
    ("echo", Builtin::Echo),
    ("broadcast", Builtin::Broadcast),
    ("g-set", Builtin::GSet),
    ("pn-counter", Builtin::PnCounter),
    ("g-counter", Builtin::GCounter),
    ("lin-kv", Builtin::LinKv),
    ("log", Builtin::Log),
];

/// The names of Maelstrom's workloads, where they are not those of their models.
const OTHER_NAMES: [(&str, Builtin); 3] =
    [("kafka", Builtin::Log), ("txn-list-append", Builtin::ListAppend), ("txn-rw-register", Builtin::RwRegister)];

impl Builtin {
    /// Each built-in model.
    pub fn all() -> impl Iterator<Item = Builtin> {
        NAMES.iter().map(|&(_, model)| model)
    }

    /// Every name that parses as a model. A few models have two.
    pub fn names() -> impl Iterator<Item = &'static str> {
        NAMES.iter().chain(&OTHER_NAMES).map(|&(name, _)| name)
    }

    /// Whether [`Options::consistency`](crate::Options::consistency) means anything to it.
    pub fn takes_consistency(self) -> bool {
        matches!(
            self,
            Builtin::ListAppend | Builtin::RwRegister | Builtin::SetFull | Builtin::Broadcast | Builtin::GSet
        )
    }

    pub(crate) fn functions(self) -> &'static [&'static str] {
        match self {
            Builtin::Kv => &["get", "put", "append", "delete", "cas"],
            Builtin::Register => &["read", "write", "delete", "get", "put"],
            Builtin::CasRegister => &["read", "write", "cas", "delete", "get", "put"],
            Builtin::MultiRegister => &["txn", "read", "write"],
            Builtin::Mutex => &["acquire", "release"],
            Builtin::ListAppend | Builtin::RwRegister => &["txn"],
            Builtin::Set | Builtin::SetFull | Builtin::Broadcast | Builtin::GSet => &["add", "read", "broadcast"],
            Builtin::Counter | Builtin::PnCounter | Builtin::GCounter => &["add", "read"],
            Builtin::Echo => &["echo"],
            Builtin::LinKv => &["read", "write", "cas"],
            Builtin::Log => &["send", "poll", "assign", "crash", "list", "drain", "tail"],
            Builtin::TotalQueue => &["enqueue", "dequeue", "drain"],
            Builtin::UniqueIds => &["generate"],
            Builtin::Bank => &["transfer", "read", "open"],
        }
    }

    /// Says why the model cannot take an operation.
    pub(crate) fn lacks(self, call: &Call) -> String {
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
        let found = NAMES.iter().chain(&OTHER_NAMES).find(|(known, _)| *known == name).map(|&(_, model)| model);
        found.ok_or_else(|| format!("the models are {}", Builtin::names().collect::<Vec<_>>().join(", ")))
    }
}

impl fmt::Display for Builtin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(NAMES.iter().find(|(_, model)| model == self).map_or("", |(name, _)| name))
    }
}
