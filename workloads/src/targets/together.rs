//! Runs a node's several commands as one, which ends when any of them does. Each may fork into the background.

use crate::support::terminal;
use anyhow::Result;
use nemesis::{Container, HARNESS_FAILED, ProcessTree};
use nix::sys::signal::{SigSet, Signal};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::time::Duration;

const TICK: Duration = Duration::from_millis(50);

/// Both arguments are JSON.
pub fn together(lines: &str, container: Option<&str>) -> Result<()> {
    let lines: Vec<Vec<String>> = serde_json::from_str(lines)?;
    match first_to_end(&lines, container.map(serde_json::from_str).transpose()?) {
        Ok((words, status)) => {
            terminal::tell(format_args!("error: {} ended with {status}", words.join(" ")));
            // The code tells whether the exit was on purpose. A signal is passed on as a shell does it.
            let code = status.code().unwrap_or(128 + status.signal().unwrap_or(0));
            std::process::exit(if code == HARNESS_FAILED { 1 } else { code })
        }
        Err(error) => {
            terminal::tell(format_args!("error: {error:#}"));
            std::process::exit(HARNESS_FAILED)
        }
    }
}

#[cfg_attr(not(target_os = "linux"), expect(unused, reason = "containers need Linux"))]
fn first_to_end(lines: &[Vec<String>], container: Option<Container>) -> Result<(&[String], ExitStatus)> {
    let start = |words: &Vec<String>| {
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]);
        ProcessTree::spawn(command, |command| {
            #[cfg(target_os = "linux")]
            container.iter().for_each(|container| container.enter(command));
        })
    };
    let mut trees = lines.iter().map(start).collect::<Result<Vec<_>>>()?;
    // The commands get a SIGTERM too, and would have no time to shut down if this process ended first.
    SigSet::from(Signal::SIGTERM).thread_block()?;
    loop {
        for (words, tree) in lines.iter().zip(&mut trees) {
            if let Some(status) = tree.try_wait()? {
                return Ok((words, status));
            }
        }
        std::thread::sleep(TICK);
    }
}
