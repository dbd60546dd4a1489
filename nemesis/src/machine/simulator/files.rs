//! What differs from run to run about files: their times, and what some in `/proc` and `/sys` hold.

use super::resources;
use super::state::{Action, CONTROL_MACHINE, Outcome, Simulator};
use super::tracee::{self, Call};
use crate::machine::clock::line::{BILLION, Kind};
use crate::machine::clock::process::{read, read_bytes, write, write_bytes};
use anyhow::Context;
use nix::libc;
use nix::unistd::Pid;
use rand::RngExt;
use std::ffi::CStr;
use std::fs;

/// A thread that opens one of those files gets this one, which is made anew each time.
const STAND_IN: &CStr = c"/sys/fs/cgroup/.stand-in";
/// Below the stack pointer, this much may be in use.
const RED_ZONE: u64 = 128;
const PAGE: u64 = 4096;

/// `None` if it is too long to be one of those files.
fn short_path(id: Pid, address: u64) -> Option<String> {
    let mut bytes = [0; 96];
    // The next page may not be mapped.
    let within_page = bytes.len().min((PAGE - address % PAGE) as usize);
    read_bytes(id, address, &mut bytes).or_else(|_| read_bytes(id, address, &mut bytes[..within_page])).ok()?;
    Some(CStr::from_bytes_until_nul(&bytes).ok()?.to_str().ok()?.into())
}

impl Simulator {
    /// `place` says which argument is the path.
    pub fn open(&mut self, id: Pid, Call { number, mut args, .. }: Call, place: usize) -> Outcome {
        let is_read = args[place + 1] as i32 & libc::O_ACCMODE == libc::O_RDONLY;
        self.thread(id).progress.is_quiet = is_read;
        let Some(path) = is_read.then(|| short_path(id, args[place])).flatten() else { return Ok(Action::Pass) };
        let thread = self.thread(id);
        let own = path.replacen("/self/", &format!("/{}/", thread.process), 1).replacen(
            "/thread-self/",
            &format!("/{id}/"),
            1,
        );
        let real = || fs::read(&own).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let Some(text) = resources::file(&path, real, || thread.random.random()) else { return Ok(Action::Pass) };
        let stand_in = &*STAND_IN.to_string_lossy();
        // Someone may still be reading the last one.
        let _ = fs::remove_file(stand_in);
        fs::write(stand_in, text).context("cannot write a stand-in for a file")?;
        args[place] = tracee::registers(id)?.rsp - RED_ZONE - STAND_IN.count_bytes() as u64 - 1;
        write_bytes(id, args[place], STAND_IN.to_bytes_with_nul())?;
        self.carry_out_instead(id, number, args)?;
        Ok(Action::Done)
    }

    pub fn stat(&mut self, id: Pid, Call { number, args, .. }: Call) -> Outcome {
        self.thread(id).progress.is_quiet = true;
        if self.carry_out(id)? != 0 {
            return Ok(Action::Done);
        }
        // Both structures are taken as words. Each time is two of them, and that of the last access comes first.
        let (address, is_statx) = match number {
            libc::SYS_statx => (args[4], true),
            libc::SYS_newfstatat => (args[2], false),
            _ => (args[1], false),
        };
        let mut words: [i64; 18] = read(id, address)?;
        let (file, accessed, modified, others) = if is_statx {
            ((libc::makedev(words[17] as u32, (words[17] >> 32) as u32), words[4] as u64), 8, 14, &[10, 12][..])
        } else {
            ((words[0] as u64, words[1] as u64), 9, 11, &[13][..])
        };
        let start = self.machines[&CONTROL_MACHINE].clocks.show(Kind::Wall, 0);
        for &place in others.iter().chain([&modified]) {
            if words[place].saturating_mul(BILLION).saturating_add(words[place + 1] & 0xffff_ffff) >= self.real_start {
                let is_birth = is_statx && place == 10;
                let time = self.written.get(&file).filter(|_| !is_birth).map_or(start, |&written| written);
                (words[place], words[place + 1]) = (time / BILLION, time % BILLION);
            }
        }
        words.copy_within(modified..modified + 2, accessed);
        write(id, address, &words)?;
        Ok(Action::Done)
    }
}
