//! Tries each requirement through the code that a run uses.

use super::clock::Clock;
use super::disk::DiskError;
use super::drive::Drive;
use super::local::supervise;
use super::network::links::Links;
use super::network::namespaces::{Namespaces, enter_sandbox};
use super::procfs;
use super::requirement::{Requirement, Unmet};
use super::root::container::Container;
use anyhow::{Result, ensure};
use std::process::Command;
use std::time::{Duration, SystemTime};

const YEAR: Duration = Duration::from_secs(365 * 86_400);

/// Does what needs the requirement. The error may be about another one, on which this builds. Call it in a process of
/// its own that has one thread, since that may be left in namespaces that are of no use.
pub fn probe(requirement: Requirement) -> Result<(), Unmet> {
    let outcome = match requirement {
        Requirement::UserNamespaces => enter_sandbox(),
        Requirement::Hosts => enter_sandbox().and_then(|()| run_on_a_host()),
        Requirement::Containers => enter_sandbox().and_then(|()| Ok(Container::check_support()?)),
        Requirement::OwnProc => enter_sandbox().and_then(|()| Ok(procfs::check_is_ours()?)),
        // The built-in store uses these two outside any namespace.
        Requirement::Seccomp => fail_a_write(),
        Requirement::Ptrace => shift_a_clock(),
    };
    outcome.map_err(|error| error.downcast().unwrap_or_else(|error| requirement.unmet(error)))
}

fn run_on_a_host() -> Result<()> {
    let mut network = Namespaces::start(Links::default())?;
    let mut command = Command::new("true");
    network.add_host("probe")?.place(&mut command);
    ensure!(command.status()?.success(), "a command failed on a new host");
    Ok(())
}

fn fail_a_write() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let drive = Drive::new(folder.path(), None)?;
    drive.set_error(Some(DiskError::FailingWrites));
    let mut command = Command::new("sh");
    supervise(command.args(["-c", "echo data >file"]).current_dir(folder.path()), Some(&drive), None);
    ensure!(!command.output()?.status.success() && drive.set_error(None) > 0, "a write to a failing disk succeeded");
    Ok(())
}

fn shift_a_clock() -> Result<()> {
    let clock = Clock::new(0.0)?;
    clock.shift(YEAR.as_millis() as i64)?;
    let mut command = Command::new("date");
    supervise(command.arg("+%s"), None, Some(&clock));
    let printed = String::from_utf8(command.output()?.stdout)?;
    clock.check_reach()?;
    let seen = SystemTime::UNIX_EPOCH + Duration::from_secs(printed.trim().parse()?);
    ensure!(seen > SystemTime::now() + YEAR / 2, "a program did not see its clock move");
    Ok(())
}
