//! A clock of a node's own, for any program on Linux for x86_64. `docs/clocks.md` says what it does.
//!
//! Each of a node's clocks is a `line` over the machine's, to which a fault makes a `change`. `timekeeper` holds the lines, and publishes them in a
//! `page` that every process of the node maps. At each `exec` that page is mapped and the `vdso` is pointed at its
//! code, while `readings` answers those who ask the kernel instead. The kernel goes on keeping true time, so `waits`,
//! `timerfds` and `posix_timers` translate the absolute deadlines that it is given. What can only be done inside a
//! process is done through a `tracee`. `handle` ties them together.

pub(super) mod change;
mod exec;
mod handle;
pub(super) mod line;
pub(super) mod page;
mod posix_timers;
pub(super) mod process;
mod readings;
mod timekeeper;
mod timerfds;
mod tracee;
pub(super) mod vdso;
mod waits;

pub use handle::Clock;
