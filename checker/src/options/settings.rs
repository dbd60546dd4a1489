//! How to read a history under a built-in model.

use super::consistency::Consistency;
use super::levels::Levels;
use super::limits::Limits;
use crate::history::Value;

/// What a read of nil says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NilReads {
    /// It says that the register is unset.
    #[default]
    Unset,
    /// Nothing. This is how Knossos takes it.
    Unknown,
}

/// How to read a history under a built-in model.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The value of every key at the start. The default is nil. For a multi-register, a map gives
    /// each register its own. For a bank it is a map of the balances, or their total.
    pub initial: Value,
    /// Whether values are Jepsen's `[key value]` pairs. By default that is recognised.
    pub independent: Option<bool>,
    /// Check only this key.
    pub key: Option<String>,
    /// What a read of nil says.
    pub nil_reads: NilReads,
    /// Call a history valid, and not unknown, although nothing in it succeeded or nothing was read.
    pub allow_empty: bool,
    /// Use the full search even where a quicker method would do. It is there to test one against the other.
    pub always_search: bool,
    /// The levels that the history must keep; for transactions, strict serializability by default. Given that level
    /// in so many words, `set-full` forbids stale reads.
    pub consistency: Option<Levels>,
    /// If registers are not linearizable, spend up to 2 seconds on finding which weaker levels they keep.
    pub try_weaker_levels: bool,
    /// Under the `lock` model, two holders at once are an anomaly, and not only counted.
    pub exclusive: bool,
    /// Let a bank's accounts be overdrawn.
    pub allow_negative_balances: bool,
    /// Set this for transactions on a system that does not promise that its replicas converge. A write is then lost
    /// only if every node's final read lacks it.
    pub replicas_may_differ: bool,
    /// The limits on time and memory.
    pub limits: Limits,
    /// The history is still growing, or was cut off, so nothing is known of the state that it ends in.
    pub is_unfinished: bool,
}

impl Options {
    /// The levels that registers are held to, unless that comes to linearizability.
    pub(crate) fn weaker_register_levels(&self) -> Option<Levels> {
        self.consistency.filter(|levels| !levels.implies(Consistency::Linearizable))?.split_by_registers()[0]
    }
}
