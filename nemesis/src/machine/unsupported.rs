//! Stands in for the clock, and for the drive too, where there can be none, so that the rest compiles.

#![allow(dead_code, missing_docs, reason = "no value of these types exists, and some platforms lack only the clock")]

use anyhow::{Result, bail};
use std::env::consts::{ARCH, OS};

pub enum Clock {}

impl Clock {
    pub fn is_supported() -> bool {
        false
    }

    pub fn new(_drift_bound: f64) -> Result<Clock> {
        bail!("clock faults patch x86_64 code in Linux processes, and this is {OS} on {ARCH}")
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
    pub fn is_supported() -> bool {
        false
    }

    pub fn new(_: &std::path::Path, _: Option<super::disk::Filesystem>) -> Result<Drive> {
        bail!("a disk that can fail needs Linux")
    }

    pub(crate) fn answer(&self, _: super::calls::DriveCall) -> Result<serde_json::Value> {
        match *self {}
    }
}
