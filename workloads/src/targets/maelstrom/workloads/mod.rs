//! Maelstrom's workloads.

mod counter;
mod echo;
mod ids;
mod kafka;
mod keys;
mod lin_kv;
mod sets;
#[cfg(test)]
mod tests;
mod txn;

use super::options::Options;
use super::protocol::Protocol;
use std::sync::Arc;

/// The first is the default.
pub(super) fn all(options: &Options, nodes: &[String]) -> Vec<Arc<dyn Protocol>> {
    vec![
        Arc::new(lin_kv::LinKv { nodes: nodes.len() }),
        Arc::new(echo::Echo),
        Arc::new(ids::UniqueIds),
        Arc::new(sets::Set::broadcast()),
        Arc::new(sets::Set::growing()),
        Arc::new(counter::Counter { name: "g-counter", least_delta: 0 }),
        Arc::new(counter::Counter { name: "pn-counter", least_delta: -5 }),
        Arc::new(kafka::Kafka { options: options.clone() }),
        Arc::new(txn::Transactions { has_lists: true, options: options.clone() }),
        Arc::new(txn::Transactions { has_lists: false, options: options.clone() }),
    ]
}
