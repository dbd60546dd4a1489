//! Stands in for the clock where there can be none, so that the rest compiles.

use crate::machine::requirement::{Requirement, Unmet};
use anyhow::{Result, anyhow};
use std::convert::Infallible;

/// A node's own clock, which this kind of machine cannot provide.
#[derive(Clone)]
pub struct Clock(Infallible);

#[expect(missing_docs, reason = "no value of this type exists to call them on")]
impl Clock {
    pub fn check_support() -> Result<(), Unmet> {
        let (system, processor) = (std::env::consts::OS, std::env::consts::ARCH);
        Err(Requirement::Ptrace
            .unmet(anyhow!("a clock patches x86-64 code on Linux, and this is {system} on {processor}")))
    }

    pub fn new(_drift_bound: f64) -> Result<Clock> {
        Err(Clock::check_support().unwrap_err().into())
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
