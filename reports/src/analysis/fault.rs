//! A fault as a report shows it, whether our nemesis or Jepsen's recorded it.

/// One fault, from its start to its healing.
#[derive(Default)]
pub struct Fault {
    pub name: String,
    pub summary: String,
    /// Empty if the fault names no nodes, as when it cuts clients off or moves shards.
    pub nodes: Vec<String>,
    pub start: u64,
    /// `None` if the fault was never healed.
    pub healed: Option<u64>,
    /// The fault's place in the plan, from 1. Other tools' histories have no plan.
    pub step: Option<usize>,
    /// Whether it was over as soon as the nemesis had done it, as a compaction is, and needed no healing.
    pub is_one_off: bool,
    /// Whether it is ordinary use of the system, such as a plain move of a shard.
    pub is_routine: bool,
}
