//! A disk that can fail and lose power, for any program. `docs/machine-faults.md` has the model.
//!
//! `handle` has the kernel stop the program at each call that writes or syncs, and answers it.
//! `calls` says what a call is about to do. `state` decides, and `record` keeps what a power cut would undo:
//! `contents` for a file's bytes, and `names` for the folders.

mod calls;
mod contents;
mod handle;
mod names;
mod record;
mod state;

pub use handle::Drive;
pub use names::Filesystem;
