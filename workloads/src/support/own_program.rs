//! Starts this program again as a store node, a preset's client or another of the harness's helpers.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

/// Tells a program with a `main` of its own, such as a test binary, that it was started as a helper.
/// It holds that program's path, since other programs inherit it too.
const MARK: &str = "SHARDQUAKE_HELPER";

static HAS_OUR_MAIN: AtomicBool = AtomicBool::new(false);

/// Says that this program's `main` starts helpers itself.
pub fn claim_main() {
    HAS_OUR_MAIN.store(true, Ordering::Relaxed);
}

pub fn was_started_as_helper() -> bool {
    std::env::var_os(MARK).is_some_and(|marked| std::env::current_exe().is_ok_and(|own| own == marked))
}

/// Lets the command, or any that it runs, start this program as a helper.
pub fn allow_helpers(command: &mut Command) {
    if !HAS_OUR_MAIN.load(Ordering::Relaxed) {
        command.envs(std::env::current_exe().map(|own| (MARK, own)));
    }
}

/// A path to this program for the commands on the namespace network.
#[cfg(target_os = "linux")]
pub fn path_for_hosts() -> io::Result<PathBuf> {
    // From a user namespace that we are not in ourselves, our entry in /proc cannot be followed.
    if nemesis::is_in_sandbox() { nemesis::own_program() } else { std::env::current_exe() }
}

pub fn command() -> io::Result<Command> {
    let mut command = Command::new(nemesis::own_program()?);
    command.arg0(super::terminal::program_name());
    allow_helpers(&mut command);
    Ok(command)
}
