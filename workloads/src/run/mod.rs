//! One run: start the system, load it while the nemesis acts, heal, read, check and report.

mod callers;
mod checking;
mod clients;
mod conclusion;
mod final_reads;
mod folders;
mod perform;
mod phases;

pub use checking::{Checked, check_with_progress, recorded_check};
pub use conclusion::{Conclusion, Reopened, judge_folder, reopen, write_pages};
pub use folders::{empty_folder, link_as_latest, unlinked_folder};
pub use perform::{Occasion, perform};
