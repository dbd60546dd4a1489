//! Partitions as Maelstrom's programs meet them: between nodes only, and for as long as the interval says.

use anyhow::Result;
use async_trait::async_trait;
use nemesis::{Act, Fault, Variant};
use std::sync::Arc;

const PARTITION: &str = "partition";
/// One variant of it, by itself.
const ONE_WAY: &str = "one-way";

struct Partition {
    name: &'static str,
    variants: Vec<Variant>,
    cuts: Arc<dyn Fault>,
}

pub(super) fn is_cut(fault: &str) -> bool {
    [PARTITION, ONE_WAY].contains(&fault)
}

/// `interval` is the usual time from one start to the next, of which each lasts about half.
pub(super) fn faults(nodes: usize, interval: f64) -> Vec<Arc<dyn Fault>> {
    let variant = |name| Variant::new(name, 0.25 * interval, 0.75 * interval);
    // A full cut comes first, since a short run has time for only one.
    let variants = match nodes {
        ..3 => vec![variant("node").always_planned(), variant(ONE_WAY)],
        _ => [variant("halves").always_planned()]
            .into_iter()
            .chain(["node", "bridge", "ring", ONE_WAY].map(variant))
            .collect(),
    };
    let cuts = nemesis::builtin_faults().into_iter().find(|fault| fault.name() == PARTITION).expect("it is built in");
    vec![
        Arc::new(Partition { name: PARTITION, variants, cuts: cuts.clone() }),
        Arc::new(Partition { name: ONE_WAY, variants: vec![variant(ONE_WAY)], cuts }),
    ]
}

#[async_trait(?Send)]
impl Fault for Partition {
    fn name(&self) -> &str {
        self.name
    }

    fn variants(&self) -> Vec<Variant> {
        self.variants.clone()
    }

    fn is_part_of_all(&self) -> bool {
        self.name == PARTITION
    }

    async fn run(&self, act: &mut Act<'_>) -> Result<()> {
        if act.nodes(|_| true).len() == 1 {
            act.announce("left the only node as it was", &[]);
            act.hold().await;
            return Ok(());
        }
        self.cuts.run(act).await
    }
}
