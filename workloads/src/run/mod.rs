//! One run: start the system, load it while the nemesis acts, heal, read, check and report.

mod analysis;
mod breakpoint;
mod catching_up;
mod checking;
mod clients;
mod environment;
mod faults;
mod final_reads;
mod folders;
mod perform;
mod phases;
mod replay;
mod simulated;
mod tail;
mod test;
mod worker;

pub use analysis::{AnalyzedRun, EventSummary, check_and_summarise, reopen};
pub use breakpoint::Breakpoint;
pub use checking::{check_file, recorded_checker, unwinding};
pub use environment::Environment;
pub use faults::{fault_event, scene};
pub use folders::{Output, empty_folder, link_as_latest, remove_folder, unlinked_folder};
pub use perform::{Invocation, perform};
pub use replay::Divergence;
pub use simulated::{Replay, serve_as_simulated_harness, serve_as_simulator};
pub use test::{Part, Test};
