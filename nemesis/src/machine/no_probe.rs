//! Stands in for the probes where all of them would fail.

use super::requirement::{Requirement, Unmet};

/// Only Linux meets any requirement.
pub fn probe(requirement: Requirement) -> Result<(), Unmet> {
    Err(requirement.unmet(anyhow::anyhow!("this is {}", std::env::consts::OS)))
}
