//! A disk that can fail and lose power, for any program. `docs/machine-faults.md` has the model.
//!
//! `handle` answers the system calls that `syscalls` lists and decodes, each into a `call`. `record` keeps what a power
//! cut would undo: `files` and `contents` for bytes, `journal` and `names` for directory entries, and `failures` for
//! syncs that failed. `outside` notices data that is out of its reach. `sites` names each call, with the help of
//! `masks`, and a thread that springs a trap is `caught`.

mod call;
mod caller;
mod caught;
mod contents;
mod failures;
mod files;
mod handle;
mod journal;
mod keep;
mod masks;
mod names;
mod outside;
mod record;
mod sites;
mod syscalls;

pub use handle::Drive;
