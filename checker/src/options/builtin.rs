//! The built-in models' names, their operations, and which checker judges each.

use crate::history::Call;
use itertools::Itertools;
use strum::{Display, EnumIter, EnumMessage, EnumString, IntoEnumIterator};

/// The models that come with the crate. They are much faster than the same rules in a [`Model`](crate::Model).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumIter, EnumMessage, EnumString)]
#[strum(serialize_all = "kebab-case", parse_err_ty = String, parse_err_fn = unknown_model)]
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
    /// A lock with leases: `acquire` returns a fencing token, which `write`, `renew` and `release` name.
    Lock,
    /// Elle's transactions on lists, such as `[["append", "x", 2], ["r", "y", [1]]]`.
    #[strum(to_string = "list-append", serialize = "txn-list-append")]
    ListAppend,
    /// Elle's transactions on registers, such as `[["w", "x", 2], ["r", "y", 1]]`.
    #[strum(to_string = "rw-register", serialize = "txn-rw-register")]
    RwRegister,
    /// Elle's transactions on rows, such as `[["rp", ["mod", 2, 0], {"x": 4}], ["insert", "y", 6]]`.
    #[strum(to_string = "predicate", serialize = "closed-predicate")]
    Predicate,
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
    /// Append-only logs with `send` and `poll`, as in Jepsen's and Maelstrom's `kafka`.
    #[strum(to_string = "log", serialize = "kafka")]
    Log,
    /// `update`s that are answered with a revision, and `watch`es that deliver their events.
    Watch,
}

fn unknown_model(_: &str) -> String {
    format!("the models are {}", Builtin::names().format(", "))
}

/// The checker that judges a model's histories.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Family {
    Linearizability,
    Transactions,
    Collections,
    Logs,
    Watches,
    Echo,
    /// Linearizability, and then the reasons for refusals.
    LinKv,
}

impl Builtin {
    /// Every name that parses as a model. A few also go by the name of Maelstrom's workload.
    pub fn names() -> impl Iterator<Item = &'static str> {
        Builtin::iter().flat_map(|model| model.get_serializations().iter().rev().copied())
    }

    /// Whether [`Options::consistency`](crate::Options::consistency) means anything to it.
    pub fn takes_consistency(self) -> bool {
        let is_set = matches!(self, Self::SetFull | Self::Broadcast | Self::GSet);
        self.family() == Family::Transactions || self.is_register() || is_set || self == Self::Log
    }

    /// Whether each key holds one value, so that the [levels of registers](crate::Consistency::of_registers) apply.
    pub fn is_register(self) -> bool {
        matches!(self, Self::Kv | Self::Register | Self::CasRegister)
    }

    fn definition(self) -> (Family, &'static [&'static str]) {
        use Family::{Collections, Linearizability, Logs, Transactions};
        match self {
            Self::Kv => (Linearizability, &["get", "put", "append", "delete", "cas"]),
            Self::Register => (Linearizability, &["read", "write", "delete", "get", "put"]),
            Self::CasRegister => (Linearizability, &["read", "write", "cas", "delete", "get", "put"]),
            Self::MultiRegister => (Linearizability, &["txn", "read", "write"]),
            Self::Mutex => (Linearizability, &["acquire", "release"]),
            Self::ListAppend | Self::RwRegister => (Transactions, &["txn"]),
            Self::Predicate => (Transactions, &["txn", "init"]),
            Self::Set | Self::SetFull | Self::Broadcast | Self::GSet => (Collections, &["add", "read", "broadcast"]),
            Self::Counter | Self::PnCounter | Self::GCounter => (Collections, &["add", "read"]),
            Self::TotalQueue => (Collections, &["enqueue", "dequeue", "drain"]),
            Self::UniqueIds => (Collections, &["generate"]),
            Self::Bank => (Collections, &["transfer", "read", "open"]),
            Self::Lock => (Collections, &["acquire", "write", "renew", "release"]),
            Self::Watch => (Family::Watches, &["update", "update-all", "watch", "next", "compact"]),
            Self::Echo => (Family::Echo, &["echo"]),
            Self::LinKv => (Family::LinKv, &["read", "write", "cas"]),
            Self::Log => (
                Logs,
                &[
                    "send",
                    "poll",
                    "txn",
                    "assign",
                    "subscribe",
                    "crash",
                    "debug-topic-partitions",
                    "list",
                    "drain",
                    "tail",
                ],
            ),
        }
    }

    pub(crate) fn family(self) -> Family {
        self.definition().0
    }

    pub(crate) fn functions(self) -> &'static [&'static str] {
        self.definition().1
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
