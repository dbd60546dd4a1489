//! A clock of a node's own, for any program on Linux for x86_64. `docs/clocks.md` says what it does.
//!
//! Each of a node's clocks is a `line` over the machine's. `timekeeper` holds the lines, and publishes them in a
//! `page` that every process of the node maps. At each `exec` that page is mapped and the `vdso` is pointed at its
//! code, while `readings` answers those who ask the kernel instead. The kernel goes on keeping true time, so `waits`,
//! `timerfds` and `posix_timers` translate the absolute deadlines that it is given. What can only be done inside a
//! process is done through a `tracee`. `handle` ties them together.

mod exec;
mod handle;
mod line;
mod page;
mod posix_timers;
mod process;
mod readings;
mod timekeeper;
mod timerfds;
mod tracee;
mod vdso;
mod waits;

pub use handle::Clock;
