//! Maelstrom's workloads.

mod kafka;
mod lin_kv;
mod simple;
#[cfg(test)]
mod tests;
mod txn;
mod workload;

pub(super) use workload::MaelstromWorkload;
pub use workload::WORKLOADS;
