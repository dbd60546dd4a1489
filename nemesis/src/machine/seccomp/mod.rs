//! Stops a program at chosen system calls, for the drive and the clock to answer.
//!
//! A process can have only one seccomp listener, so the two share a `filter` and a `supervisor`, which hands each
//! `question` to the one that asked for that call.

#![cfg_attr(not(target_arch = "x86_64"), allow(dead_code, reason = "some of it is only for the clock"))]

mod filter;
mod question;
mod supervisor;

pub(crate) use filter::{Condition, FOREIGN, NATIVE, Rule, Skipped, check_support, check_use};
#[cfg(target_arch = "x86_64")]
pub(crate) use filter::{install_plain, program_with};
pub(crate) use question::Question;
pub(crate) use supervisor::{Handler, attach};
