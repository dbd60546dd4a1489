//! Where a node lives: its processes, its network, its drive and its clock.

pub(crate) mod clock;
#[cfg(target_os = "linux")]
pub(crate) mod drive;
pub(crate) mod network;
pub(crate) mod process;
#[cfg(target_os = "linux")]
pub(crate) mod seccomp;
#[cfg(target_os = "linux")]
pub(crate) mod supervision;
