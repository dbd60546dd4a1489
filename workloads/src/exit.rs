//! How the command ends: its exit code, and Ctrl-C.

use crate::blame::{BadInput, Blame};
use crate::target::Abilities;
use crate::terminal;
use anyhow::Result;
use checker::Verdict;
use nemesis::Stop;
use tokio::signal::unix::{SignalKind, signal};

/// Jepsen's codes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Valid = 0,
    Invalid = 1,
    Unknown = 2,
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
        if error.is::<BadInput>() { Exit::BadInput } else { Exit::Internal }
    }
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
                tokio::select! { _ = interrupt.recv() => (), _ = terminate.recv() => () }
            })
        };
        next();
        signalled.now();
        terminal::tell(format_args!("\n{message} Press Ctrl-C again to quit at once."));
        next();
        std::process::exit(130);
    });
    Ok(stop)
}

/// Where the target runs in namespaces, makes sure that nothing in them outlives the command. The
/// process must still have one thread.
pub fn enter_sandbox_for(abilities: &Abilities) -> Result<()> {
    #[cfg(target_os = "linux")]
    if abilities.uses_namespaces {
        nemesis::enter_sandbox().blame_input()?;
    }
    Ok(())
}
