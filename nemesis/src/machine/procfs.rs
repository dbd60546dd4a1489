//! Reads `/proc`. A process is given by its number there, and that of any of its threads will do.

#![cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "most of it is for the drive and the clock"))]

use super::requirement::{Requirement, Unmet};
use nix::errno::Errno;
use nix::unistd::Pid;
use std::fmt::Display;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::{fs, io};

/// In a container `/proc` can be that of another namespace, whose ids would mean other processes here.
pub fn check_is_ours() -> Result<(), Unmet> {
    let is_ours = fs::read_link("/proc/self").is_ok_and(|own| own.as_os_str() == &*Pid::this().to_string());
    if is_ours { Ok(()) } else { Err(Requirement::OwnProc.unmet(anyhow::anyhow!("it could not be mounted"))) }
}

/// A file of the process's folder. Names in there may hold any bytes.
pub fn read(process: impl Display, file: &str) -> io::Result<String> {
    // A simulator has no need to stop a read at an offset, and the drive reads here at each of a node's writes.
    let (file, mut bytes, mut chunk) = (fs::File::open(format!("/proc/{process}/{file}"))?, Vec::new(), [0; 4096]);
    loop {
        match file.read_at(&mut chunk, bytes.len() as u64) {
            Ok(0) => return Ok(String::from_utf8_lossy(&bytes).into_owned()),
            Ok(length) => bytes.extend(&chunk[..length]),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}

/// What follows `name` on the first line of such a file that starts with it.
pub fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(name)).map(str::trim)
}

/// The numbers among the names in a folder.
pub fn numbers_in(folder: &str) -> io::Result<Vec<i32>> {
    Ok(fs::read_dir(folder)?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect())
}

/// The id of the process that the thread belongs to.
pub fn process_of(thread: Pid) -> io::Result<Pid> {
    let id = field(&read(thread, "status")?, "Tgid:").and_then(|id| id.parse().ok());
    Ok(Pid::from_raw(id.ok_or(Errno::ESRCH)?))
}

/// Each descriptor with what its link says, such as `socket:[1234]`.
pub fn open_files(process: impl Display) -> io::Result<Vec<(i32, PathBuf)>> {
    let with_link = |number| Some((number, fs::read_link(format!("/proc/{process}/fd/{number}")).ok()?));
    Ok(numbers_in(&format!("/proc/{process}/fd"))?.into_iter().filter_map(with_link).collect())
}

/// The addresses that a line of `maps` is about.
pub fn addresses(line: &str) -> Option<Range<u64>> {
    let (start, end) = line.split(' ').next()?.split_once('-')?;
    Some(u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?)
}
