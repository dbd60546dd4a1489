//! One run: start the system, load it while the nemesis acts, heal, read, check and report.

mod callers;
mod checking;
mod clients;
mod conclusion;
mod faults;
mod final_reads;
mod folders;
mod growing;
mod perform;
mod phases;
mod test;

pub use checking::{Watch, recorded_checker, unwinding, with_progress};
pub use conclusion::{Account, Conclusion, check_and_account, reopen};
pub use folders::{empty_folder, link_as_latest, unlinked_folder};
pub use perform::{Invocation, perform};
pub use test::{Part, Test};
