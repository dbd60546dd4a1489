//! A wall clock of a node's own. `preload/clock.rs` is the half that runs inside the node.

use crate::offspring::processes_of;
use anyhow::{Result, ensure};
use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::FileExt;
use std::process::Command;
use std::rc::Rc;
use tempfile::TempDir;

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/clock.so"));
/// Where the file has its two numbers.
const SHIFT: u64 = 0;
const SHIFTED_READINGS: u64 = 8;

/// Shifts the time of day for the commands that are [attached](Clock::attach), if they ask the C library for it.
#[derive(Clone)]
pub struct Clock {
    /// A temporary one, since `LD_PRELOAD` cannot name a path with a space, which a run's folder may have.
    folder: Rc<TempDir>,
    shared: Rc<fs::File>,
}

impl Clock {
    /// One that is right.
    pub fn new() -> Result<Clock> {
        let folder = tempfile::tempdir()?;
        fs::write(folder.path().join("clock.so"), LIBRARY)?;
        ensure!(
            fs::metadata(folder.path().join("clock.so"))?.len() > 0,
            "this build cannot shift clocks, for want of glibc"
        );
        let shared = fs::File::create_new(folder.path().join("shift"))?;
        shared.set_len(SHIFTED_READINGS + 8)?;
        Ok(Clock { folder: Rc::new(folder), shared: Rc::new(shared) })
    }

    /// Gives this clock to the command and all that it starts.
    pub fn attach(&self, command: &mut Command) {
        let mut libraries = OsString::from(self.folder.path().join("clock.so"));
        libraries.extend(std::env::var_os("LD_PRELOAD").into_iter().flat_map(|others| [":".into(), others]));
        command.env("LD_PRELOAD", libraries).env("SHARDQUAKE_CLOCK", self.folder.path().join("shift"));
    }

    /// Sets how far ahead it is.
    pub fn shift(&self, milliseconds: i64) -> Result<()> {
        Ok(self.shared.write_all_at(&(milliseconds * 1_000_000).to_ne_bytes(), SHIFT)?)
    }

    /// Fails unless a node has been reached. With `was_read` that is so, unless it may have been only a helper
    /// of a Go program. Otherwise each of its processes must be set up to read this clock.
    pub(crate) fn demand_reach(&self, leader: Option<u32>, was_read: bool) -> Result<()> {
        let shared = self.folder.path().file_name().unwrap_or_default().to_string_lossy() + "/shift";
        let mut programs = HashSet::new();
        for id in leader.into_iter().flat_map(processes_of) {
            let link = format!("/proc/{id}/exe");
            // It may have just ended.
            let (Ok(maps), Ok(program)) = (fs::read(format!("/proc/{id}/maps")), fs::read_link(&link)) else {
                continue;
            };
            let is_new_and_go = programs.insert(program) && fs::read(&link).is_ok_and(|program| is_go(&program));
            ensure!(!is_new_and_go, "it is a Go program, which reads the clock without the C library");
            let is_set_up = was_read || String::from_utf8_lossy(&maps).contains(&*shared);
            ensure!(is_set_up, "it is a static program, or has dropped LD_PRELOAD");
        }
        ensure!(was_read || !programs.is_empty(), "it was down");
        Ok(())
    }

    /// How often it has been read while it was wrong.
    pub fn shifted_readings(&self) -> Result<u64> {
        let mut bytes = [0; 8];
        self.shared.read_exact_at(&mut bytes, SHIFTED_READINGS)?;
        Ok(u64::from_ne_bytes(bytes))
    }
}

/// Go's linker leaves this mark, aligned, and followed by the size of a pointer.
fn is_go(program: &[u8]) -> bool {
    program.as_chunks::<16>().0.iter().any(|chunk| chunk.starts_with(b"\xff Go buildinf:") && chunk[14] == 8)
}
