//! Timer descriptors that are armed for an absolute time. We arm them ourselves, through a copy of the descriptor,
//! and again whenever the clock changes.
//!
//! No copy is kept, since that would keep a closed timer alive in the program's epoll sets. Nor is a list, since
//! descriptors are duplicated and inherited unseen. They are looked up afresh at each change.

use super::line::{Timer, to_timespec};
use super::process;
use super::timekeeper::{Lines, Timekeeper};
use crate::machine::procfs::{self, field};
use nix::errno::Errno;
use nix::libc::{self, TFD_TIMER_ABSTIME, clockid_t, itimerspec, seccomp_data};
use nix::unistd::Pid;
use rustix::process::{PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use std::collections::HashMap;
use std::fs;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::fs::DirEntryExt;

const TFD_IOC_SET_TICKS: libc::Ioctl = 0x4008_5400;

/// A copy of one of the node's timer descriptors.
pub(super) struct Timerfd {
    descriptor: OwnedFd,
    clock: clockid_t,
}

impl Timerfd {
    /// `None` if that is no timer on a clock that moves.
    fn copy(process: Pid, number: RawFd, time: &Timekeeper) -> io::Result<Option<Timerfd>> {
        let process =
            pidfd_open(rustix::process::Pid::from_raw(process.as_raw()).ok_or(Errno::ESRCH)?, PidfdFlags::empty())?;
        let descriptor = match pidfd_getfd(process, number, PidfdGetfdFlags::empty()) {
            Err(rustix::io::Errno::BADF) => return Ok(None),
            other => other?,
        };
        let clock = field(&Timerfd::describe(&descriptor)?, "clockid:").and_then(|clock| clock.parse().ok());
        Ok(clock.filter(|&clock| time.moves(clock)).map(|clock| Timerfd { descriptor, clock }))
    }

    fn describe(descriptor: &OwnedFd) -> io::Result<String> {
        fs::read_to_string(format!("/proc/self/fdinfo/{}", descriptor.as_raw_fd()))
    }

    /// Gives the setting before.
    fn set(&self, flags: i32, setting: &itimerspec) -> nix::Result<itimerspec> {
        let mut old = *setting;
        // SAFETY: it reads the one structure and fills in the other.
        Errno::result(unsafe { libc::timerfd_settime(self.descriptor.as_raw_fd(), flags, setting, &raw mut old) })?;
        Ok(old)
    }

    /// Its flags, its new setting, and the expirations that the program has yet to read, which arming it forgets.
    /// `None` unless it is armed for an absolute time on a clock whose line has changed.
    fn rearming(&self, old: &Lines, new: &Lines) -> Option<(i32, itimerspec, u64)> {
        let (old, new) = (old[self.clock as usize], new[self.clock as usize]);
        let mut remainder = itimerspec { it_value: to_timespec(0), it_interval: to_timespec(0) };
        // SAFETY: it fills in just this structure.
        unsafe { libc::timerfd_gettime(self.descriptor.as_raw_fd(), &raw mut remainder) };
        let timer = Timer::from_remainder(remainder, self.clock, old).filter(|_| old != new)?;
        let state = Timerfd::describe(&self.descriptor).ok()?;
        let flags = i32::from_str_radix(field(&state, "settime flags:")?, 8).ok()?;
        let unread = field(&state, "ticks:")?.parse().ok()?;
        (flags & TFD_TIMER_ABSTIME != 0).then(|| (flags, timer.setting(new), unread))
    }
}

/// Moves the timers from the old lines to the new. All are read before any is armed, since two may be the same one.
pub(super) fn rearm(timerfds: &[Timerfd], old: &Lines, new: &Lines) {
    let rearmings: Vec<_> =
        timerfds.iter().filter_map(|timerfd| Some((timerfd, timerfd.rearming(old, new)?))).collect();
    for (timerfd, (flags, setting, unread)) in rearmings {
        if timerfd.set(flags, &setting).is_ok() && unread > 0 {
            // SAFETY: the request reads just this number.
            unsafe { libc::ioctl(timerfd.descriptor.as_raw_fd(), TFD_IOC_SET_TICKS, &raw const unread) };
        }
    }
}

#[derive(Default)]
pub(super) struct Timerfds {
    /// Whether the node has ever armed one for an absolute time on a clock that moves. Most never do.
    are_used: bool,
    /// Whether each process on the machine is the node's, by its id and the inode of its folder in `/proc`.
    is_ours: HashMap<(Pid, u64), bool>,
}

impl Timerfds {
    /// Carries out a `timerfd_settime` and gives its outcome, or `None` if the kernel can be left to it. Once absolute
    /// timers are in use relative ones are set here too, or [`rearm`] could overwrite a setting that it has not seen.
    pub fn set(&mut self, thread: Pid, call: &seccomp_data, time: &Timekeeper) -> io::Result<Option<nix::Result<i64>>> {
        let [number, flags, setting, old, ..] = call.args;
        let is_absolute = flags as i32 & TFD_TIMER_ABSTIME != 0;
        if !is_absolute && !self.are_used {
            return Ok(None);
        }
        let Some(timerfd) = Timerfd::copy(procfs::process_of(thread)?, number as RawFd, time)? else { return Ok(None) };
        self.are_used = true;
        let set = || {
            let asked = process::read(thread, setting)?;
            let timer = Timer::from_setting(asked).filter(|_| is_absolute);
            let setting = timer.map_or(asked, |timer| timer.setting(time.line(timerfd.clock)));
            process::write_if_wanted(thread, old, &timerfd.set(flags as i32, &setting)?).map(|()| 0)
        };
        Ok(Some(set()))
    }

    /// A node's first process is not recognised as the node's until its first exec.
    pub fn program_has_started(&mut self) {
        self.is_ours.retain(|_, is_ours| *is_ours);
    }

    fn processes(&mut self, time: &Timekeeper) -> io::Result<Vec<Pid>> {
        let known = std::mem::take(&mut self.is_ours);
        for entry in fs::read_dir("/proc")?.flatten() {
            let Some(id) = entry.file_name().to_str().and_then(|name| name.parse().ok()) else { continue };
            let key = (Pid::from_raw(id), entry.ino());
            self.is_ours.insert(key, known.get(&key).copied().unwrap_or_else(|| time.is_clock_of(key.0)));
        }
        Ok(self.is_ours.iter().filter(|(_, is_ours)| **is_ours).map(|((id, _), _)| *id).collect())
    }

    /// All that the node has open.
    pub fn find(&mut self, time: &Timekeeper) -> io::Result<Vec<Timerfd>> {
        let mut found = Vec::new();
        for process in if self.are_used { self.processes(time)? } else { Vec::new() } {
            let mut search = || {
                for (number, link) in procfs::open_files(process)? {
                    if link.as_os_str() == "anon_inode:[timerfd]" {
                        found.extend(Timerfd::copy(process, number, time)?);
                    }
                }
                io::Result::Ok(())
            };
            // The folder of a process that has ended, and has not been reaped, belongs to root.
            search().or_else(|error| if time.is_clock_of(process) { Err(error) } else { Ok(()) })?;
        }
        Ok(found)
    }
}
