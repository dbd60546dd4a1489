//! How the command ends: its exit code, signals and panics.

use super::error::{BadInput, OrBadInput};
use super::terminal;
use anyhow::Result;
use checker::Verdict;
use nemesis::Stop;
use std::cell::Cell;
use std::panic::AssertUnwindSafe;
use std::sync::OnceLock;
use tokio::signal::unix::{SignalKind, signal};

/// The code for the first signal that has asked the command to stop.
static SIGNALLED: OnceLock<Exit> = OnceLock::new();

thread_local! {
    static CATCHES_PANICS: Cell<bool> = const { Cell::new(false) };
}

/// Jepsen's codes, and the shell's for a signal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Valid = 0,
    Invalid = 1,
    Unknown = 2,
    Interrupted = 130,
    Terminated = 143,
    BadInput = 254,
    Internal = 255,
}

impl From<Verdict> for Exit {
    fn from(verdict: Verdict) -> Exit {
        match verdict {
            Verdict::Valid => Exit::Valid,
            Verdict::Invalid => Exit::Invalid,
            Verdict::Unknown => Exit::Unknown,
        }
    }
}

impl Exit {
    pub fn of(error: &anyhow::Error) -> Exit {
        if error.is::<BadInput>() || error.is::<nemesis::Unmet>() { Exit::BadInput } else { Exit::Internal }
    }

    /// A command that was cut short has not passed, but what it has found stands.
    pub fn unless_signalled(self) -> Exit {
        SIGNALLED.get().copied().filter(|_| matches!(self, Exit::Valid | Exit::Unknown)).unwrap_or(self)
    }
}

/// A panic that nobody catches, even in one task, must end the command, and not with a code that means a verdict.
pub fn exit_on_panic() {
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report_panic(panic);
        // A worker of the checker's pool hands its panic to the thread that gave it the work.
        if !CATCHES_PANICS.get() && rayon::current_thread_index().is_none() {
            std::process::exit(Exit::Internal as i32);
        }
    }));
}

/// Lets a panic in `work` unwind, and gives its message.
pub fn catching_panics<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    let was_catching = CATCHES_PANICS.replace(true);
    let outcome = std::panic::catch_unwind(AssertUnwindSafe(work));
    CATCHES_PANICS.set(was_catching);
    outcome.map_err(|panic| {
        let literal = panic.downcast_ref::<&str>().map(|message| message.to_string());
        literal.or_else(|| panic.downcast_ref::<String>().cloned()).unwrap_or_default()
    })
}

/// The first SIGINT or SIGTERM sets the signal, and the second quits. A thread of its own listens,
/// so that it works during a long check too.
pub fn stop_on_interrupt(message: &'static str) -> Result<Stop> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (mut interrupt, mut terminate) =
        runtime.block_on(async { anyhow::Ok((signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)) })?;
    let stop = Stop::default();
    let signalled = stop.clone();
    std::thread::spawn(move || {
        let mut next = || {
            runtime.block_on(async {
                tokio::select! { _ = interrupt.recv() => Exit::Interrupted, _ = terminate.recv() => Exit::Terminated }
            })
        };
        SIGNALLED.get_or_init(&mut next);
        signalled.now();
        // In a simulation the command has said so already.
        if !nemesis::is_simulated() {
            terminal::tell(format_args!("\n{message} Press Ctrl-C again to quit at once."));
        }
        std::process::exit(next() as i32);
    });
    Ok(stop)
}

/// Where the target runs in namespaces, makes sure that nothing in them outlives the command. The
/// process must still have one thread.
pub fn enter_sandbox(uses_namespaces: bool) -> Result<()> {
    #[cfg(target_os = "linux")]
    if uses_namespaces {
        nemesis::enter_sandbox().or_bad_input()?;
    }
    Ok(())
}
