//! What the built-in workloads have in common: a generator for paced clients, and one of the checker's own models.

use crate::api::{Generator, Load, Setup, Workload};
use anyhow::{Result, ensure};
use checker::{Builtin, Checker};

pub(super) struct Standard {
    pub name: &'static str,
    pub model: Builtin,
    /// The operations that it makes. Each must succeed at least once, if the target's client knows it.
    pub functions: &'static [&'static str],
    /// The operations that it leaves out for a client that does not know them.
    pub optional: &'static [&'static str],
    pub generator: fn(&Setup) -> Result<Box<dyn Generator>>,
}

impl Workload for Standard {
    fn name(&self) -> &str {
        self.name
    }

    fn load(&self, setup: &Setup) -> Result<Load> {
        let needed: Vec<&str> = self.functions.iter().copied().filter(|f| !self.optional.contains(f)).collect();
        ensure!(
            needed.iter().all(|f| setup.supports(f)),
            "the {} workload needs the operations {}",
            self.name,
            needed.join(", ")
        );
        (self.generator)(setup).map(Load::Clients)
    }

    fn checker(&self) -> Box<dyn Checker> {
        Box::new(self.model)
    }

    fn functions(&self) -> Vec<String> {
        self.functions.iter().map(|&f| f.into()).collect()
    }

    fn model(&self) -> Option<String> {
        Some(self.model.to_string())
    }
}
