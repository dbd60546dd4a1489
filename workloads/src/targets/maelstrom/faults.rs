//! The built-in faults that Maelstrom's programs meet in another way than other targets do.

use anyhow::Result;
use async_trait::async_trait;
use nemesis::{Ability, Act, Fault, Variant};
use std::sync::Arc;

const PARTITION: &str = "partition";
/// One variant of a partition, as a fault by itself.
const ONE_WAY: &str = "one-way";

/// What Maelstrom itself leaves alone, so that its programs may rely on it. Faults that need these are not in `all`.
pub(super) const BEYOND_MAELSTROM: [Ability; 4] =
    [Ability::Clocks, Ability::Power, Ability::DiskErrors, Ability::DataFiles];

/// A built-in fault with other variants or another name, or one that runs only when it is asked for by name.
struct Adapted {
    name: String,
    variants: Vec<Variant>,
    builtin: Arc<dyn Fault>,
}

pub(super) fn is_cut(fault: &str) -> bool {
    [PARTITION, ONE_WAY].contains(&fault)
}

/// Partitions are between nodes only. `interval` is the usual time from one to the next, and each lasts about half.
pub(super) fn adapted(nodes: usize, interval: f64, allows: &[Ability]) -> Vec<Arc<dyn Fault>> {
    let variant = |name| Variant::new(name, 0.25 * interval, 0.75 * interval);
    let shapes: &[&str] = if nodes < 3 { &["node", ONE_WAY] } else { &["halves", "node", "bridge", "ring", ONE_WAY] };
    let mut cuts: Vec<Variant> = shapes.iter().copied().map(variant).collect();
    // A full cut comes first, since a short run has time for only one.
    cuts[0] = variant(shapes[0]).always_planned();
    let mut faults = Vec::<Arc<dyn Fault>>::new();
    for builtin in nemesis::builtin_faults() {
        let adapt = |name: &str, variants| Arc::new(Adapted { name: name.into(), variants, builtin: builtin.clone() });
        let is_beyond = builtin.needs().iter().any(|need| BEYOND_MAELSTROM.contains(need));
        if builtin.name() == PARTITION {
            faults.push(adapt(PARTITION, cuts.clone()));
            faults.push(adapt(ONE_WAY, vec![variant(ONE_WAY)]));
        } else if is_beyond && Ability::refusal(builtin.needs(), allows).is_none() {
            faults.push(adapt(builtin.name(), builtin.variants()));
        }
    }
    faults
}

#[async_trait(?Send)]
impl Fault for Adapted {
    fn name(&self) -> &str {
        &self.name
    }

    fn variants(&self) -> Vec<Variant> {
        self.variants.clone()
    }

    fn needs(&self) -> &[Ability] {
        self.builtin.needs()
    }

    fn is_part_of_all(&self) -> bool {
        self.name == PARTITION
    }

    async fn run(&self, act: &mut Act<'_>) -> Result<()> {
        if is_cut(&self.name) && act.nodes(|_| true).len() == 1 {
            act.announce("left the only node as it was", &[]);
            act.hold().await;
            return Ok(());
        }
        self.builtin.run(act).await
    }
}
