//! Stands in for the drive where there can be none, so that the rest compiles.

use super::disk::{DiskError, Filesystem, Loss};
use super::requirement::{Requirement, Unmet};
use anyhow::{Result, anyhow};
use std::convert::Infallible;
use std::path::Path;

pub struct Drive(Infallible);

impl Drive {
    pub fn check_support() -> Result<(), Unmet> {
        Err(Requirement::Seccomp.unmet(anyhow!("this is {}", std::env::consts::OS)))
    }

    pub fn new(folder: &Path, _keep: &Path, _: Filesystem) -> Result<Drive> {
        Drive::without_power_loss(folder)
    }

    pub fn without_power_loss(_: &Path) -> Result<Drive> {
        Err(Drive::check_support().unwrap_err().into())
    }

    pub fn sync(&self) {}

    pub fn keep_as_it_is(&self, _: &Path) {}

    pub fn leave_out_mount_points(&self) {}

    pub fn stop_syncing(&self) {}

    pub fn awaits_retry(&self) -> bool {
        match self.0 {}
    }

    pub fn set_error(&self, _: Option<DiskError>) -> u64 {
        match self.0 {}
    }

    pub fn cut_power(&self, _seed: u64) -> Result<Loss> {
        match self.0 {}
    }

    pub fn remarks(&self) -> Vec<String> {
        match self.0 {}
    }

    pub fn doubts(&self) -> Vec<String> {
        match self.0 {}
    }
}
