//! A process with all that it starts, including daemons that leave its process group and outlive it.
//!
//! On Linux the process runs under a subreaper, which is this program again (`subreaper`). The kernel makes
//! that the parent of every orphan, so nothing leaves the tree. `daemons` decides when the tree's service has
//! ended, `descendants` and `sockets` list what it has, and `handle` is the harness's side.

#[cfg(target_os = "linux")]
mod daemons;
mod descendants;
mod handle;
#[cfg(target_os = "linux")]
mod launch;
mod report;
#[cfg(target_os = "linux")]
pub(crate) mod sockets;
#[cfg(target_os = "linux")]
mod subreaper;

pub(crate) use handle::CannotRun;
pub use handle::{ProcessTree, die_with_us};
