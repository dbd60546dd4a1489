//! Stands in for the clock where there can be none, so that the rest compiles.

use anyhow::{Result, bail};
use std::convert::Infallible;

/// A node's own clock, which this kind of machine cannot provide.
#[derive(Clone)]
pub struct Clock(Infallible);

#[expect(missing_docs, reason = "no value of this type exists to call them on")]
impl Clock {
    pub fn is_supported() -> bool {
        false
    }

    pub fn new(_drift_bound: f64) -> Result<Clock> {
        let (system, processor) = (std::env::consts::OS, std::env::consts::ARCH);
        bail!("clock faults patch x86_64 code in Linux processes, and this is {system} on {processor}")
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn handler(&self) -> std::sync::Arc<dyn crate::machine::seccomp::Handler> {
        match self.0 {}
    }

    pub fn drift_bound(&self) -> f64 {
        match self.0 {}
    }

    pub fn shift(&self, _milliseconds: i64) -> Result<()> {
        match self.0 {}
    }

    pub fn set_rate(&self, _rate: f64) -> Result<()> {
        match self.0 {}
    }

    pub fn set_monotonic_rate(&self, _rate: f64) -> Result<()> {
        match self.0 {}
    }

    pub fn take_was_read(&self) -> bool {
        match self.0 {}
    }

    pub fn check_reach(&self) -> Result<()> {
        match self.0 {}
    }
}
