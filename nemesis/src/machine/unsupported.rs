//! Stands in for the clock, and for the drive too, where there can be none, so that the rest compiles.

#![allow(dead_code, missing_docs, reason = "no value of these types exists, and some platforms lack only the clock")]

use super::requirement::{Requirement, Unmet};
use anyhow::{Result, anyhow};
use std::env::consts::{ARCH, OS};

pub enum Clock {}

impl Clock {
    pub fn check_support() -> Result<(), Unmet> {
        Err(Requirement::Ptrace.unmet(anyhow!("a clock patches x86-64 code on Linux, and this is {OS} on {ARCH}")))
    }

    pub fn new(_drift_bound: f64) -> Result<Clock> {
        Err(Clock::check_support().unwrap_err().into())
    }

    pub(crate) fn answer(&self, _: super::calls::ClockCall) -> Result<serde_json::Value> {
        match *self {}
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn handler(&self) -> Box<dyn super::seccomp::Handler> {
        match *self {}
    }
}

pub enum Drive {}

impl Drive {
    pub fn check_support() -> Result<(), Unmet> {
        Err(Requirement::Seccomp.unmet(anyhow!("this is {OS}")))
    }

    pub fn new(_: &std::path::Path, _: Option<super::disk::Filesystem>) -> Result<Drive> {
        Err(Drive::check_support().unwrap_err().into())
    }

    pub(crate) fn harmless(folder: &std::path::Path) -> Result<Drive> {
        Drive::new(folder, None)
    }

    pub(crate) fn leave_out_mount_points(&self) {}

    pub(crate) fn watch_sites(&self) {}

    pub(crate) fn note_start(&self) {}

    pub(crate) fn answer_on_sites(&self, _: super::calls::SiteCall) -> Result<serde_json::Value> {
        match *self {}
    }

    pub(crate) fn answer(&self, _: super::calls::DriveCall) -> Result<serde_json::Value> {
        match *self {}
    }
}
