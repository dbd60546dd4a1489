//! Stands in for the namespaces where there can be none, so that the rest compiles.

use std::net::Ipv4Addr;
use std::process::Command;

/// The caller's own machine.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Host {}

impl Host {
    pub(crate) fn address(&self) -> Ipv4Addr {
        Ipv4Addr::LOCALHOST
    }

    pub(crate) fn place(&self, _: &mut Command) {}

    pub(crate) fn cut_power(&self) {}

    pub(crate) fn boot(&self) -> anyhow::Result<()> {
        Ok(())
    }
}
