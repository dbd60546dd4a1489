//! Starts this program again as a store node, a preset's client or another of the harness's helpers.

use nemesis::{Program, Remote};
use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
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

/// Lets the program, or any that it runs, start this one as a helper. A real host has a copy of its own.
pub fn allow_helpers(program: &mut Program, remote: Option<&Remote>) {
    if !HAS_OUR_MAIN.load(Ordering::Relaxed) {
        let own = remote.map_or_else(std::env::current_exe, |remote| Ok(remote.own_program().into()));
        program.env.extend(own.map(|own| (MARK.into(), Some(own.into()))));
    }
}

/// A path to this program for the commands on the namespace network.
#[cfg(target_os = "linux")]
pub fn path_for_hosts() -> io::Result<PathBuf> {
    // From a user namespace that we are not in ourselves, our entry in /proc cannot be followed.
    if nemesis::is_in_sandbox() { nemesis::own_program() } else { std::env::current_exe() }
}

/// This program with these arguments, on this machine or on a real host.
pub fn program(args: &[OsString], remote: Option<&Remote>) -> io::Result<Program> {
    let own = remote.map_or_else(nemesis::own_program, |remote| Ok(remote.own_program().into()))?;
    let mut program = Program::new([own.as_os_str()].into_iter().chain(args.iter().map(OsString::as_os_str)));
    program.arg0 = Some(super::terminal::program_name().into());
    allow_helpers(&mut program, remote);
    Ok(program)
}

pub fn command() -> io::Result<Command> {
    Ok(program(&[], None)?.command())
}

/// This program as a child that ends when we do, with its output piped. In a process group of its own, it gets Ctrl-C
/// only if we pass that on.
pub fn child() -> io::Result<tokio::process::Command> {
    let mut command = command()?;
    nemesis::die_with_us(&mut command);
    command.process_group(0).stdout(Stdio::piped());
    Ok(command.into())
}
