//! A disk that can fail and lose power, for any program. `docs/machine-faults.md` has the model.
//!
//! `handle` answers the system calls that `syscalls` lists and decodes, each into a `call`. `record` keeps what a power
//! cut would undo: `files` and `contents` for bytes, `journal` and `names` for directory entries, and `failures` for
//! syncs that failed. `outside` notices data that is out of its reach.

mod call;
mod caller;
mod contents;
mod failures;
mod files;
mod handle;
mod journal;
mod keep;
mod names;
mod outside;
mod record;
mod syscalls;

pub use handle::Drive;
