//! A clock of a node's own, for any program. `docs/clocks.md` says what it does and how.

#[cfg_attr(all(target_os = "linux", target_arch = "x86_64"), path = "x86_64/mod.rs")]
#[cfg_attr(not(all(target_os = "linux", target_arch = "x86_64")), path = "unsupported.rs")]
mod platform;

pub use platform::Clock;
