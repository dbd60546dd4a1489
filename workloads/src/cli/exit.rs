//! How the command ends: its exit code, its last words, and Ctrl-C.

use anyhow::Result;
use checker::Verdict;
use nemesis::Stop;
use std::fmt::{self, Display};
use std::io::{ErrorKind, Write};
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

#[derive(Debug)]
struct BadInput(String);

impl Display for BadInput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for BadInput {}

pub trait Blame<T> {
    /// Marks an error as the user's to fix. Any other is ours.
    fn blame_input(self) -> Result<T>;
}

impl<T, E: Into<anyhow::Error>> Blame<T> for Result<T, E> {
    fn blame_input(self) -> Result<T> {
        self.map_err(|error| BadInput(format!("{:#}", error.into())).into())
    }
}

/// Prints a line. A reader that has gone, such as `head`, does not change the verdict.
pub fn print(text: impl Display) -> Result<()> {
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Words as a shell would need them.
pub fn shell_line<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    let quoted = |word: &'a str| {
        let plain =
            !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.,/=:".contains(&byte));
        if plain { word.into() } else { shlex::try_quote(word).unwrap_or_default() }
    };
    words.into_iter().map(quoted).collect::<Vec<_>>().join(" ")
}

pub fn command_line() -> String {
    let args: Vec<String> = std::env::args_os().skip(1).map(|arg| arg.to_string_lossy().into()).collect();
    shell_line(["shardquake"].into_iter().chain(args.iter().map(String::as_str)))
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
        let _ = writeln!(std::io::stderr(), "\n{message} Press Ctrl-C again to quit at once.");
        next();
        std::process::exit(130);
    });
    Ok(stop)
}
