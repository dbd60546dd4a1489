//! Where a node lives.
//!
//! A `handle` makes the `calls` that a machine answers. `local` answers them, with a node's `process`, its `drive`, its
//! `clock`, its `root` if it has an image, and a host on a `network`. `ssh` carries the same calls to an agent, which has
//! `local` answer them there.
//! The drive also sees each `site` of the node's program, and can hold it there.
//! `processes` keeps the machines of one run, and decides when a node is restarted and when it has crashed.
//! `requirement` lists what all this needs of the kernel, and `probe` tries it.
//! A `simulation` puts the harness and all its machines under the `simulator`, to which it speaks through `simulated`.

pub(crate) mod calls;
#[cfg_attr(not(all(target_os = "linux", target_arch = "x86_64")), path = "unsupported.rs")]
pub(crate) mod clock;
mod damage;
#[cfg(target_os = "linux")]
mod descriptors;
pub(crate) mod disk;
#[cfg_attr(not(target_os = "linux"), path = "unsupported.rs")]
pub(crate) mod drive;
pub(crate) mod handle;
pub(crate) mod local;
pub(crate) mod network;
#[cfg_attr(not(target_os = "linux"), path = "no_probe.rs")]
pub(crate) mod probe;
pub(crate) mod process;
pub(crate) mod processes;
mod procfs;
pub(crate) mod requirement;
pub(crate) mod root;
#[cfg(target_os = "linux")]
mod seccomp;
pub(crate) mod simulated;
pub(crate) mod simulation;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod simulator;
pub(crate) mod site;
pub(crate) mod ssh;
